import numpy as np
import pytest
import torch

import loaderbench as lb
from tests.data.pictures import tree

CLEAN = "path,label\nimg/a 1.jpg,chèvre\nimg/é.jpg,âne\n"


@pytest.fixture
def table(tmp_path):
    tree(tmp_path, "img/a 1.jpg", "img/é.jpg", "1.jpg", "2.jpg", "3.jpg")

    def write(text, encoding="utf-8", name="a.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.partition("\n")[2],
        CLEAN.replace("\n", "\r\n").replace(",", ";").replace("/", "\\"),
        CLEAN.replace("\n", "\r").replace(",", "\t"),
        CLEAN.replace("path,label", "0,1"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our animals,,\n,,\n" + CLEAN.replace("\n", ",\n") + ",,\n\n",
        ',Class , File Name\n0, chèvre , "img/a 1.jpg"\n1,"âne",img/é.jpg',
    ],
)
def test_tables_as_spreadsheets_save_them(table, tmp_path, text, encoding):
    dataset = lb.open_dataset(table(text, encoding))
    assert dataset.paths == [str(tmp_path / "img/a 1.jpg"), str(tmp_path / "img/é.jpg")]
    assert dataset.classes == ["chèvre", "âne"] and dataset.targets.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "targets"),
    [("1.jpg,10\n2.jpg,2", [10, 2]), ("1.jpg 1.0\n2.jpg 0.0", [1, 0]), ("1.jpg,0.5\n2.jpg,-2", [0.5, -2.0])],
)
def test_numbers_stay_numbers(table, text, targets):
    labels = [label for _, label in lb.open_dataset(table(text))]
    assert labels == targets and type(labels[0]) is type(targets[0])


def test_splits_share_their_numbering(table):
    path = table("path,label,split\n1.jpg,a,Train\n2.jpg,b,train\n3.jpg,b,valid")
    assert lb.open_dataset(path, "test").targets.tolist() == [1] and len(lb.open_dataset(path)) == 2
    table("1.jpg,a\n2.jpg,b", name="train.csv")
    assert lb.open_dataset(table("3.jpg,b", name="val.csv")).targets.tolist() == [1]
    with pytest.raises(ValueError, match="'c' in the val split"):
        lb.open_dataset(table("3.jpg,c", name="val.csv"))


def test_options_settle_what_is_unclear(table, tmp_path):
    path = table("file,breed,colour\né.jpg,pug,tan")
    with pytest.raises(ValueError, match="label_column="):
        lb.open_dataset(path)
    with pytest.raises(FileNotFoundError, match="root="):
        lb.open_dataset(path, label_column="colour")
    assert lb.open_dataset(path, label_column="colour", root=tmp_path / "img").classes == ["tan"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column of image paths"),
        ("path,label\n1.jpg,a\n2.jpg,", "Line 3 .* has no label"),
        ("path,label\n1.jpg,\n2.jpg,a", "Line 2 .* has no label"),
        ("1.jpg,\n2.jpg,a", "Line 1 .* has no label"),
        ("path,label\n1.jpg,1\n2.jpg,N/A", "Line 3 .* has no label"),
        ("path,label\n,a\n2.jpg,b", "Line 2 .* has no path"),
        ("path,label\n1.jpg,a\n2.jpg,b,c", "Line 3 .* has 3 cells"),
        ("path,label\n1.jpg,b,c\n2.jpg,b", "Line 2 .* has 3 cells"),
        ('path,label\n1.jpg,"a\n2.jpg,b\n3.jpg,c', "quotes"),
        ("path,label\n1.jpg,1\nTotal,1", "'Total' on line 3"),
        ("path;label\n1.jpg;1,5", "'1,5' on line 2"),
        ("path,label,split\n1.jpg,a,other", "Line 2 .* has the split 'other'"),
    ],
)
def test_bad_tables_are_named(table, text, message):
    with pytest.raises(ValueError, match=message) as caught:
        lb.open_dataset(table(text))
    assert "a.csv" in str(caught.value)


