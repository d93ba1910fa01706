import csv
import io
import random
import re

import pytest

from loaderbench.markdown import to_markdown
from loaderbench.reporting.tables.report import report_files
from loaderbench.reporting.writing import write_reports
from loaderbench.results.manifest import Floor
from loaderbench.results.record import Case, Epoch, Training
from tests.reporting.reading import rows_with
from tests.results.made_up import case, edited, loading_suite, record, results, save, training_suite


def sheet(made):
    return {(row["case"], row["loader"]): row for row in csv.DictReader(io.StringIO(report_files(made)["report.csv"]))}


def lines(made, first_cell):
    """The rows that start with that cell, without it and without their intervals."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in report_files(made)["report.md"].splitlines()]
    return [[re.sub(r" ±\d+%| \([-+\d].*\)", "", cell) for cell in row[1:]] for row in rows if row[:1] == [first_cell]]


def test_training_tables_show_the_known_figures():
    made = training_suite()
    speeds, learning, *_ = lines(made, "ffcv")
    assert speeds == ["2.00x", "0.80x", "8,000", "16x", "1.00x", "80,000"]
    assert learning == ["3", "60.0% ±0.0", "+0.00 points", "15.0 s"]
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
    assert speeds[:3] == ["0.93x", "50", "25%"]
    assert learning == ["1", "40.0%", "4.00 s"]
    assert costs == ["2", "0.25 s", "12.0 s", "7 MB"]
    assert lines(made(0.9), "ffcv")[1][-1] == "not reached"


def test_a_speed_has_its_interval_and_a_wide_one_both_ends():
    def speed(seconds):
        return rows_with(results([record("stock", cases=[Case(images=100, epoch_seconds=seconds)])]), "stock")[0]

    assert re.fullmatch(r"50 ±\d+%", speed([2, 2, 2])["stock"])
    low, high = map(int, re.fullmatch(r"50 \((.+)%, (.+)%\)", speed([1, 2, 4])["stock"]).groups())
    assert low < -50 and high > 100


@pytest.mark.parametrize("status", ["unavailable", "failed"])
def test_a_loader_without_figures_keeps_its_row_and_gives_the_fix(status):
    made = edited(training_suite(), "ffcv", lambda r: {"status": status, "message": "Install libopencv-dev."})
    assert rows_with(made, "Training")[2]["Training"] == status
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
    assert lines(made, "b")[0][1:5] == ["8.00x", "4.00x", "2.00x", "0.20x"]
    goals = [lines(made, row["Goal"])[0] for row in rows_with(made, "Rows met")]
    assert goals == [
        ["missed", "1 of 2", "8.00x", "20%"],
        ["met", "1 of 1", "3.00x", "-"],
        ["not measured", "-", "-", "-"],
    ]
    assert lines(made, "lenet, b, tensorized")[0][1:] == ["missed", "8.00x", "20%"]


def test_a_long_report_opens_with_its_worst_rows_and_fits_a_terminal(tmp_path):
    made = loading_suite(random.Random(0), 300, 0, 0, slow_case=41)
    printed = write_reports(save(made, tmp_path))
    assert lines(made, "lenet")[0] == ["tensorized / stock", "case 41", "40x", "79.8x", "80x", "300"]
    assert rows_with(made, "Case")[0]["Case"] == "case 41"
    assert "case 41" in printed and len(printed.splitlines()) < 45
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
        sweep = {n: (n + 1) * 100 * (seed + 1) for n in counts}
        return record(loader, seed, cases=[case("packed", 50 * (counts[-1] + 1), sweep=sweep)])

    runs = [*(swept("tensorized", seed, counts) for seed in range(3)), swept("ffcv", 0, (1, 2))]
    rows = [list(row.values())[1:-1] for row in rows_with(results(runs), "1 worker")]
    scaled = [["tensorized", "50", "-", "150", "250", "850"], ["ffcv", "-", "100", "150", "-", "-"]]
    assert rows == (scaled if len(counts) > 3 else [])


def test_the_csv_keeps_its_columns_in_their_places():
    header = report_files(training_suite())["report.csv"].partition("\n")[0]
    assert header.startswith(
        "experiment,case,loader,status,seeds,tags,alone_images_per_second,alone_spread,alone_workers,"
        "alone_over_stock,alone_over_ffcv,alone_over_peers,alone_over_copy,training_images_per_second,"
        "training_spread,training_workers,training_over_stock,training_over_replay,waiting_share,"
        "first_batch_seconds,preparation_seconds,file_bytes,peak_memory_bytes,mapped_bytes,data_bytes,"
        "extra_memory_bytes,cache_memory_bytes,cache_budget_bytes,gil_seconds,first_epoch_images_per_second,"
        "uncached_images_per_second,running_accuracy,running_accuracy_interval,train_accuracy,"
        "train_accuracy_interval,val_accuracy,val_accuracy_interval,val_top5,val_top5_interval,target_accuracy,"
        "seconds_to_target,"
    )
