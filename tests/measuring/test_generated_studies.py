"""The suites on generated data, in a tiny form."""

import sys

import psutil
import pytest

from loaderbench.cli import main
from loaderbench.measuring.overheads import measure_overheads
from loaderbench.measuring.studies import study_workloads
from loaderbench.measuring.workload import measure_workload, select
from loaderbench.results.folder import load_results
from loaderbench.system.timing import time_epochs


def study(name, cases):
    return select(study_workloads(name, "", 0, [], [], seed=0, window=0.0005)[0], cases)


def metrics_of(suite, folder, *options):
    assert main(["run", suite, "--out", str(folder), "-p", "seed", "0", *options]) == 0
    return [{metric.name: metric.value for metric in each.metrics} for each in load_results(folder).records.values()]


def test_breadth_packs_gray_photos_and_times_fewer_samples_than_a_batch():
    few, packed = (measure_workload("tensorized", each, 0) for each in study("breadth", ["*30 samples*", "pack*gray*"]))
    assert (few.epoch_images, few.tags, few.file_bytes) == (30, ("fused",), None)
    assert packed.epoch_images == 600 and packed.file_bytes > 0


@pytest.mark.skipif(sys.platform != "linux", reason="cold reads need Linux")
def test_a_cold_epoch_starts_with_no_page_of_the_array_mapped(monkeypatch):
    """The system keeps in its cache whatever a process maps."""
    resident = []

    def watched(*arguments):
        resident.append(sum(each.rss for each in psutil.Process().memory_maps() if each.path == str(file)))
        return time_epochs(*arguments)

    monkeypatch.setattr("loaderbench.measuring.alone.time_epochs", watched)
    for workload in study("breadth", "*memory-mapped*"):
        file = workload.job().dataset.data.filename
        assert measure_workload("tensorized", workload, 0).images == 20_000
    warm, cold = resident
    assert warm >= 20_000 * 37 * 53 * 3 and cold == 0


def test_every_case_of_the_fallback_study_runs_and_those_in_numpy_are_not_fused():
    cases = [measure_workload("tensorized", workload, 0) for workload in study("fallback", "*")]
    assert [case.status for case in cases] == ["ok"] * 11
    assert [case.tags for case in cases if "NumPy" in case.name] == [("unfused",)] * 2


def test_overheads_time_each_way_to_open_and_pack_and_refuse_other_parts():
    names = [metric.name for metric in measure_overheads(["opening", "packing"], scale=0.002)]
    assert len(set(names)) == 13 and "open_dataset, CSV, 100 samples, s" in names
    with pytest.raises(ValueError, match="parts has loading"):
        measure_overheads(["loading"])


@pytest.mark.long
def test_the_overheads_suite_has_every_part(tmp_path):
    (metrics,) = metrics_of("overheads", tmp_path, "-p", "scale", "0.01")
    assert {"open_dataset,", "pack,", "diagnose", "loaderbench"} <= {name.split()[0] for name in metrics}


@pytest.mark.long
def test_the_gain_suite_gives_the_error_of_each_prediction(tmp_path):
    for metrics in metrics_of("gain", tmp_path, "-p", "batches", "2", "-p", "seconds", "0.5"):
        for name in ("no loading", "TensorizedLoader"):
            predicted, real = (metrics[f"{name}: {kind} gain"] for kind in ("predicted", "real"))
            assert metrics[f"{name}: error"] == pytest.approx(predicted / real - 1, abs=0.01)
