import sys

import pytest
import torch

from loaderbench.models import build_model
from loaderbench.own.data import open_splits
from loaderbench.own.fingerprint import data_fingerprint
from loaderbench.suites.dry_run import BlamedError, _open, dry_run

JOB = """
import numpy as np, torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split
import loaderbench as lb

class Pictures:
    transform, classes = None, ["a", "b"]
    def __len__(self): return 2
    def __getitem__(self, at): return Image.new("L", (8 + at, 8)), at

def data():
    return random_split(TensorDataset(torch.rand(40, 1, 8, 8), torch.arange(40) % 4), [30, 10])
def model(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1] * shape[2], classes))
def loader(dataset, batch_size, shuffle, drop_last):
    return DataLoader(dataset, batch_size, shuffle, drop_last=drop_last)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Returns a function that writes files, and forgets their modules as a new process would."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)

    def write(**files):
        for name, text in files.items():
            path = tmp_path / f"{name.replace('_in_', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]
        sys.path_importer_cache.clear()
        _open.cache_clear()

    yield write
    write()


def dry_run_of(**paths):
    job = {name: f"job.py:{name}" for name in ("data", "model", "loader")}
    return dry_run([job | {"batch_size": 8, "channels_last": False} | paths], train=True)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("del model", "model job.py:model: job.py has no function or class model. It has: Pictures, data, loader"),
        ("import absent_library", "ModuleNotFoundError: No module named 'absent_library'"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("def data(root): ...", "data job.py:data: Nothing is passed for root. Give it a default"),
        ("def data(): return TensorDataset(torch.rand(4))", r"Return \(train, val\), or take `split`"),
        ("def data(train): return DataLoader([1])", "It gave a DataLoader. Give a dataset"),
        ("def data(split): return []", "an empty list"),
        ("def data(split): return [(torch.rand(1, 8, 8), 'cat')]", "the label 'cat'"),
        ("def data(split): return [(torch.rand(8, 8, 3), 0)]", r"shape \(8, 8, 3\). Give PIL images, or C x H x W"),
        ("def data(split): return [(torch.rand(1, n, n), n) for n in (4, 5)]", "different sizes"),
        ("def data(split): return Pictures()", "different sizes. Give it a transform that resizes"),
        ("def model(width): ...", "Nothing is passed for width"),
        ("def model(): return 'net'", "It gave a str. Return a torch.nn.Module"),
        ("def model(): return nn.Sequential(nn.Flatten(), nn.Linear(64, 2))", "each of the 4 classes"),
        ("def loader(dataset): ...", "must take the dataset, then batch_size and shuffle"),
        ("def loader(dataset, **options): yield", "It gave a generator"),
        ("def loader(dataset, batch_size, shuffle): return DataLoader(dataset, batch_size)", "has 4 batches.* have 3"),
        ("def loader(dataset, **options): return [{'x': 1}] * 3", "Its batch is dict"),
    ],
)
def test_a_fault_is_named_with_its_fix(project, change, expected):
    project(job=JOB + change)
    with pytest.raises(BlamedError, match=expected):
        dry_run_of()


def test_a_missing_or_hidden_file_is_named(project):
    project(job=JOB, json=JOB)
    with pytest.raises(BlamedError, match=r"jbo\.py is not a file"):
        dry_run_of(model="jbo.py:model")
    with pytest.raises(BlamedError, match="hidden by another module called json"):
        dry_run_of(model="json.py:model")


def test_the_digest_follows_the_data(project):
    digests = []
    for text in (JOB, JOB, JOB.replace("% 4", "% 3")):
        project(job=text)
        digests.append(dry_run_of())
    assert digests[0] == digests[1] != digests[2]


def test_packages_installed_names_and_pil_images(project):
    pictures = "def data(split): return lb.ArrayDataset(np.zeros((9, 32, 32, 3), 'uint8'), np.arange(9) % 3)"
    project(pack_in___init__="", pack_in_base=JOB + pictures, pack_in_job="from .base import data")
    installed = {"model": "torchvision.models:squeezenet1_1", "loader": "torch.utils.data:DataLoader"}
    assert dry_run_of(data="pack/job.py:data", **installed)
    assert data_fingerprint("pack.job:data") == data_fingerprint("pack/job.py:data")
    assert build_model(installed["model"], (3, 32, 32), 7)(torch.zeros(1, 3, 32, 32)).shape == (1, 7)


def test_a_random_split_and_first_weights_are_the_same_in_every_run(project):
    project(job=JOB)
    torch.manual_seed(1)
    (first, _), after = open_splits("job.py:data"), torch.rand(1)
    second, val = open_splits("job.py:data")
    assert first.indices == second.indices and not set(first.indices) & set(val.indices)
    assert first.classes == ["0", "1", "2", "3"]
    assert after == torch.rand(1, generator=torch.Generator().manual_seed(1))
    weights = [build_model("job.py:model", (1, 8, 8), 4, seed)[1].weight for seed in (0, 0, 1)]
    assert torch.equal(weights[0], weights[1]) and not torch.equal(weights[0], weights[2])


def test_the_fingerprint_is_of_the_data_and_not_of_its_augmentation(project):
    text = (
        "def data(split): return lb.ArrayDataset(np.full((4, 8, 8), {}, 'uint8'), [0, 1, 0, 1], "
        "transform=lambda image: torch.rand(1, 8, 8) * {})"
    )
    found = []
    for pixel, scale in ((1, 1), (1, 2), (2, 1)):
        project(job=JOB + text.format(pixel, scale))
        found.append(data_fingerprint("job.py:data"))
    assert found[0] == found[1] != found[2]
