import numpy as np
import pytest

from loaderbench.models import MODELS
from loaderbench.results.record import Record
from loaderbench.suites.notebook import BUNDLED, read_notebook
from tests.notebooks.running import run_quietly

NOTEBOOK = BUNDLED / "variance_reduction.ipynb"


@pytest.mark.parametrize("name", ["compare_loaders", "imagenet_224", "variance_reduction"])
def test_the_notebook_offers_every_model(name):
    assert set(MODELS) <= set(read_notebook(BUNDLED / f"{name}.ipynb").parameters["model"].choices)


def test_a_subset_is_learnt_and_the_variance_recorded(tmp_path):
    labels = np.arange(120) % 3
    noise = np.random.default_rng(0).integers(0, 100, (120, 16, 16, 3))
    images = (noise + 150 * (np.arange(3) == labels[:, None])[:, None, None]).astype(np.uint8)  # red, green or blue
    np.savez(tmp_path / "own.npz", x_train=images[:90], y_train=labels[:90], x_test=images[90:], y_test=labels[90:])
    parameters = {"data": str(tmp_path / "own.npz"), "record_path": str(tmp_path / "record.json"), "device": "cpu"}
    parameters |= {"train_images": 64, "batch_size": 16, "learning_rate": 0.02, "workers": 0, "cost_seconds": 0.05}
    parameters |= {"shares": [0, 0.5], "checkpoint_dir": str(tmp_path / "checkpoints")}
    run_quietly(NOTEBOOK, tmp_path, parameters)

    record = Record.model_validate_json((tmp_path / "record.json").read_text())
    curves = {curve.name: curve for curve in record.curves}
    locked, unlocked = curves["Locked / SGD, epoch 5"], curves["Unlocked / SGD, epoch 5"]
    assert locked.x == (0, 0.5) and locked.y[0] == 0 < min(unlocked.y[0], locked.y[1])
    assert curves["Test error by gradients a sample"].x == (1, 4, 7, 10, 13)
    assert record.training.images == 64 and record.training.epochs[-1].val_accuracy > 0.9
    assert {metric.name: metric.value for metric in record.metrics}["Images the same in both passes"] == 1
    assert len(list((tmp_path / "checkpoints").glob("*/final.pt"))) == 1
