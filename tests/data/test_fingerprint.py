import shutil
import subprocess
import sys

import pytest

import loaderbench as lb
from loaderbench.data import fingerprint as module
from loaderbench.data.fingerprint import fingerprint
from tests.data.pictures import tree


def test_it_follows_content_and_labels_but_not_place_or_litter(tmp_path):
    first = tree(tmp_path / "first", "a/1.jpg", "b/2.jpg")
    second = shutil.copytree(first, tmp_path / "second")
    (second / ".DS_Store").touch()
    assert fingerprint(first) == fingerprint(second)
    (second / "b").rename(second / "c")
    seen = {fingerprint(first), fingerprint(second)}
    (second / "a/1.jpg").write_bytes(b"other")
    assert len(seen | {fingerprint(second), fingerprint("mnist"), fingerprint("cifar10")}) == 5


def test_a_table_covers_its_images(tmp_path):
    (tree(tmp_path, "1.jpg") / "a.csv").write_text("1.jpg,cat\n")
    before = fingerprint(tmp_path / "a.csv")
    (tmp_path / "1.jpg").write_bytes(b"other")
    assert fingerprint(tmp_path / "a.csv") != before


def test_a_large_source_is_read_again_only_when_it_changes(tmp_path, monkeypatch):
    (path := tmp_path / "a.npz").write_bytes(b"one")
    expected, reads, read = fingerprint(path), [], module._read
    monkeypatch.setattr(module, "_REMEMBERED_FROM", 0)
    monkeypatch.setattr(module, "_read", lambda files: reads.append(files) or read(files))
    assert fingerprint(path) == fingerprint(path) == expected and len(reads) == 1
    path.write_bytes(b"three")
    assert fingerprint(path) != expected


def test_a_missing_source_is_named():
    with pytest.raises(FileNotFoundError, match=r"'cifar-10' .* Did you mean 'cifar10'"):
        fingerprint("cifar-10")


def test_it_imports_no_torch():
    code = "import sys, loaderbench.data.fingerprint; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_images_that_a_folders_list_names_elsewhere_count(tmp_path):
    tree(tmp_path, "photos/1.jpg")
    (tmp_path / "set").mkdir()
    (tmp_path / "set/train.csv").write_text("../photos/1.jpg,cat")
    before = fingerprint(tmp_path / "set")
    (tmp_path / "photos/1.jpg").write_bytes(b"other")
    assert fingerprint(tmp_path / "set") != before


@pytest.mark.parametrize("name", ["val.csv", "test.csv", "holdout.csv", "val"])
def test_it_covers_the_numbering_that_a_training_split_beside_it_decides(tmp_path, name):
    tree(tmp_path, "1.jpg", "2.jpg", "val/cat/3.jpg", "val/dog/4.jpg")
    source = tmp_path / name
    if source.suffix:
        source.write_text("path,label\n1.jpg,cat\n2.jpg,dog\n")
    alone = fingerprint(source)
    seen = {}
    for training in (["cat", "dog"], ["dog", "cat", "cat"], ["ant", "cat", "dog"], ["cat", "cow", "dog"]):
        (tmp_path / "train.csv").write_text("path,label\n" + "".join(f"1.jpg,{label}\n" for label in training))
        seen[fingerprint(source)] = lb.open_dataset(source).targets.tolist()
    assert list(seen.values()) == [[0, 1], [1, 2], [0, 2]] and seen[alone] == [0, 1]
