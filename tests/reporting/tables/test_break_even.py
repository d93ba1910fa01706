"""Break-even epochs against sums done by hand, and the chart against its table."""

import numpy as np
import pytest

from loaderbench.reporting.page import costs, plots
from loaderbench.reporting.rows import gather
from loaderbench.results.record import KEEPS_PIXELS
from tests.reporting.reading import number, rows_with
from tests.results.made_up import case, record, results

FIRST, LATER = "First run breaks even after", "Later runs break even after"
FOLDER = {"preparation_seconds": 7, "file_bytes": 500}  # of the JPEGs that stock reads


def timed(name, epoch, starts=(None, None), **fields):
    fields |= {"cold_start_seconds": starts[0], "warm_start_seconds": starts[1]}
    return case(name, 1000 / epoch, epoch_images=1000, peak_memory_bytes=1, **fields)


def table(made, column=FIRST):
    return {(row["Run"].rpartition(", ")[2], row["Against"]): row[column] for row in rows_with(made, FIRST)}


def photos():
    ours = [timed("packed", 1, preparation_seconds=18, file_bytes=1), timed("folder", 4, **FOLDER)]
    return results(
        [
            record("stock", cases=[timed("packed", 10, **FOLDER), timed("folder", 10, **FOLDER)]),
            record("tensorized", cases=ours),
            record("ffcv", cases=[timed("packed", 2, preparation_seconds=24, file_bytes=2, first_batch_seconds=50)]),
            record("slow", cases=[timed("packed", 20, preparation_seconds=3, file_bytes=3)]),
        ]
    )


def test_nobody_is_charged_for_the_folder_that_stock_reads_or_for_a_start_of_unknown_kind():
    assert {pair: cell.partition(" (")[0] for pair, cell in table(photos()).items()} == {
        ("tensorized", "stock"): "2 epochs",
        ("tensorized", "tensorized on a folder"): "6 epochs",
        ("ffcv", "stock"): "3 epochs",
        ("slow", "stock"): "never",
    }


def test_the_table_of_costs_keeps_that_folder_apart_too():
    stock, ours = rows_with(photos(), "Writing stock's folder")[:2]
    assert (stock["Preparation"], stock["Writing stock's folder"]) == ("-", "7.00 s")
    assert (ours["Preparation"], ours["Writing stock's folder"]) == ("18.0 s", "-")


def starting(ffcv_starts=(8, 6)):
    stock = timed("alone", 10, (1, 1))
    ours = timed("alone", 1, (10, 1))
    ffcv = timed("alone", 5, ffcv_starts, preparation_seconds=3, file_bytes=1)
    return results([record(n, cases=[c]) for n, c in (("stock", stock), ("tensorized", ours), ("ffcv", ffcv))])


def test_a_first_run_pays_cold_starts_and_a_later_one_warm_starts():
    first, later = table(starting()), table(starting(), LATER)
    assert first["tensorized", "stock"].startswith("1 epoch (") and later["tensorized", "stock"] == "-"
    assert (number(first["ffcv", "stock"]), number(later["ffcv", "stock"])) == (2, 1)


def test_no_start_counts_unless_every_loader_has_both_kinds():
    found = table(starting(ffcv_starts=(8, None)))
    assert number(found["ffcv", "stock"]) == 0.6 and ("tensorized", "stock") not in found


def keeping():
    ours = timed("alone", 1, tags=[KEEPS_PIXELS], first_epoch_seconds=[28])
    by_hand = timed("alone", 5, tags=[KEEPS_PIXELS], preparation_seconds=20, first_epoch_seconds=[25])
    cases = {"stock": timed("alone", 10), "tensorized": ours, "hand-cache": by_hand}
    return results([record(name, cases=[each]) for name, each in cases.items()])


def test_filling_a_cache_counts_once_and_in_every_run():
    assert number(table(keeping())["tensorized", "stock"]) == 3
    assert [number(table(keeping(), column)["hand-cache", "stock"]) for column in (FIRST, LATER)] == [4, 4]


@pytest.mark.parametrize("made", [photos(), starting(), keeping()])
def test_the_lines_of_the_chart_cross_where_the_table_says(made, monkeypatch):
    drawn = []
    monkeypatch.setattr(plots, "lines", lambda series, _: drawn.append(series))
    comparisons = gather(made)
    (chart,) = costs.break_even_section(comparisons, dict.fromkeys(comparisons[0].rows, "#000")).charts
    lines = dict(zip(chart.legend, drawn[0], strict=True))
    crossings = {pair: number(cell) for pair, cell in table(made).items() if "epoch" in cell}
    assert crossings
    for pair, epochs in crossings.items():
        own, rival = (np.interp(epochs, lines[name].x, lines[name].y) for name in pair)
        assert own == pytest.approx(rival)
