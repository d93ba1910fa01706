"""Layouts of well-known datasets, and mixes of folders and lists. An error's advice is tested by following it."""

import ast
import itertools
import json
import re
from pathlib import Path

import pytest

import loaderbench as lb
from tests.data.pictures import encoded, picture

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
JPEG = encoded(picture(8, 8))


def make(root, images, texts=None):
    contents = dict.fromkeys(images.split(), JPEG) | {name: text.encode() for name, text in (texts or {}).items()}
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def opened(source, split=None, **options):
    dataset = lb.open_dataset(source, split, **options)
    assert all(Path(path).is_file() for path in dataset.paths)
    return {Path(path).stem: label for path, label in zip(dataset.paths, dataset.targets.tolist(), strict=True)}


def advice(pattern, source, split=None, **options):
    with pytest.raises((ValueError, FileNotFoundError), match=pattern) as caught:
        lb.open_dataset(source, split, **options)
    return re.search(pattern, str(caught.value))


def test_imagenet_v2(tmp_path):
    root = make(tmp_path / "imagenetv2-format-val", " ".join(f"{number}/{number}.jpeg" for number in range(12)))
    assert opened(root) == {str(number): number for number in range(12)}
    assert opened(root, classes=sorted(map(str, range(12))))["10"] == 2


def test_numbered_folders_keep_their_spelling_and_ids_are_names(tmp_path):
    make(tmp_path, "train/001/a.jpg train/003/b.jpg ids/7000123/c.jpg ids/900/d.jpg val/3/e.jpg")
    assert lb.open_dataset(tmp_path / "train").classes == ["0", "001", "2", "003"]
    assert opened(tmp_path / "val") == {"e": 3}
    assert opened(tmp_path / "ids") == {"c": 0, "d": 1}


def test_tiny_imagenet(tmp_path):
    make(
        tmp_path,
        "train/n1/images/a.JPEG train/n2/images/b.JPEG train/n3/images/c.JPEG "
        "val/images/v0.JPEG val/images/v1.JPEG test/images/t.JPEG",
        {
            "train/n1/n1_boxes.txt": "a.JPEG\t0\t1\t8\t8\n",
            "val/val_annotations.txt": "v0.JPEG\tn3\t0\t32\t44\t62\nv1.JPEG\tn2\t52\t55\t57\t59\n",
            "wnids.txt": "n2\nn1\nn3\n",
            "words.txt": "n1\tgoldfish, Carassius auratus\nn2\tcat\n",
        },
    )
    assert opened(tmp_path) == {"a": 0, "b": 1, "c": 2} and opened(tmp_path, "test") == {"t": -1}
    for source in (tmp_path, tmp_path / "val", tmp_path / "val/val_annotations.txt"):
        assert opened(source, "val") == {"v0": 2, "v1": 1}
    assert lb.pack(tmp_path, tmp_path / "a.lbp").samples == {"train": 3, "val": 2, "test": 1}


def test_dogs_vs_cats(tmp_path):
    make(tmp_path, "train/cat.0.jpg train/dog.0.jpg test1/1.jpg", {"sampleSubmission.csv": "id,label\n1,0\n"})
    assert opened(tmp_path) == {"cat.0": 0, "dog.0": 1} and opened(tmp_path, "test") == {"1": -1}


@pytest.mark.parametrize(
    ("train", "test", "table", "header"),
    [
        ("train", "test", "labels.csv", "id,breed"),
        ("train", "test", "trainLabels.csv", "id,label"),
        ("train_images", "test_images", "train.csv", "id_code,diagnosis"),
        ("train/train", "test/test", "train_labels.csv", "image_id,has_cactus"),
    ],
)
def test_kaggle_competitions(tmp_path, train, test, table, header):
    texts = {table: f"{header}\n1,pug\n2,boxer\n", "test.csv": "id\n1\n", "sample_submission.csv": "id,label\n1,pug"}
    make(tmp_path, f"{train}/1.png {train}/2.png {test}/1.png", texts)
    assert opened(tmp_path) == opened(tmp_path / table) == {"1": 1, "2": 0}
    assert lb.open_dataset(tmp_path).paths[0] == str(tmp_path / train / "1.png")
    unlabelled = lb.open_dataset(tmp_path, "test")
    assert unlabelled.paths == [str(tmp_path / test / "1.png")] and unlabelled.targets.tolist() == [-1]
    assert str(tmp_path / table) in advice("The labels may be in .*", tmp_path / train.split("/")[0])[0]


