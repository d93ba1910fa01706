"""What a new or a careful reader must be told, on the page and in the Markdown alike."""

import re

import pytest

from loaderbench.contenders import CONTENDERS
from loaderbench.reporting.page.opening import headline_svg
from loaderbench.reporting.page.page import suite_page
from loaderbench.reporting.page.throughput import _by_workers
from loaderbench.reporting.rows import gather
from loaderbench.reporting.terms import LOADERS
from loaderbench.reporting.writing import write_reports
from loaderbench.results.folder import Results
from loaderbench.results.manifest import Floor
from loaderbench.results.record import Metric
from tests.reporting.reading import both, rows_with, section, svg_texts
from tests.reporting.tables.test_report import sheet
from tests.results.made_up import ENVIRONMENT, HARDWARE, case, edited, record, results, save, training_suite


def pair(ours, stock=100, name="packed", floors=(), **fields):
    records = [record("stock", cases=[case(name, stock)]), record("tensorized", cases=[case(name, ours, **fields)])]
    return results(records, floors=floors)


def bundled(made, notebook="loader_speed", suite="test"):
    records = {slot: each.model_copy(update={"notebook": notebook}) for slot, each in made.records.items()}
    return Results(made.manifest.model_copy(update={"suite": suite}), records)


@pytest.mark.parametrize("name", ["packed", "raw", "cold"])
def test_a_term_is_defined_once_where_it_is_first_met(name):
    runs = [record(n, 0, name, cases=[case(name, s, tags=["fused"])]) for n, s in (("stock", 1), ("tensorized", 3))]
    made = bundled(results(runs))
    page = suite_page("test", made)
    assert {"tensorized", "stock", name} <= set(page.cards[0].headline_terms) and "alone" in page.cards[0].other_terms
    markdown, html = both(made)
    for term in ("tensorized", "stock", name, "alone", "fused"):
        assert markdown.count(f"\n- {term}: ") == html.count(f"<dt>{term}</dt>") == 1
    assert "- replay: " not in markdown and "- replay: " in both(training_suite())[0]


def test_every_bundled_loader_has_a_definition_and_a_users_own_case_gets_none():
    assert set(CONTENDERS) <= set(LOADERS)
    assert "- raw: " not in both(pair(300, name="raw"))[0]


@pytest.mark.parametrize(
    ("notebook", "tags", "is_said"),
    [
        ("mine", ["unfused"], True),
        ("loader_speed", [], True),
        ("loader_speed", ["fused"], False),
        ("remote", [], False),
    ],
)
def test_the_answer_says_that_a_loader_ran_on_its_fallback(notebook, tags, is_said):
    made = bundled(pair(300, tags=tags), notebook)
    assert ["tensorized ran unfused: on its fallback" in text for text in both(made)] == [is_said] * 2
    assert (sheet(made)["packed", "tensorized"]["path"] == "unfused") == is_said


@pytest.mark.parametrize(
    ("bound", "verdict", "tone"), [(9, "missed", "bad"), (3, "missed within the noise", "unsure"), (2, "met", None)]
)
def test_a_missed_goal_is_marked_never_rounds_to_its_bound_and_leaves_no_green_card(bound, verdict, tone):
    made = pair(299.9, floors=[Floor(versus="stock", at_least=bound)])
    goal = rows_with(made, "Rows met")[0]
    assert goal["Verdict"] == verdict and not goal["Worst row"].startswith(f"{bound}.00x")
    tones = [card.answer.tone for card in suite_page("test", made).cards]
    assert tones == (["unsure", tone] if tone else ["clear"])
    assert rows_with(made, "Case")[0].get("Goal", "met") == verdict
    assert [f"Goal {verdict}: " in text for text in both(made)] == [bool(tone)] * 2


def test_a_miss_in_an_experiment_without_an_answer_is_still_on_a_card():
    floor = Floor(versus="budget", measure="cache_memory_bytes", at_most=1)
    over = case("alone", 1, cache_memory_bytes=2, cache_budget_bytes=1)
    made = results([*pair(300).records.values(), record("tensorized", 0, "small[1]", cases=[over])], floors=[floor])
    first, last = (card.answer for card in suite_page("test", made).cards)
    assert (first.tone, last.tone, last.headline) == ("clear", "bad", "The goal is missed")
    assert "small[1]" in last.points[0]


def test_one_of_anything_is_in_the_singular():
    one_core = ENVIRONMENT.model_copy(update={"hardware": HARDWARE.model_copy(update={"cores": 1})})
    fields = {"epoch_images": 1000, "peak_memory_bytes": 1, "workers": 1, "sweep": dict.fromkeys(range(4), 1)}
    runs = [
        record("stock", cases=[case("a", 100, **fields)], environment=one_core),
        record("tensorized", cases=[case("a", 1000, preparation_seconds=9, **fields)], environment=one_core),
    ]
    for made in (
        results(runs, floors=[Floor(versus="stock", at_least=99)]),
        results(runs[:1]),
        training_suite(seeds=1),
    ):
        for text in both(made):
            assert re.findall(r"(?<![\d.,])1 (?:miss|epoch|case|run|row|goal|seed|worker|core|point)e?s\b", text) == []


