import matplotlib.pyplot as plt
import numpy as np
import pytest

from loaderbench.results.record import Record
from loaderbench.suites.notebook import BUNDLED, read_notebook
from loaderbench.training.augmentations import AUGMENTATIONS
from loaderbench.training.optimizers import OPTIMIZERS, SCHEDULES
from loaderbench.training.placement import PRECISIONS
from tests.notebooks.running import run_quietly

NOTEBOOK = BUNDLED / "compare_loaders.ipynb"


def test_the_notebook_offers_every_choice_that_the_package_has():
    parameters = read_notebook(NOTEBOOK).parameters
    offered = [parameters[name].choices for name in ("augmentation", "optimizer", "schedule", "precision")]
    assert offered == [list(known) for known in (AUGMENTATIONS, OPTIMIZERS, SCHEDULES, PRECISIONS)]


def test_a_users_npz_is_learnt_with_a_sweep_and_pairs_beside_replay(tmp_path):
    labels = np.arange(96).reshape(-1, 1) % 3  # a column, as Keras stores them
    noise = np.random.default_rng(0).integers(0, 100, (96, 16, 20, 3))
    images = (noise + 150 * (np.arange(3) == labels)[:, None, None]).astype(np.uint8)  # red, green or blue
    np.savez(tmp_path / "own.npz", x_train=images[:66], y_train=labels[:66], x_test=images[66:], y_test=labels[66:])
    parameters = {"data": str(tmp_path / "own.npz"), "record_path": str(tmp_path / "record.json"), "device": "cpu"}
    parameters |= {"model": "lenet-bn", "optimizer": "adamw", "batch_size": 8, "paired_seconds": 0.1, "alone_epochs": 0}
    run_quietly(NOTEBOOK, tmp_path, parameters)

    record = Record.model_validate_json((tmp_path / "record.json").read_text())
    training = record.training
    assert (training.images, training.val_images, len(training.epochs)) == (64, 30, 5)
    assert training.epochs[-1].val_accuracy == training.epochs[-1].train_accuracy == 1
    assert training.sweep[training.workers] == max(training.sweep.values()) and len(training.replay_ratios) >= 2
    assert (record.parameters["augmentation"], record.parameters["workers"]) == ("crop", None)


INTERRUPT = """
first_time = [True]
@trainer.on(Events.ITERATION_COMPLETED(once=job.batches + 1))
def interrupt():
    if first_time and first_time.pop():
        raise KeyboardInterrupt
"""


def test_an_interrupted_run_leaves_the_record_alone_and_the_training_cell_then_finishes(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: plt.close())
    images = np.random.default_rng(0).integers(0, 256, (48, 16, 16), np.uint8)
    labels = np.arange(48) % 3
    np.savez(tmp_path / "own.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    path = tmp_path / "record.json"
    given = {"data": str(tmp_path / "own.npz"), "record_path": str(path), "device": "cpu", "batch_size": 16}
    given |= {"epochs": 3, "workers": 0, "paired_seconds": 0, "alone_epochs": 0}
    cells = read_notebook(NOTEBOOK).code
    imports, training, saving = (
        next(at for at, cell in enumerate(cells) if text in cell)
        for text in ("import loaderbench as lb", "trainer.run(", "save_record(")
    )
    names = {name: each.default for name, each in read_notebook(NOTEBOOK).parameters.items()} | given

    def run(*sources):
        for source in sources:
            exec(source, names)

    run(*cells[imports:])
    whole = path.read_text()
    losses = [epoch.loss for epoch in names["record"].training.epochs]
    with pytest.raises(KeyboardInterrupt):
        run(cells[training - 1], INTERRUPT, cells[training])
    with pytest.raises(RuntimeError, match="interrupted in epoch 2"):
        run(cells[saving])
    assert path.read_text() == whole
    run(*cells[training:])
    assert [epoch.loss for epoch in Record.model_validate_json(path.read_text()).training.epochs] == losses