@pytest.mark.parametrize(("heading", "options"), [("label", {}), ("sick", {"label_column": "sick"})])
def test_a_feature_of_test_images_is_not_their_label(tmp_path, heading, options):
    make(tmp_path, "train/1.jpg test/2.jpg", {"train.csv": f"id,age,{heading}\n1,30,1", "test.csv": "id,age\n2,64"})
    assert opened(tmp_path, **options) == {"1": 1} and opened(tmp_path, "test", **options) == {"2": -1}


def test_lists_kept_apart_from_the_class_folders(tmp_path):
    make(tmp_path, "a/1.jpg b/2.jpg b/3.jpg", {"splits/train.txt": "a/1.jpg\nb/2.jpg", "splits/val.txt": "b/3.jpg"})
    train, val = advice(r"lists: (\S+), (\S+)\. ", tmp_path).groups()
    assert opened(train) == {"1": 0, "2": 1} and opened(val) == {"3": 1}
    assert len(opened(tmp_path, classes=["a", "b"])) == 3


def test_a_split_inside_the_training_folder(tmp_path):
    advice("Move it beside", make(tmp_path, "train/a/1.jpg train/val/a/2.jpg"))
    (tmp_path / "train/val").rename(tmp_path / "val")
    assert opened(tmp_path) == {"1": 0} and opened(tmp_path, "val") == {"2": 0}


def test_food_101(tmp_path):
    texts = {"meta/train.txt": "pie/1\nribs/3\nsoup/5\n", "meta/test.txt": "ribs/4\nsoup/6\n"}
    make(tmp_path, "images/pie/1.jpg images/ribs/3.jpg images/ribs/4.jpg images/soup/5.jpg images/soup/6.jpg", texts)
    (tmp_path / "meta/classes.txt").write_text("pie\nribs\nsoup\n")
    folder, train, test = advice(r"Open (\S+), .* lists: (\S+), (\S+)\.", tmp_path).groups()
    assert lb.open_dataset(folder).classes == ["pie", "ribs", "soup"]
    assert opened(train) == {"1": 0, "3": 1, "5": 2} and opened(test) == {"4": 1, "6": 2}


def test_cub(tmp_path):
    names = ["001.Auk/a.jpg", "001.Auk/b.jpg", "002.Jay/c.jpg", "002.Jay/d.jpg"]
    texts = {
        "images.txt": "".join(f"{at} {name}\n" for at, name in enumerate(names, 1)),
        "image_class_labels.txt": "1 1\n2 1\n3 2\n4 2\n",
        "train_test_split.txt": "1 1\n2 0\n3 1\n4 0\n",
    }
    make(tmp_path, " ".join(f"images/{name}" for name in names), texts)
    assert opened(tmp_path / "images.txt") == {"a": 0, "b": 0, "c": 1, "d": 1}
    assert opened(advice(r"Open (\S+),", tmp_path)[1]) == {"a": 0, "b": 0, "c": 1, "d": 1}


def test_flowers_102(tmp_path):
    make(tmp_path, "jpg/image_1.jpg jpg/image_2.jpg", {"imagelabels.mat": "", "setid.mat": ""})
    advice(r"imagelabels\.mat.*labels=\[\.\.\.\].*classes=", tmp_path)
    assert opened(sorted(tmp_path.glob("jpg/*")), labels=[4, 2]) == {"image_1": 4, "image_2": 2}
    assert opened(tmp_path, classes=["jpg"]) == {"image_1": 0, "image_2": 0}


