"""Data that does not suit a suite gives one message before any run, whose command is then accepted."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from loaderbench.cli import main


class ReachedTheRunsError(Exception):
    pass


@pytest.fixture(autouse=True)
def no_runs(tmp_path, monkeypatch):
    def stop(*_):
        raise ReachedTheRunsError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("loaderbench.suites.runner.run_plan", stop)


def photos(splits=("train", "val"), classes=("cat", "dog"), side=32, odd=None):
    for path in (Path("my photos", split, name, f"{at}.png") for split in splits for name in classes for at in "01"):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (side + (path.as_posix() == f"my photos/{odd}"), side)).save(path)
    return "my photos"


def arrays():
    np.savez("own.npz", x_train=np.zeros((4, 32, 32), np.uint8), y_train=[0, 1, 0, 1])
    return "own.npz"


@pytest.mark.parametrize(
    ("suite", "make", "problem", "other"),
    [
        ("quick", lambda: photos(splits=[""]), "no validation split", "photos"),
        ("imagenette", lambda: photos(splits=["train"]), "no validation split", "photos"),
        ("quick", arrays, "no validation split", "transforms"),
        ("quick", lambda: photos(odd="train/dog/1.png"), "32 x 32 and 33 x 32", "imagenette"),
        ("siamese", lambda: photos(odd="val/dog/1.png"), "different sizes", "imagenette"),
        ("quick", lambda: photos(classes=["cat"]), "fewer than two classes", "photos"),
        ("quick", lambda: photos(side=8), "too small for LeNet", "quick"),
        ("photos", arrays, "no image files", "transforms"),
    ],
)
def test_the_message_names_the_fault_and_a_command(suite, make, problem, other, capsys):
    assert main(["run", suite, "--data", make()]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    command = shlex.split(message.partition("run: ")[2])
    assert problem in message and command[:3] == ["loaderbench", "run", other]
    with pytest.raises(ReachedTheRunsError):
        main(command[1:])


def test_an_unreadable_image_or_a_folder_without_graphs_is_named(capsys):
    Path(photos(), "val/dog/1.png").write_bytes(b"\x89PNG")
    assert main(["run", "quick", "--data", "my photos"]) == 2 and "val/dog/1.png" in capsys.readouterr().err
    pytest.importorskip("torch_geometric")
    assert main(["run", "graph_training", "--data", "my photos"]) == 2 and "no Planetoid" in capsys.readouterr().err
