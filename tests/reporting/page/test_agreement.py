"""In every committed suite, the sentence, the tables, the charts and the CSV give one figure for one thing."""

import csv
import io
import math
import random
import re
from pathlib import Path
from statistics import geometric_mean

import pytest

from loaderbench.reporting.page import plots
from loaderbench.reporting.page.opening import MOST_CHARTS, answer_charts, headline_svg
from loaderbench.reporting.page.throughput import _by_workers
from loaderbench.reporting.rows import gather
from loaderbench.reporting.tables.caveats import opening_answers
from loaderbench.reporting.tables.report import report_files
from loaderbench.results.folder import MANIFEST, Results, load_results
from tests.reporting.reading import number, svg_texts, tables

RESULTS = Path(__file__).parents[3] / "results"
RATIO = r"([\d,.]+)x \(([\d,.]+) to ([\d,.]+)\)"


class Report:
    def __init__(self, results):
        self.results = results
        self.comparisons = gather(results)
        found = opening_answers(results.manifest, self.comparisons)
        self.answers = [answer for answer in found if answer.fastest and answer.measure in ("alone", "training")]
        files = report_files(self.results)
        self.markdown = files["report.md"]
        self.rows = [row for table in tables(self.markdown) for row in table]
        lines = csv.DictReader(io.StringIO(files["report.csv"]))
        self.sheet = {(line["experiment"], line["case"], line["loader"]): line for line in lines}

    def ratios(self):
        """Each ratio of speeds in the tables: experiment, case, loader, rival, measure and the cell."""
        loaders = {loader for *_, loader in self.sheet}
        for row in self.rows:
            for column, cell in row.items():
                left, _, rival = column.partition(" / ")
                if not rival or not re.fullmatch(RATIO, cell) or left not in ("Training", "Alone", "Later", *loaders):
                    continue
                case = row.get("Case") or next(c for e, c, _ in self.sheet if e == row["experiment"])
                measure = "training" if left == "Training" else "alone"
                rival = rival.replace("fastest peer", "peers")
                yield row["experiment"], case, row.get("Loader", left), rival, measure, cell


def disturbed(results, rng):
    """Some of its timings, as a busy machine leaves them."""

    def marked(part, *fields):
        return part and part.model_copy(update={name: "other load" for name in fields if rng.random() < 0.25})

    records = {
        slot: record.model_copy(
            update={
                "cases": tuple(marked(case, "disturbance", "preparation_disturbance") for case in record.cases),
                "training": marked(record.training, "disturbance", "epochs_disturbance"),
            }
        )
        for slot, record in results.records.items()
    }
    return Results(results.manifest, records)


SUITES = [(path.parent.name, None) for path in sorted(RESULTS.glob(f"*/{MANIFEST}"))]
SUITES += [(name, seed) for name in ("cifar10", "photos", "fallback") for seed in range(2)]


@pytest.fixture(scope="module", params=SUITES, ids=str)
def report(request):
    name, seed = request.param
    results = load_results(RESULTS / name)
    return Report(results if seed is None else disturbed(results, random.Random(seed)))


def rounded(value):
    """To two decimals, or to three digits."""
    return pytest.approx(float(value), rel=0.006, abs=0.006)


def test_each_ratio_in_a_table_is_that_of_the_csv_and_fits_the_two_speeds(report):
    ratios = list(report.ratios())
    assert ratios or not report.answers
    for experiment, case, loader, rival, measure, cell in ratios:
        line, column = report.sheet[experiment, case, loader], f"{measure}_over_{rival}"
        value, low, high = map(number, re.fullmatch(RATIO, cell).groups())
        if column in line:
            assert [value, low, high] == [rounded(line[column + end]) for end in ("", "_low", "_high")], cell
        if (other := report.sheet.get((experiment, case, rival))) is not None:
            quotient = float(line[f"{measure}_images_per_second"]) / float(other[f"{measure}_images_per_second"])
            rows = next(item for item in report.comparisons if (item.experiment, item.case) == (experiment, case)).rows
            own, theirs = (
                {seed: each.log for seed, each in rows[name].readings(measure).items() if not each.disturbance}
                for name in (loader, rival)
            )
            if own.keys() != theirs.keys() and (shared := own.keys() & theirs.keys()):
                quotient = geometric_mean(math.exp(own[seed] - theirs[seed]) for seed in shared)
            assert value == rounded(quotient), cell


def test_the_ratio_of_each_sentence_is_in_its_table(report):
    for answer in report.answers:
        assert f"{answer.headline}." in report.markdown.replace("\\", "")
        if not (said := re.search(r"([\d,.]+)x as fast as ([\w-]+)", answer.headline)):
            continue
        measure = "training" if answer.comparisons[0].trains else "alone"
        wanted = answer.comparisons[0].experiment, answer.fastest, said[2], measure
        cells = {case: cell for e, case, *rest, cell in report.ratios() if (e, *rest) == wanted}
        assert number(said[1]) == pytest.approx(geometric_mean(map(number, cells.values())), rel=0.01), answer.headline


def test_each_bar_has_the_speed_and_the_ratio_of_the_tables(report, monkeypatch):
    drawn = []
    monkeypatch.setattr(plots, "bars", drawn.append)
    in_tables = {tuple(key): cell for *key, cell in report.ratios()}
    for answer in (each for each in report.answers if len(each.comparisons) <= MOST_CHARTS):
        drawn.clear()
        palette = {name: "" for item in answer.comparisons for name in item.rows}
        charts = answer_charts(answer, palette)
        assert charts
        for chart, bars in zip(charts, drawn, strict=True):
            item = next((item for item in answer.comparisons if item.case == chart.title), answer.comparisons[0])
            measure = "training" if chart.title == "In training" else "alone"
            rival = re.search(r"over (\S+)", chart.subtitle)[1]
            for loader, bar in bars.items():
                speed, _, ratio = bar.label.partition("\n")
                line = report.sheet[item.experiment, item.case, loader]
                assert number(speed) == rounded(line[f"{measure}_images_per_second"])
                assert ratio == in_tables.get((item.experiment, item.case, loader, rival, measure), ratio)
                if re.fullmatch(RATIO, ratio) and f"{measure}_over_{rival}" in line:
                    assert number(ratio) == rounded(line[f"{measure}_over_{rival}"])


def test_each_sweep_has_every_loader_and_peaks_at_its_one_speed(report):
    few = [item for item in report.comparisons if sum(c.experiment == item.experiment for c in report.comparisons) < 13]
    sweeps = [sweep for sweep in _by_workers(few) if "alone" in sweep.subtitle]
    assert len(sweeps) == len(few)
    for item, sweep in zip(few, sweeps, strict=True):
        for loader, row in item.loaders.items():
            if row.workers("alone"):
                line = report.sheet[item.experiment, item.case, loader]
                assert max(sweep.figures[loader].values()) == rounded(line["alone_images_per_second"])


def test_the_readmes_plot_has_the_ratios_of_the_tables():
    report = Report(load_results(RESULTS / "cifar10"))
    drawn = {text for text in svg_texts(headline_svg(report.results)) if re.fullmatch(RATIO, text)}
    first = report.answers[0].subject
    assert drawn == {cell for e, _, _, rival, _, cell in report.ratios() if (e, rival) == (first, "stock")} != set()