def test_oxford_pets(tmp_path):
    texts = {"annotations/trainval.txt": "Bengal_1 1 1 1\npug_1 2 2 1\n", "annotations/test.txt": "pug_2 2 2 1\n"}
    make(tmp_path, "images/Bengal_1.jpg images/pug_1.jpg images/pug_2.jpg annotations/trimaps/pug_1.png", texts)
    train, test = advice(r"do not look like classes.* lists: (\S+), (\S+)\.", tmp_path).groups()
    advice("label_column=.*1 for '1'", train)
    assert opened(train, label_column=1) == {"Bengal_1": 1, "pug_1": 2}
    assert opened(test, label_column="1") == {"pug_2": 2}


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("inner", ["", "images/", "batch/"])
def test_hugging_face_metadata(tmp_path, suffix, inner):
    def metadata(**labels):
        rows = [{"file_name": f"{inner}{name}.jpg", "label": label} for name, label in labels.items()]
        if suffix == "jsonl":
            return "\n".join(json.dumps({**row, "boxes": [1, 2]}) for row in rows)
        return "file_name,label\n" + "".join(f"{row['file_name']},{row['label']}\n" for row in rows)

    texts = {f"train/metadata.{suffix}": metadata(a="dog", b="cat"), f"test/metadata.{suffix}": metadata(c="dog")}
    make(tmp_path, f"train/{inner}a.jpg train/{inner}b.jpg test/{inner}c.jpg", texts)
    assert opened(tmp_path) == opened(tmp_path / "train") == {"a": 1, "b": 0}
    for source in (tmp_path, tmp_path / "test", tmp_path / f"test/metadata.{suffix}"):
        assert opened(source, "val") == {"c": 1}
    flat = (tmp_path / "train").rename(tmp_path / "flat")
    assert opened(flat) == {"a": 1, "b": 0}
    with pytest.warns(UserWarning, match=r"Left out.*unlisted\.jpg"):
        lb.open_dataset(make(flat, f"{inner}unlisted.jpg"))


def test_a_table_that_contradicts_the_folders(tmp_path):
    make(tmp_path, "x/a.jpg x/b.jpg y/c.jpg", {"labels.csv": "path,label\nx/a.jpg,1\nx/b.jpg,1\ny/c.jpg,0\n"})
    assert opened(tmp_path) == {"a": 0, "b": 0, "c": 1}
    make(tmp_path, "", {"labels.csv": "path,label\nx/a.jpg,1\nx/b.jpg,0\ny/c.jpg,0\n"})
    assert opened(advice(r"Open (\S+) for its labels", tmp_path)[1]) == {"a": 1, "b": 0, "c": 0}
    assert opened(tmp_path, classes=["x", "y"]) == {"a": 0, "b": 0, "c": 1}


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("archive/pets/train", "archive/pets/val"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("cars_train", "cars_test"),
        ("TrainImages", "ValImages"),
        ("train/images", "val/images"),
        ("asl_train/asl_train", "asl_test/asl_test"),
        ("train", "pets_val"),
    ],
)
def test_splits_are_found_under_other_names_and_wrappers(tmp_path, train, val):
    make(tmp_path, f"{train}/a/1.jpg {train}/b/2.jpg {train}/c/3.jpg {val}/c/4.jpg")
    assert opened(tmp_path) == opened(tmp_path / train) == {"1": 0, "2": 1, "3": 2}
    assert opened(tmp_path, "val") == opened(tmp_path / val) == {"4": 2}


def test_classes_that_sound_like_splits(tmp_path):
    make(tmp_path, "bullet_train/1.jpg test_tube/2.jpg train/3.jpg")
    assert opened(tmp_path) == {"1": 0, "2": 1, "3": 2}