def test_lists_in_every_form(tmp_path):
    paths = [tree(tmp_path, "1.jpg", "2.jpg") / "1.jpg", tmp_path / "2.jpg"]
    for dataset in [
        lb.open_dataset(paths, labels=["dog", "cat"]),
        lb.open_dataset((paths, torch.tensor([1, 0]))),
        lb.open_dataset(list(zip(paths, np.array([1, 0]), strict=True))),
        lb.open_dataset(["1.jpg", "2.jpg"], labels=["a", "b"], classes=["b", "a"], root=tmp_path),
    ]:
        assert dataset.paths == list(map(str, paths)) and [label for _, label in dataset] == [1, 0]
    for labels, message in [(None, "needs labels"), ([0], "2 paths"), ([0, None], r"labels\[1\] is None")]:
        with pytest.raises(ValueError, match=message):
            lb.open_dataset(paths, labels=labels)


@pytest.mark.parametrize("rows", [2, 40, 400])
@pytest.mark.parametrize("names", [("狗", "猫"), ("кот", "пёс"), ("Ã", "é"), ("🐈", "🐕"), ("개", "고양이")])
def test_valid_utf_8_is_utf_8(table, names, rows):
    dataset = lb.open_dataset(table("path,label\n" + "".join(f"1.jpg,{names[at % 2]}\n" for at in range(rows))))
    assert dataset.classes == list(names) and dataset.targets.tolist() == [0, 1] * (rows // 2)


@pytest.mark.parametrize("labels", [("1.1", "1.10"), ("01", "001"), (2**53, 2**53 + 1), (2**63, 2**63 + 1)])
def test_labels_that_differ_stay_apart(table, tmp_path, labels):
    from_table = lb.open_dataset(table("1.jpg,{}\n2.jpg,{}".format(*labels)))
    from_lists = lb.open_dataset(from_table.paths, labels=labels)
    packed = lb.open_dataset(lb.pack(tmp_path / "a.csv", tmp_path / "a.lbp"))
    assert len(set(from_table.targets)) == 2
    assert from_table.targets.tolist() == from_lists.targets.tolist() == packed.targets.tolist()


def test_validation_codes_are_read_as_the_training_codes_are(table):
    table("1.jpg,1.1\n2.jpg,1.10", name="train.csv")
    assert lb.open_dataset(table("3.jpg,1.10", name="val.csv")).targets.tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,mask\n1.jpg,masks/1.png\n2.jpg,masks/2.png", "path of a file"),
        ("1.jpg,2.jpg\n2.jpg,3.jpg", "path of a file"),
        ("1.jpg,0.50\n" + "".join(f"1.jpg,{at / 10}\n" for at in range(30)), "one number in two ways"),
        ("1.jpg,10\n2.jpg,#DIV/0!\n3.jpg,2", "'#DIV/0!' on line 2"),
        ("1.jpg,0.5\n2.jpg,1\n3.jpg,2 kg", "'2 kg' on line 3"),
        ("gone,a\n1.jpg,b\n2.jpg,a", "'gone' on line 1"),
    ],
)
def test_what_is_no_label_or_no_image_is_refused(table, text, message):
    with pytest.raises(ValueError, match=message):
        lb.open_dataset(table(text))


def test_a_headerless_list_may_start_with_files_that_have_no_suffix(table, tmp_path):
    tree(tmp_path, "file", "scan")
    assert lb.open_dataset(table("file,c\nscan,b\n1.jpg,a")).targets.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,is_train\n1.jpg,a,1\n2.jpg,b,1\n3.jpg,b,0",
        "path,label,is_test\n1.jpg,a,False\n2.jpg,b,False\n3.jpg,b,True",
        "path,label,stage\n1.jpg,a,train\n2.jpg,b,train\n3.jpg,b,val",
        "TRAIN,1.jpg,a\nTRAIN,2.jpg,b\nVALIDATION,3.jpg,b",
    ],
)
def test_any_split_column_keeps_validation_out_of_training(table, text):
    assert [lb.open_dataset(table(text), split).targets.tolist() for split in ("train", "val")] == [[0, 1], [1]]
