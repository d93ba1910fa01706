import datetime
import importlib.util
import json
import re
import sys

import nbformat
import numpy as np
import pytest
import torch
from nbformat.v4 import new_code_cell, new_notebook
from ruamel.yaml import YAML
from torchvision import transforms

import loaderbench as lb
from loaderbench.cli import main
from loaderbench.publishing import export
from loaderbench.publishing.guide import build_guide

PATHS = {
    "data_bottleneck": "how-to-guides/12-data-bottleneck.ipynb",
    "ffcv_with_ignite": "how-to-guides/13-ffcv.ipynb",
    "siamese": "tutorials/intermediate/04-siamese-network.ipynb",
}
HAS_FFCV = importlib.util.find_spec("ffcv") is not None


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Ten colours under noise."""
    random, labels = np.random.default_rng(0), np.arange(750) % 10
    colours = random.integers(0, 200, (10, 1, 1, 3))
    images = (colours[labels] + random.integers(0, 56, (len(labels), 32, 32, 3))).astype(np.uint8)
    path = tmp_path_factory.mktemp("data") / "colours.npz"
    np.savez(path, x_train=images[110:], y_train=labels[110:], x_test=images[:110], y_test=labels[:110])
    return path


@pytest.fixture(scope="module")
def exported(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("examples")
    settings = ["-p", "epochs", "2", "-p", "batch_size", "32", "-p", "workers", "1"]
    assert main(["export", str(folder), "--data", str(data), *settings]) == (0 if HAS_FFCV else 1)
    return folder


def printed(path):
    cells = nbformat.read(path, as_version=4).cells
    return "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", ()))


@pytest.mark.parametrize("name", PATHS)
def test_a_contribution_has_their_form_and_stands_alone(exported, name):
    if name == "ffcv_with_ignite" and not HAS_FFCV:
        pytest.skip("needs FFCV")
    text = (exported / PATHS[name]).read_text()
    notebook = nbformat.reads(text, as_version=4)
    nbformat.validate(json.loads(text) | {"nbformat_minor": 0})  # as their generate.py leaves it
    header, title = re.fullmatch(r"<!-- ---\n(.*)--- -->\n# (.*)", notebook.cells[0].source, re.DOTALL).groups()
    fields = YAML(typ="safe").load(header)
    assert fields["title"] == title and title.startswith("How to") == PATHS[name].startswith("how-to")
    assert fields["downloads"] is fields["sidebar"] is True and fields["summary"] and fields["tags"]
    assert f"/{fields['weight']:02}-" in PATHS[name] and isinstance(fields["date"], datetime.date)

    install, *code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert "pytorch-ignite" in install.source and ("ffcv" in install.source) == (name == "ffcv_with_ignite")
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    source = "\n".join(cell.source for cell in notebook.cells)
    assert 'CIFAR10("data", download=True' in source and "batch_size = 32" in source and "image/png" in text
    assert not re.search(r"loaderbench|Writes:|\b(lb|bk)\.|check_integrity|@param", source)
    assert not any(path in text for path in ('"stderr"', sys.prefix, str(exported.parent), "papermill"))


def test_the_guides_learn(exported):
    accuracies = re.findall(r"accuracy ([\d.]+)%", printed(exported / PATHS["data_bottleneck"]))
    assert len(accuracies) == 3 and min(map(float, accuracies)) > 50
    assert float(re.findall(r"AUC ([\d.]+)", printed(exported / PATHS["siamese"]))[-1]) > 0.95
    if HAS_FFCV:
        text = printed(exported / PATHS["ffcv_with_ignite"])
        accuracies = list(map(float, re.findall(r"accuracy ([\d.]+)%", text)))
        assert "110 of 110" in text and len(accuracies) == 4
        assert min(max(accuracies[:2]), max(accuracies[2:])) > 30  # thrice chance: FFCV's augmentation has no seed


def test_the_guides_batch_loader_gives_torchvisions_crops_and_flips(data):
    guide = build_guide(export.contributions()["data_bottleneck"], {}, datetime.date.today())
    cell = next(cell.source for cell in guide.cells if cell.source.startswith("class BatchLoader"))
    names = dict(torch=torch, nn=torch.nn, transforms=transforms, device="cpu", batch_size=64, mean=[0.0], std=[1.0])
    exec(cell.partition("\n\n\n")[0], names)
    picture = lb.open_dataset(data, split="val")[0][0]
    padded, crop = transforms.Pad(4)(picture), transforms.functional.crop
    views = [crop(padded, top, left, 32, 32) for top in range(9) for left in range(9)]
    views += map(transforms.functional.hflip, views[:])
    torch.manual_seed(0)
    loader = names["BatchLoader"](lb.ArrayDataset(np.stack([picture] * 2000), np.arange(2000)))
    images, labels = map(torch.cat, zip(*loader, strict=True))
    assert {image.numpy().tobytes() for image in images} == {transforms.ToTensor()(v).numpy().tobytes() for v in views}
    assert len(labels.unique()) == 64 * len(loader) == 1984


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--overwrite"),
        (["--only", "siames"], "Did you mean siamese?"),
        (["-p", "epoch", "1"], "Did you mean epochs?"),
        (["-p", "epochs", "many"], "epochs cannot be 'many'"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_replaced(exported, capsys, arguments, message):
    before = (exported / PATHS["siamese"]).read_bytes()
    assert main(["export", str(exported), *arguments]) == 2 and message in capsys.readouterr().err
    assert (exported / PATHS["siamese"]).read_bytes() == before


def test_a_guide_cannot_import_the_package(tmp_path):
    guide = new_notebook(cells=[new_code_cell("import loaderbench")])
    assert export._run(guide, export.WITHOUT_US, tmp_path).startswith("ModuleNotFoundError")