def test_splits_inside_classes_never_join_training(tmp_path):
    make(tmp_path, "bottle/train/good/1.jpg bottle/test/good/2.jpg cable/train/good/3.jpg cable/test/good/4.jpg")
    assert opened(advice(r"Open (\S+) by its own path", tmp_path)[1]) == {"1": 0}


def test_a_folder_beside_the_splits_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"Left out.*extra"):
        assert opened(make(tmp_path, "train/a/1.jpg val/a/2.jpg extra/a/3.jpg")) == {"1": 0}


def test_documents_are_no_class(tmp_path):
    assert opened(
        make(
            tmp_path,
            "cat/1.jpg rat/2.jpg",
            {"docs/a.pdf": "", "notes.csv": "file,note\ncat/1.jpg,dark,old", "dog/.keep": ""},
        )
    ) == {"1": 0, "2": 2}


def _write_split(root, kind, split, labels):
    if kind == "folder":
        return make(root, " ".join(f"{split}/{label}/{split}{at}.jpg" for at, label in enumerate(labels))) / split
    folder = f"{split}/" if "/" in kind else "images/"
    names = [f"{folder}{split}{at}.jpg" for at in range(len(labels))]
    rows = [f"{name.removeprefix(f'{split}/')},{label}\n" for name, label in zip(names, labels, strict=True)]
    return make(root, " ".join(names), {kind.format(split): "path,label\n" + "".join(rows)}) / kind.format(split)


KINDS = ["folder", "{}.csv", "{}_list.txt", "pets_{}.csv", "{}/metadata.csv"]


@pytest.mark.parametrize(("train_kind", "val_kind"), list(itertools.product(KINDS, KINDS)))
@pytest.mark.parametrize(("labels", "numbers"), [(["b", "a", "c"], [1, 0, 2]), (["10", "2", "9"], [10, 2, 9])])
def test_one_class_has_one_number_in_any_mix(tmp_path, train_kind, val_kind, labels, numbers):
    train = _write_split(tmp_path, train_kind, "train", labels)
    val = _write_split(tmp_path, val_kind, "val", labels[::2])
    assert opened(tmp_path) == opened(train) == {f"train{at}": number for at, number in enumerate(numbers)}
    assert opened(tmp_path, "val") == opened(val) == {"val0": numbers[0], "val1": numbers[2]}


def test_images_that_a_list_holds_out_leave_the_training_folders(tmp_path):
    make(tmp_path, "a/1.jpg b/2.jpg b/3.jpg", {"val.csv": "b/3.jpg,b\n"})
    assert opened(tmp_path) == {"1": 0, "2": 1} and opened(tmp_path, "val") == {"3": 1}


def test_whatever_stands_beside_training_has_its_numbers(tmp_path):
    make(tmp_path, "train/a/1.jpg train/b/2.jpg holdout/b/3.jpg other/z/4.jpg", {"few.csv": "train/b/2.jpg,b"})
    assert opened(tmp_path / "holdout") == {"3": 1} and opened(tmp_path / "few.csv") == {"2": 1}
    assert opened(tmp_path / "other") == {"4": 0}


@pytest.mark.parametrize(
    ("images", "texts", "source"),
    [
        ("v.jpg", {"val.csv": "v.jpg,b"}, "val.csv"),
        ("fit/a/1.jpg fit/b/2.jpg val/b/v.jpg", {}, "val"),
        ("train/a/1.jpg train/b/2.jpg v.jpg", {"val.csv": "v.jpg,1"}, "val.csv"),
        ("1.jpg val/b/v.jpg", {"train.csv": "1.jpg,0"}, "val"),
        ("v.jpg", {"train_1.csv": "v.jpg,b", "train_2.csv": "v.jpg,a\nv.jpg,b", "val.csv": "v.jpg,b"}, "val.csv"),
    ],
)
def test_numbers_that_cannot_be_known_are_asked_for(tmp_path, images, texts, source):
    advice("classes=", make(tmp_path, images, texts) / source)
    assert opened(tmp_path / source, classes=["a", "b"]) == {"v": 1}


