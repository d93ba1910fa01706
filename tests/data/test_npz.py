import numpy as np
import pytest

import loaderbench as lb

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 5, 3), dtype=np.uint8)
LABELS = np.array([2, 0, 1, 2, 0, 1])


def saved(folder, **arrays):
    np.savez(folder / "a.npz", **arrays)
    return folder / "a.npz"


@pytest.mark.parametrize(
    "labels", [LABELS, LABELS[:, None].astype("u1"), LABELS.astype("f4"), np.eye(3)[LABELS], np.array(list("cabcab"))]
)
def test_labels_as_people_save_them(tmp_path, labels):
    path = saved(tmp_path, x_train=IMAGES, y_train=labels, x_test=IMAGES[:1], y_test=labels[:1])
    train, test = lb.open_dataset(path), lb.open_dataset(path, "val")
    assert train.targets.tolist() == LABELS.tolist() and test[0][1] == 2
    assert len(train.classes) == 3 and test.classes == train.classes


@pytest.mark.parametrize(
    "images", [IMAGES.astype(int), IMAGES.astype("f4"), IMAGES.astype("f4") / 255, IMAGES.transpose(0, 3, 1, 2)]
)
def test_images_as_people_save_them(tmp_path, images):
    np.testing.assert_array_equal(lb.open_dataset(saved(tmp_path, x=images, y=LABELS)).data, IMAGES)


@pytest.mark.parametrize("keys", [("X_train", "Y_train"), ("train_images", "train_labels"), ("images", "labels")])
def test_key_spellings(tmp_path, keys):
    path = saved(tmp_path, **dict(zip(keys, (IMAGES, LABELS), strict=True)), classes=["x", "y", "z"])
    dataset = lb.open_dataset(path, transform=np.asarray, target_transform=str)
    assert dataset.classes == ["x", "y", "z"] and dataset[0][1] == "2" and (dataset[0][0] == IMAGES[0]).all()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": IMAGES}, "holds arr_0. Save it with x_train"),
        ({"x": IMAGES / 255 - 0.5, "y": LABELS}, "not uint8"),
        ({"x": IMAGES, "y": LABELS[:2]}, "6 images"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, "pickled objects are never loaded"),
        ({"x": IMAGES, "y": LABELS * np.nan}, "no finite label"),
        ({"x": IMAGES, "y": LABELS, "classes": ["a"]}, "label 2 but 1 classes"),
    ],
)
def test_bad_files_are_named(tmp_path, arrays, message):
    with pytest.raises(ValueError, match=message) as caught:
        lb.open_dataset(saved(tmp_path, **arrays))
    assert "a.npz" in str(caught.value)


def test_a_truncated_file_is_named(tmp_path):
    path = saved(tmp_path, x=IMAGES, y=LABELS)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"a\.npz cannot be read"):
        lb.open_dataset(path)


def test_training_images_never_stand_in_for_validation(tmp_path):
    with pytest.raises(ValueError, match="no val split"):
        lb.open_dataset(saved(tmp_path, x_train=IMAGES, y_train=LABELS), "val")
