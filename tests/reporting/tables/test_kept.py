"""First and later epochs apart, and the floors that judge them."""

import pytest
from pydantic import ValidationError

from loaderbench.reporting.page.page import suite_page, to_html
from loaderbench.reporting.rules.check import check
from loaderbench.reporting.tables.report import report_files
from loaderbench.results.manifest import Floor
from loaderbench.results.record import KEEPS_PIXELS, Epoch, Training
from tests.reporting.tables.test_report import lines, sheet
from tests.results.made_up import IMAGES, case, record, results


def cached(*floors):
    epochs = {"first_epoch_seconds": [IMAGES / 1900], "uncached_epoch_seconds": [IMAGES / 2000]}
    memory = {"peak_memory_bytes": 900e6, "cache_memory_bytes": 120e6, "cache_budget_bytes": 100e6}
    records = [
        record("stock", experiment="cache", cases=[case("resize", 500)]),
        record(
            "tensorized", experiment="cache", cases=[case("resize", 30_000, tags=[KEEPS_PIXELS], **epochs, **memory)]
        ),
        record("tensorized", experiment="files", cases=[case("packed", 40_000, gil_seconds=20e-6)]),
    ]
    return results(records, floors=floors)


def goals(made):
    return [(each.verdict, each.message.partition("x")[0]) for each in check(made, floors=True) if each.rule == "goal"]


def test_a_row_that_keeps_pixels_says_so_beside_its_first_epoch_and_its_memory():
    made = cached()
    assert ["tensorized", "pixels", "60x", "2,000", "1,900", "30,000", "900 MB", "120 MB", "100 MB"] in lines(
        made, "resize"
    )
    assert ["stock", "nothing", "1.00x", "-", "500", "500", "-", "-", "-"] in lines(made, "resize")
    assert sheet(made)["resize", "tensorized"]["first_epoch_images_per_second"] == "1900"
    for text in (report_files(made)["report.md"], to_html("Test", [suite_page("test", made)])):
        assert "60x as fast as stock (later epochs)" in text and "tensorized keeps pixels" in text


def test_the_time_under_the_gil_gives_the_bound_on_one_process():
    assert ["tensorized", "25", "20", "50,000"] in lines(cached(), "packed")


def test_floors_against_the_cache_off_the_budget_and_another_case():
    made = cached(
        Floor(versus="uncached", measure="first_epoch", at_least=0.88),
        Floor(versus="budget", measure="cache_memory_bytes", at_most=1),
        Floor(experiments="cache", versus="tensorized", versus_case="packed", at_least=1),
        Floor(versus="tensorized", versus_case="absent", at_least=0.8),
    )
    assert goals(made)[:3] == [("pass", "0.95"), ("fail", "1.20"), ("fail", "0.75")]
    assert goals(made)[3][0] == "inconclusive"


def test_a_geometric_mean_is_judged_for_each_experiment_over_the_chosen_cases():
    def records(experiment, *speeds):
        names = ["photos: a", "photos: b", "masks: c"]
        yield record("stock", experiment=experiment, cases=[case(name, 100) for name in names])
        yield record("tensorized", experiment=experiment, cases=list(map(case, names, speeds)))

    floor = Floor(cases="photos: *", versus="stock", at_least=3.16, geometric_mean=True)
    made = results([*records("fast", 200, 800, 1), *records("slow", 100, 625, 9000)], floors=[floor])
    assert goals(made) == [("fail", "2.50"), ("pass", "4.00")]
    assert "slow, the mean of 2 cases, tensorized" in report_files(made)["report.md"]


@pytest.mark.parametrize(
    "fields",
    [{"versus": "budget"}, {"versus": "uncached", "measure": "file_bytes"}, {"geometric_mean": True, "or_ceiling": 1}],
)
def test_a_floor_that_would_divide_unlike_figures_is_refused(fields):
    with pytest.raises(ValidationError):
        Floor(**{"versus": "stock", "at_least": 1} | fields)


def test_the_gain_in_training_counts_the_first_epoch_and_the_preparation():
    def trained(loader, seconds, **fields):
        training = Training(images=100, epochs=[Epoch(seconds=each, loss=1) for each in seconds])
        return record(loader, training=training, cases=[case("alone", 10, **fields)])

    made = results(
        [trained("stock", [8, 8, 8]), trained("hand-cache", [2, 1, 1], preparation_seconds=4, tags=[KEEPS_PIXELS])]
    )
    assert ["pixels", "3.00x", "4.00 s", "2.00 s", "1.00 s", "8.00 s"] in lines(made, "hand-cache")