def test_a_sweep_peaks_at_the_answer_and_has_the_loaders_that_ran_at_one_count():
    runs = [
        record("tensorized", cases=[case("raw", 14_800, workers=2, sweep={0: 1025, 2: 2050})]),
        record("turboloader", cases=[case("raw", 1900, workers=2)]),
    ]
    sweep = next(_by_workers(gather(results(runs))))
    assert sweep.figures["tensorized"] == pytest.approx({0: 7400, 2: 14_800}, rel=1e-4)
    assert sweep.figures["turboloader"] == pytest.approx({2: 1900}, rel=1e-4)
    (chart,) = section(results(runs), "Throughput").charts
    assert list(chart.legend) == ["tensorized", "turboloader"]
    assert "only: turboloader." in chart.note and "full measurement: tensorized." in chart.note


def test_a_disturbed_figure_is_marked_and_gives_no_ratio_anywhere():
    made = pair(317, disturbance="other jobs took 1.5 cores", workers=2, sweep={0: 1, 2: 317})
    for text in (*both(made), headline_svg(made)):
        assert "3.17x" not in text and "too noisy to tell" in text
    (row,) = rows_with(made, "tensorized / stock")
    assert (row["tensorized"], row["tensorized / stock"]) == ("317 (too noisy)", "too noisy to tell")
    assert "Too noisy to tell: tensorized." in section(made, "Throughput").charts[0].note
    line = sheet(made)["packed", "tensorized"]
    assert "other jobs took 1.5 cores" in line["alone_too_noisy"] and line["alone_over_stock_low"] == ""


def test_disturbed_epochs_mark_the_profile_and_the_time_to_a_target():
    def disturbed(run):
        update = {"epochs_disturbance": "stolen time", "profile": {"step": 1, "data": 1}}
        return {"training": run.training.model_copy(update=update)}

    made = edited(training_suite(), "stock", disturbed)
    assert rows_with(made, "Waiting")[0]["Waiting"] == "50% (too noisy)"
    assert rows_with(made, "Time to 60%")[0]["Time to 60%"].endswith("(too noisy)")
    for title in ("Time profile", "Accuracy"):
        assert section(made, title).charts[0].note == "Too noisy to tell: stock."


def test_a_disturbed_metric_is_marked_if_it_rests_on_a_timing():
    metrics = [Metric(name="seconds", value=2, timed=True), Metric(name="requests", value=3)]
    made = results([record("stock", metrics=metrics, metrics_disturbance="other load")])
    assert [row["stock"] for row in rows_with(made, "Metric")] == ["2 (too noisy)", "3"]
    assert "stock: a timing was disturbed: other load." in both(made)[1]


def test_starts_lead_and_each_stands_only_beside_its_own_kind():
    starts = {"stock": (0.2, 0.1), "tensorized": (4, 0.5), "ffcv": (7, 6)}
    made = results(
        [
            record(name, cases=[case("a", 100, cold_start_seconds=cold, warm_start_seconds=warm)])
            for name, (cold, warm) in starts.items()
        ]
    )
    card = suite_page("test", made).cards[0]
    cold, warm = (svg_texts(chart.svg)[3:] for chart in card.charts)
    assert (cold, warm) == (["0.20 s", "4.00 s", "7.00 s"], ["0.10 s", "0.50 s", "6.00 s"])
    row = rows_with(made, "Cold start")[1]
    assert row["Cold start / stock's"].startswith("20x (") and row["Warm start / stock's"].startswith("5.00x (")
    assert sheet(made)["a", "ffcv"]["warm_start_seconds"] == "6"


def test_the_kind_of_cpu_is_on_the_page_and_in_the_csv():
    facts = {"cpu_family": "25", "cpu_model": "17", "vector_bits": 256, "cpu_quota": 1.5}
    environment = ENVIRONMENT.model_copy(update={"hardware": HARDWARE.model_copy(update=facts)})
    made = results([record("stock", cases=[case("a", 1)], environment=environment)])
    for text in both(made):
        assert re.search(r"Test CPU.*family 25.*model 17.*256.*1\.5", text)
    assert {name: sheet(made)["a", "stock"][name] for name in facts} == {name: str(v) for name, v in facts.items()}


def test_photos_alone_lead_to_photos_in_training(tmp_path):
    photos = save(bundled(pair(300), suite="photos"), tmp_path / "photos")
    write_reports(photos)
    for name in ("report.md", "report.html"):
        assert "loaderbench run imagenette" in (photos / name).read_text("utf-8")
    save(bundled(training_suite(), suite="imagenette"), tmp_path / "my run")
    write_reports(photos)
    page = (photos / "report.html").read_text("utf-8")
    assert "tensorized trains 2.50x as fast as stock" in page and "../my" not in page
    write_reports(tmp_path)
    assert 'href="../my%20run/report.html"' in (photos / "report.html").read_text("utf-8")


def test_a_study_that_tags_no_case_is_not_said_to_run_unfused():
    made = bundled(pair(300, gil_seconds=1e-5))
    assert ["ran unfused" in text for text in both(made)] == [False] * 2


def test_a_miss_of_another_measure_than_the_tables_speed_names_it():
    floor = Floor(versus="budget", measure="cache_memory_bytes", at_most=1)
    made = pair(300, floors=[floor], cache_memory_bytes=2, cache_budget_bytes=1)
    assert rows_with(made, "Case")[0]["Goal"] == "missed: memory for the cache"
