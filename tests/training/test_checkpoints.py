import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from torch import nn

from loaderbench.results.record import Epoch
from loaderbench.training import checkpoints as module
from loaderbench.training.checkpoints import Checkpoints, measuring_setup

EPOCHS = [Epoch(seconds=2.0, loss=1.5, val_accuracy=0.25)]


def test_version_1_opens(tmp_path):
    model = nn.Linear(1, 1)
    folder = tmp_path / "faeff5d1b33f4fe3"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("checkpoint-version-1.pt"), folder / "latest.pt")
    assert Checkpoints(tmp_path, {"seed": 0}, {"model": model}).restore() == EPOCHS
    assert (model.weight.item(), model.bias.item()) == (3, 4)


def test_only_the_same_unfinished_run_resumes(tmp_path):
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    Checkpoints(tmp_path, {"seed": 0}, {"model": first}).save(EPOCHS)
    assert Checkpoints(tmp_path, {"seed": 1}, {"model": second}).restore() == []
    again = Checkpoints(tmp_path, {"seed": 0}, {"model": second})
    assert again.restore() == EPOCHS and second.weight.equal(first.weight)
    assert again.finish().exists() and again.restore() == []


def test_the_setup_follows_parameters_and_code(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "PACKAGE", tmp_path)
    first = measuring_setup({"workers": 1})
    assert first == measuring_setup({"workers": 1}) != measuring_setup({"workers": 2})
    assert first == measuring_setup({"workers": 1, "ranks": 2})
    (tmp_path / "loader.py").write_text("faster = True")
    assert measuring_setup({"workers": 1}) != first


def test_a_damaged_checkpoint_is_named(tmp_path):
    checkpoints = Checkpoints(tmp_path, {}, {"model": nn.Linear(2, 2)})
    checkpoints.save(EPOCHS)
    checkpoints.latest.write_bytes(checkpoints.latest.read_bytes()[:300])
    with pytest.raises(ValueError, match=r"latest\.pt is damaged"):
        checkpoints.restore()


def test_the_setup_follows_the_users_modules(tmp_path, monkeypatch):
    path = tmp_path / "my_model.py"
    monkeypatch.setitem(sys.modules, "my_model", SimpleNamespace(__file__=str(path)))
    setups = set()
    for text in ("WIDTH = 1", "WIDTH = 1", "WIDTH = 2"):
        path.write_text(text)
        setups.add(measuring_setup({}))
    assert len(setups) == 2