def test_a_validation_folder_with_nothing_beside_it(tmp_path):
    assert opened(make(tmp_path, "val/a/1.jpg val/b/2.jpg") / "val") == {"1": 0, "2": 1}


def test_the_folder_of_a_lists_images_is_named(tmp_path):
    make(tmp_path, "jpeg/512/1.jpg jpeg/512/2.jpg", {"a.csv": "id,label\n1,b\n2,a"})
    root = ast.literal_eval(advice(r"root=('.*')", tmp_path / "a.csv")[1])
    assert opened(tmp_path / "a.csv", root=root) == {"1": 1, "2": 0}


def test_images_with_odd_names(tmp_path):
    names = ["1.jpg", "2.jpg?w=640", "3.jpg_large", "IMG_2020.01.05"]
    make(tmp_path, " ".join(f"a/{name}" for name in names), {"a/1.jpg.json": "{}", "a/notes.md": "words"})
    assert [Path(path).name for path in lb.open_dataset(tmp_path).paths] == names
    with pytest.warns(UserWarning, match=r"Left out.*scan\.dcm"):
        lb.open_dataset(make(tmp_path, "", {"a/scan.dcm": ""}))


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        ("metadata.csv", "file_name,text\na.jpg,a cat\nb.jpg,a dog\n", "text"),
        (
            "metadata.jsonl",
            '{"file_name": "a.jpg", "Caption": "猫"}\n{"file_name": "b.jpg", "Caption": "鳥"}',
            "Caption",
        ),
        ("metadata.csv", "file_name,blip\na.jpg,a cat on a mat\nb.jpg,a dog on a log\n", "blip"),
        ("list.tsv", "a.jpg\ta cat on a mat\nb.jpg\ta dog on a log\n", 1),
    ],
)
def test_captions_are_not_taken_for_classes(tmp_path, name, text, column):
    make(tmp_path, "a.jpg b.jpg", {name: text})
    assert ast.literal_eval(advice(r"captions.* label_column=(\S+) if", tmp_path)[1]) == column
    assert opened(tmp_path, label_column=column) == {"a": 0, "b": 1}


def test_captions_leave_class_folders_and_long_class_names_alone(tmp_path):
    make(tmp_path / "x", "cat/a.jpg dog/b.jpg", {"metadata.csv": "file_name,text\ncat/a.jpg,one\ndog/b.jpg,two\n"})
    assert lb.open_dataset(tmp_path / "x").classes == ["cat", "dog"]
    rows = "file,species\na.jpg,great white shark\nb.jpg,great white shark\nc.jpg,great grey owl\n"
    assert opened(make(tmp_path / "y", "a.jpg b.jpg c.jpg", {"metadata.csv": rows})) == {"a": 1, "b": 1, "c": 0}


@pytest.mark.parametrize("above", ["", "train/"])
@pytest.mark.parametrize("augmented", ["aug/cat/c.jpg aug/dog/d.jpg", "aug/dog/d.jpg", "aug/images/dog/d.jpg"])
def test_subfolders_that_hold_the_same_classes_are_refused(tmp_path, above, augmented):
    make(tmp_path / above, f"raw/cat/a.jpg raw/dog/b.jpg {augmented}")
    folder = advice(r"Open (\S+), or each of aug, raw", tmp_path)[1]
    assert lb.open_dataset(folder).classes == ["cat", "dog"]
    assert opened(tmp_path, classes=["aug", "raw"])["a"] == 1


@pytest.mark.parametrize("images", ["cat/images/a.jpg dog/images/b.jpg", "cat/x/a.jpg cat/y/c.jpg dog/z/b.jpg"])
def test_classes_may_have_subfolders_of_their_own(tmp_path, images):
    assert lb.open_dataset(make(tmp_path, images)).classes == ["cat", "dog"]
