import csv
import io
import random

import pytest

from loaderbench.markdown import to_markdown
from loaderbench.reporting.tables.report import report_files
from loaderbench.reporting.writing import write_reports
from loaderbench.results.manifest import Floor
from loaderbench.results.record import Case, Epoch, Training
from tests.results.made_up import case, edited, loading_suite, record, results, save, training_suite


def sheet(made):
    return {(row["case"], row["loader"]): row for row in csv.DictReader(io.StringIO(report_files(made)["report.csv"]))}


def lines(made, first_cell):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in report_files(made)["report.md"].splitlines()]
    return [row[1:] for row in rows if row[:1] == [first_cell]]


def test_training_tables_show_the_known_figures():
    made = training_suite()
    speeds, learning, *_ = lines(made, "ffcv")
    assert speeds == ["80,000 ±0%", "16x", "1.00x", "8,000 ±0%", "2.00x", "0.80x"]
    assert learning == ["3", "60.0% ±0.0", "15.0 s"]
    text = report_files(made)["report.md"]
    assert "to the same accuracy within 1 point" in text
    assert "accuracy differs" in report_files(training_suite(worse={"ffcv": 0.03}))["report.md"]


def test_waiting_target_costs_and_paired_ratios():
    epochs = [Epoch(seconds=s, loss=1, val_accuracy=a) for s, a in ((9, 0.3), (2, 0.5), (2, 0.4))]
    profile = {"start-up": 50, "data": 1, "transfer": 1, "step": 2, "evaluation": 50}
    ratios = [0.9, 0.91, 0.92, 0.94, 0.95, 0.99]
    training = Training(images=100, epochs=epochs, profile=profile, replay_ratios=ratios, peak_memory_bytes=7_000_000)
    alone = case("alone", 10, first_batch_seconds=0.25, preparation_seconds=12, peak_memory_bytes=5_000_000, workers=2)

    def made(target):
        return results([record("ffcv", training=training, cases=[alone])], target_accuracy={"lenet": target})

    speeds, learning, costs = lines(made(0.45), "ffcv")
    assert speeds[2:] == ["50 ±0%", "0.93x (0.90 to 0.99)", "25%"]
    assert learning == ["1", "40.0%", "4.00 s"]
    assert costs == ["2", "0.25 s", "12.0 s", "7 MB"]
    assert lines(made(0.9), "ffcv")[1][-1] == "not reached"


def test_a_noisy_row_is_marked():
    made = results([record("stock", cases=[Case(images=100, epoch_seconds=[1, 2, 4])])])
    assert lines(made, "alone")[0] == ["50 ±38% (!)"]


@pytest.mark.parametrize("status", ["unavailable", "failed"])
def test_a_loader_without_figures_keeps_its_row_and_gives_the_fix(status):
    made = edited(training_suite(), "ffcv", lambda r: {"status": status, "message": "Install libopencv-dev."})
    assert lines(made, "ffcv")[0][0] == status
    assert "Install libopencv-dev." in report_files(made)["report.md"]


def test_ratios_to_the_fastest_peer_and_floors():
    speeds = {"stock": (100, 100), "tensorized": (900, 800), "ffcv": (300, 200), "dali": (200, 400), "copy": (1e3, 4e3)}
    records = [record(name, cases=[case("a", a, tags=["fused"]), case("b", b)]) for name, (a, b) in speeds.items()]
    floors = [
        Floor(versus="stock", at_least=10, or_ceiling=0.7),
        Floor(versus="peers", at_least=2.2, tag="fused"),
        Floor(versus="ffcv", measure="file_bytes", at_most=1.1),
    ]
    made = results(records, floors=floors)
    assert [sheet(made)[name, "tensorized"]["alone_over_peers"] for name in "ab"] == ["3", "2"]
    assert lines(made, "b")[0][-4:] == ["8.00x", "4.00x", "2.00x", "0.20x"]
    assert lines(made, "tensorized: speed alone at least 10x stock, or 70% of the copy ceiling") == [
        ["1 of 2", "8.00x"]
    ]
    assert lines(made, "tensorized (fused): speed alone at least 2.2x the best peer") == [["1 of 1", "3.00x"]]
    assert lines(made, "tensorized: file size at most 1.1x ffcv") == [["not measured", "-"]]
    assert lines(made, "lenet, b, tensorized")[0][1:] == ["8.00x", "20%"]


def test_a_long_report_opens_with_its_worst_rows_and_fits_a_terminal(tmp_path):
    made = loading_suite(random.Random(0), 300, 0, 0, slow_case=41)
    printed = write_reports(save(made, tmp_path))
    assert lines(made, "stock")[0] == ["case 41", "40x", "80x", "80x", "300"]
    assert "case 41" in printed and len(printed.splitlines()) < 40
    assert "case 299" in (tmp_path / "report.md").read_text()


def test_users_text_stays_text():
    name = '=HYPERLINK("x") | <b>*a*</b>\nb'
    made = results([record("stock", cases=[case(name, 100)])])
    assert next(iter(sheet(made)))[0].startswith("'=HYPERLINK")
    assert to_markdown(["1. $x$", "- a", "1.5 x"]).split("\n\n") == [r"1\. \$x\$", r"\- a", "1.5 x\n"]
    assert r'=HYPERLINK("x") \| \<b\>\*a\*\</b\> b' in report_files(made)["report.md"]


@pytest.mark.parametrize("counts", [(0, 2, 4), (0, 2, 4, 16)])
def test_more_than_three_worker_counts_get_a_table_of_medians(counts):
    def swept(loader, seed, counts):
        return record(loader, seed, cases=[case("packed", 1, sweep={n: (n + 1) * 100 * (seed + 1) for n in counts})])

    runs = [*(swept("tensorized", seed, counts) for seed in range(3)), swept("ffcv", 0, (1, 2))]
    lines = [line.replace(" ", "") for line in report_files(results(runs))["report.md"].splitlines()]
    table = ["|Case|Loader|0|1|2|4|16|", "|packed|tensorized|200|-|600|1,000|3,400|", "|packed|ffcv|-|200|300|-|-|"]
    assert [line in lines for line in table] == [len(counts) > 3] * 3
