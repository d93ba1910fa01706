from pathlib import Path

import nbformat
import numpy as np
import pytest
import torch
from papermill import PapermillExecutionError, execute_notebook
from PIL import Image

from loaderbench.results.record import Record

NOTEBOOK = Path(__file__).parents[2] / "notebooks/imagenet_224.ipynb"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, torch's threads spend their time waiting for each other."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Reddish, greenish and bluish noise, of several sizes."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for split, count in [("train", 16), ("val", 5)]:
        for channel, name in enumerate("rgb"):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.integers(0, 100, (*rng.integers(70, 110, 2), 3), dtype=np.uint8)
                pixels[..., channel] += 150
                Image.fromarray(pixels).save(root / split / name / f"{number}.jpg")
    return root


def run(folder, photos, notebook=NOTEBOOK, **parameters):
    small = {"epochs": 6, "batch_size": 8, "resolution": 48, "workers": 1, "alone_epochs": 0, "device": "cpu"}
    paths = {"data": str(photos), "checkpoint_dir": str(folder), "record_path": str(folder / "record.json")}
    execute_notebook(notebook, None, small | paths | parameters, progress_bar=False)
    (final,) = folder.glob("*/final.pt")
    return Record.model_validate_json((folder / "record.json").read_text()), torch.load(final)["parts"]["model"]


@pytest.mark.parametrize("loader", ["stock", "ffcv"])
def test_it_learns(tmp_path, photos, loader):
    if loader == "ffcv":
        pytest.importorskip("ffcv")
    record, _ = run(tmp_path, photos, loader=loader, start_resolution=40)
    last = record.training.epochs[-1]
    assert record.status == "ok" and last.val_accuracy > 0.9 and last.val_top5 == 1


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path, photos):
    options = {"loader": "tensorized", "start_resolution": 40}
    whole, expected = run(tmp_path / "whole", photos, **options)
    assert whole.training.epochs[-1].val_accuracy > 0.9

    failing = nbformat.read(NOTEBOOK, 4)
    position = next(position for position, cell in enumerate(failing.cells) if "trainer.run(" in cell.source)
    fault = "trainer.add_event_handler(Events.ITERATION_COMPLETED(once=15), lambda: 1 / 0)"
    failing.cells.insert(position, nbformat.v4.new_code_cell(fault))
    nbformat.write(failing, tmp_path / "failing.ipynb")
    with pytest.raises(PapermillExecutionError, match="ZeroDivisionError"):
        run(tmp_path / "resumed", photos, tmp_path / "failing.ipynb", **options)
    resumed, weights = run(tmp_path / "resumed", photos, **options)
    assert "Resumed after epoch 2" in resumed.notes[0] and len(resumed.training.epochs) == 6
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)
