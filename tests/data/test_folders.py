import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from torchvision.datasets import ImageFolder

import loaderbench as lb
from tests.data.pictures import decoded, encoded, picture, tree


def labelled(dataset):
    return [(Path(path).name, label) for path, label in zip(dataset.paths, dataset.targets.tolist(), strict=True)]


def test_a_clean_folder_is_torchvisions(tmp_path):
    tree(tmp_path, "b/2.jpg", "b/10.jpg", "b/deep/er/0.jpg", "B/x.jpg", "a b/é.jpg", "猫/1.jpg")
    ours, theirs = lb.open_dataset(tmp_path), ImageFolder(tmp_path)
    assert list(zip(ours.paths, ours.targets, strict=True)) == theirs.samples
    assert ours.class_to_idx == theirs.class_to_idx
    assert all(ours[index][0].tobytes() == theirs[index][0].tobytes() for index in range(6))


def test_litter_is_neither_class_nor_sample(tmp_path):
    litter = [".ipynb_checkpoints/a.jpg", "__MACOSX/a/._a.jpg", "a/._a.jpg", "a/.DS_Store", "a/Thumbs.db", "a/a.txt"]
    dataset = lb.open_dataset(tree(tmp_path, "a/a.jpg", "a/.ipynb_checkpoints/a.jpg", *litter))
    assert dataset.classes == ["a"] and labelled(dataset) == [("a.jpg", 0)]


def test_images_are_read_by_content(tmp_path):
    tree(tmp_path, "x/a.JPG", "x/b", "x/c.PnG")
    (tmp_path / "x/d.JPEG").write_bytes(png := encoded(picture(), "PNG"))
    (tmp_path / "x/README").write_text("words")
    images = [image for image, _ in lb.open_dataset(tmp_path, transform=np.asarray)]
    assert len(images) == 4 and (images[3] == decoded(png)).all()


@pytest.mark.parametrize(
    "names", [("train", "val"), ("Training", "Validation"), ("train", "valid"), ("seg_train", "seg_test")]
)
def test_every_split_is_numbered_like_training(tmp_path, names):
    train, val = names
    tree(tmp_path, *(f"{train}/{name}/1.jpg" for name in "abc"), f"{val}/b/2.jpg", f"{val}/c/3.jpg")
    assert len(lb.open_dataset(tmp_path)) == 3
    for dataset in lb.open_dataset(tmp_path, "val"), lb.open_dataset(tmp_path, "test"), lb.open_dataset(tmp_path / val):
        assert labelled(dataset) == [("2.jpg", 1), ("3.jpg", 2)] and dataset.classes == ["a", "b", "c"]
    with pytest.raises(ValueError, match=rf"{val}.d is not a class of {train}/ \(a, b, c\)"):
        lb.open_dataset(tree(tmp_path, f"{val}/d/4.jpg"), "val")


def test_only_test_images_may_lack_labels(tmp_path):
    tree(tmp_path, "train/a/1.jpg", "test/3.jpg")
    for test in lb.open_dataset(tmp_path, "test"), lb.open_dataset(tmp_path / "test"):
        assert labelled(test) == [("3.jpg", -1)] and test.classes == ["a"]
    with pytest.raises(ValueError, match="no val split, and its test images have no labels"):
        lb.open_dataset(tmp_path, "val")
    with pytest.raises(ValueError, match="have no labels"):
        lb.open_dataset(tree(tmp_path, "val/2.jpg"), "val")


def test_a_train_can_be_a_vehicle(tmp_path):
    assert lb.open_dataset(tree(tmp_path, "car/1.jpg", "train/2.jpg")).classes == ["car", "train"]
    with pytest.raises(ValueError, match="could be a split, or a class like car"):
        lb.open_dataset(tree(tmp_path, "train/steam/3.jpg"))
    assert lb.open_dataset(tmp_path, classes=["train", "car"]).targets.tolist() == [1, 0, 0]


def test_accents_match_across_systems(tmp_path):
    tree(tmp_path, "train/a/1.jpg", "train/é/1.jpg", f"val/{unicodedata.normalize('NFD', 'é')}/2.jpg")
    assert lb.open_dataset(tmp_path, "val").targets.tolist() == [1]


def test_links_are_followed_but_not_in_circles(tmp_path):
    tree(tmp_path, "elsewhere/1.jpg", "set/b/2.jpg")
    (tmp_path / "set/a").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/b/3.jpg").symlink_to(tmp_path / "elsewhere/1.jpg")
    (tmp_path / "set/b/up").symlink_to(tmp_path / "set")
    assert labelled(lb.open_dataset(tmp_path / "set")) == [("1.jpg", 0), ("2.jpg", 1), ("3.jpg", 1)]


def test_loose_images(tmp_path):
    assert lb.open_dataset(tree(tmp_path / "pets", "1.jpg")).classes == ["pets"]
    with pytest.warns(UserWarning, match=r"no class folder: .*1\.jpg"):
        assert len(lb.open_dataset(tree(tmp_path / "pets", "cat/2.jpg"))) == 1


def test_mistakes_are_named(tmp_path):
    with pytest.raises(ValueError, match="holds no images"):
        lb.open_dataset(tmp_path)
    tree(tmp_path, "a/1.jpg")
    with pytest.raises(ValueError, match="no val split"):
        lb.open_dataset(tmp_path, "val")
    with pytest.raises(ValueError, match="split='trian'"):
        lb.open_dataset(tmp_path, "trian")
    with pytest.raises(ValueError, match="label_column= does not apply"):
        lb.open_dataset(tmp_path, label_column="x")


def test_identity_survives_a_move_and_tells_sets_apart(tmp_path):
    first = tree(tmp_path / "first", "a/1.jpg", "b/2.jpg")
    second = shutil.copytree(first, tmp_path / "the second")
    assert lb.open_dataset(first).identity() == lb.open_dataset(second).identity()
    (second / "b/2.jpg").rename(second / "b/3.jpg")
    assert lb.open_dataset(first).identity() != lb.open_dataset(second).identity()
