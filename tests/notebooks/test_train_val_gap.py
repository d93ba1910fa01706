import importlib.util

import numpy as np
import pytest

from loaderbench.results.record import Record
from loaderbench.suites.notebook import BUNDLED
from loaderbench.suites.plan import make_plan
from loaderbench.suites.suite import find_suite
from tests.notebooks.running import run_quietly


@pytest.mark.skipif(not importlib.util.find_spec("ffcv"), reason="FFCV is not installed")
def test_only_the_sorted_file_is_flagged_and_it_validates_worst(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(2000) % 40  # not sorted: the notebook must sort them itself
    images = (rng.integers(0, 160, (40, 8, 8, 3))[labels] + rng.integers(0, 96, (2000, 8, 8, 3))).astype(np.uint8)
    data = tmp_path / "own.npz"
    np.savez(data, x_train=images[320:], y_train=labels[320:], x_test=images[:320], y_test=labels[:320])
    small = {"data": str(data), "epochs": 1, "batch_size": 6, "page_kib": 8, "device": "cpu"}  # one class a page
    parameters = make_plan(find_suite("train_val_gap"), small).runs[0].parameters
    parameters |= {"record_path": str(tmp_path / "record.json")}
    run_quietly(BUNDLED / "train_val_gap.ipynb", tmp_path, parameters)

    metrics = {
        item.name: item.value for item in Record.model_validate_json((tmp_path / "record.json").read_text()).metrics
    }
    assert [value for name, value in metrics.items() if name.startswith("Doctor")] == [1, 0, 0]
    assert metrics["Validation, sorted file"] < min(
        metrics["Validation, shuffled file"], metrics["Validation, random order"]
    )
