"""What users' code can see, keep and catch while its images are deferred."""

import pickle
import random
import threading
import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate, get_worker_info
from torchvision import transforms as v1
from torchvision.transforms import v2

import loaderbench as lb
from loaderbench.loading.deferred import recording
from loaderbench.loading.deferred.recording import Deferred
from tests.loading.deferred.own import Own, assert_alike

AUGMENT = v1.Compose([v1.RandomResizedCrop(32), v1.RandomHorizontalFlip(), v1.ColorJitter(0.3), v1.ToTensor()])
STEADY = v1.Compose([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor()])


def opened(files, index):
    return Image.open(files["rgb.jpg"][index]).convert("RGB")


def batches(body, **options):
    return list(lb.TensorizedLoader(Own(body), 3, seed=0, **options))


def test_images_really_are_deferred(files):
    kinds = []

    def body(index):
        image = opened(files, index)
        tensor = AUGMENT(image)
        kinds.append((isinstance(image, Deferred), isinstance(tensor, Deferred), tuple(tensor.shape)))
        return tensor

    assert {type(batch) for batch in batches(body)} == {torch.Tensor}
    assert kinds == [(True, True, (3, 32, 32))] * 6


@pytest.mark.parametrize("most_held", [0, recording.MOST_HELD_BYTES])
@pytest.mark.parametrize("use", ["nothing", "looks", "keeps", "keeps weakly", "pickles"])
def test_the_batch_has_the_pixels_that_the_body_gets(files, use, most_held, monkeypatch):
    monkeypatch.setattr(recording, "MOST_HELD_BYTES", most_held)
    got = []

    def body(index):
        image = AUGMENT(opened(files, index))
        uses = {"looks": torch.clone, "keeps": lambda x: x, "keeps weakly": weakref.ref, "pickles": pickle.dumps}
        got.append(uses.get(use, id)(image))
        return image

    ours = torch.cat(batches(body))
    folder = lb.open_dataset(files["rgb.jpg"][0].parent, transform=AUGMENT)
    folder = torch.utils.data.Subset(folder, [list(folder.paths).index(str(path)) for path in files["rgb.jpg"]])
    assert torch.equal(ours, torch.cat([images for images, _ in lb.TensorizedLoader(folder, 3, seed=0)]))
    if use == "keeps weakly":
        assert [reference() for reference in got] == [None] * 6
    elif use != "nothing":
        got = [pickle.loads(one) for one in got] if use == "pickles" else got
        assert all(type(one) is torch.Tensor for one in got)
        assert torch.equal(torch.stack(got), ours)


def test_a_kept_tensor_shares_nothing_with_its_batch(files):
    cache = {}

    def body(index):
        if index not in cache:
            cache[index] = STEADY(opened(files, index))
        return cache[index]

    loader = lb.TensorizedLoader(Own(body), 3)
    for batch in loader:
        batch.zero_()
    assert_alike(list(loader), list(DataLoader(Own(lambda index: STEADY(opened(files, index))), 3)))
    assert {one.untyped_storage().nbytes() for one in cache.values()} == {3 * 32 * 32 * 4}


def damaged(files, tmp_path):
    """Every other file is damaged: in its end, in its middle, in its tables, or wholly."""
    for kind in ("rgb.jpg", "progressive.jpg", "rgb.png"):
        data = files[kind][0].read_bytes()
        tables = data.find(b"\xff\xc4") + 5
        half = len(data) // 2
        versions = [
            data[:half],
            data[:half] + b"\xff\xc0" * 4 + data[half:],
            data[:tables] + b"\xf0" * 9 + data[tables + 9 :],
        ]
        for number, content in enumerate([*versions, data[:half] + data[-12:], b"", data]):
            path = tmp_path / f"{number}-{kind}"
            path.write_bytes(content)
            yield path


def test_a_try_around_the_decoder_catches_what_it_would(files, tmp_path):
    paths = list(damaged(files, tmp_path))

    def body(index):
        try:
            image = Image.open(paths[index]).convert("RGB")
        except Exception as error:
            return torch.zeros(3, 32, 32), type(error).__name__
        return STEADY(image), "read"

    theirs = list(DataLoader(Own(body, len(paths)), 6))
    assert {"read", "OSError", "UnidentifiedImageError"} <= {outcome for _, outcomes in theirs for outcome in outcomes}
    assert_alike(list(lb.TensorizedLoader(Own(body, len(paths)), 6)), theirs)


def test_a_try_around_a_transform_catches_what_it_would(files):
    crop = v1.Compose([v1.RandomCrop((105, 100)), v1.ToTensor()])

    def body(index):
        image = opened(files, index)
        try:
            return crop(image).shape[1]
        except ValueError:
            return 0

    assert_alike(batches(body), list(DataLoader(Own(body), 3)))


def test_a_damaged_file_names_its_sample_or_is_skipped(files, tmp_path):
    paths = [*files["rgb.jpg"][:4], next(damaged(files, tmp_path)), files["rgb.jpg"][5]]

    def body(index):
        return STEADY(Image.open(paths[index]).convert("RGB")), index

    with pytest.raises(OSError, match=f"Sample 4 .*{paths[4].name}"):
        batches(body)
    assert [indices.tolist() for _, indices in batches(body, skip_bad=True)] == [[0, 1, 2], [3, 5]]


def test_a_file_that_is_written_again_for_each_sample_gives_each_its_own(files, tmp_path):
    def body(index):
        (tmp_path / "scratch.jpg").write_bytes(files["rgb.jpg"][index].read_bytes())
        return STEADY(Image.open(tmp_path / "scratch.jpg").convert("RGB"))

    assert_alike(batches(body), list(DataLoader(Own(body), 3)))


def test_a_transform_that_the_body_edits_is_obeyed_at_once(files):
    resize = v1.Resize((8, 8))
    transform = v1.Compose([resize, v1.ToTensor()])

    def body(index):
        resize.size = (8 + index, 8)
        return transform(opened(files, index))

    assert_alike(batches(body, collate_fn=list), list(DataLoader(Own(body), 3, collate_fn=list)))


def test_other_threads_and_later_code_meet_the_libraries_as_ever(files):
    def functions():
        return Image.open, Image.fromarray, v1.functional.resize, vars(v1.Compose)["__call__"], torch.get_rng_state

    before = functions()
    seen = []

    def elsewhere(handed):
        seen.extend([opened(files, 0), STEADY(opened(files, 0)), handed.resize((4, 4))])

    def body(index):
        thread = threading.Thread(target=elsewhere, args=(opened(files, index),))
        thread.start()
        thread.join()
        assert not any(isinstance(one, Deferred) for one in seen)
        if index == 4:
            raise KeyError(index)
        return STEADY(opened(files, index))

    with pytest.raises(KeyError):
        batches(body)
    assert len(seen) == 15
    assert all(now is then for now, then in zip(functions(), before, strict=True))
    assert "__call__" not in vars(v2.Transform)


def test_replaced_functions_are_obeyed(files, monkeypatch):
    def body(index):
        return STEADY(opened(files, index))

    loader = lb.TensorizedLoader(Own(body), 3)
    list(loader)
    real_open = Image.open
    for owner, name, replacement in [
        (v1.functional, "center_crop", lambda image, size: image.crop((0, 0, 32, 32))),
        (Image.Image, "resize", lambda image, *_: image.crop((5, 5, 45, 45))),
        (Image, "open", lambda path: real_open(path).rotate(180)),
    ]:
        monkeypatch.setattr(owner, name, replacement)
        assert_alike(list(loader), list(DataLoader(Own(body), 3)))


@pytest.mark.fork
def test_workers_batch_size_and_resuming_change_no_pixel(files):
    dataset = Own(lambda index: {"views": [AUGMENT(opened(files, index)) for _ in range(2)], "n": random.random()})

    def joined(loader):
        return [torch.cat(parts) for parts in zip(*([*batch["views"], batch["n"]] for batch in loader), strict=True)]

    whole = joined(lb.TensorizedLoader(dataset, 6, seed=0))
    assert all(map(torch.equal, joined(lb.TensorizedLoader(dataset, 1, seed=0, num_workers=2)), whole))
    loader = lb.TensorizedLoader(dataset, 2, seed=0)
    next(iterator := iter(loader))
    resumed = lb.TensorizedLoader(dataset, 4, seed=0)
    resumed.load_state_dict(loader.state_dict())
    assert all(map(torch.equal, joined(resumed), [part[2:] for part in whole]))
    del iterator


@pytest.mark.parametrize("reads", [False, True])
def test_small_batches_of_arrays_draw_what_one_large_batch_does(reads):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    transform = v1.Compose([v1.RandomCrop(8, padding=2), v1.RandomHorizontalFlip(), v1.ToTensor()])

    def body(_):
        views = [transform(Image.fromarray(pixels)) for _ in range(2)]
        return [view.clone() for view in views] if reads else views

    def two_epochs(batch_size):
        loader = lb.TensorizedLoader(Own(body, 300), batch_size, seed=0)
        return torch.cat([torch.stack(views, 1) for _ in range(2) for views in loader])

    whole = two_epochs(300)
    assert not torch.equal(whole[:, 0], whole[:, 1])
    assert all(torch.equal(two_epochs(batch_size), whole) for batch_size in (1, 7))


def test_a_batchs_first_sample_is_computed_as_the_others_are(files):
    dataset = Own(lambda index: v1.functional.normalize(v1.functional.to_tensor(opened(files, 0)), [0.4], [0.3]))
    (batch,) = lb.TensorizedLoader(dataset, 6)
    assert len(batch.unique(dim=0)) == 1


def test_the_format_applies_to_the_first_images_alone(files):
    def body(index):
        image = opened(files, index)
        return index, STEADY(image), STEADY(image)

    _, first, second = batches(body, dtype=torch.float16, channels_last=True)[0]
    assert first.dtype == torch.float16 and first.is_contiguous(memory_format=torch.channels_last)
    assert second.dtype == torch.float32 and second.is_contiguous()
    assert torch.equal(first, second.half())


@pytest.mark.parametrize("mix", [v2.MixUp(num_classes=6), v2.CutMix(num_classes=6)])
def test_mixing_in_a_collate_fn_leaves_its_input_alone_and_weighs_labels_as_pixels(mix):
    dataset = Own(lambda index: (torch.full((3, 20, 20), float(index)), index))

    def collate_fn(samples):
        plain = default_collate(samples)
        return mix(*plain), mix(plain), plain

    for *mixed, plain in lb.TensorizedLoader(dataset, 3, collate_fn=collate_fn, seed=0):
        assert torch.equal(plain[0][:, 0, 0, 0], plain[1].float())
        assert list(map(type, mixed)) == [tuple, list]
        for images, labels in mixed:
            torch.testing.assert_close(images.mean((1, 2, 3)), labels @ torch.arange(6.0))


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.fork)])
def test_explain_names_what_is_fused_and_the_line_that_reads_pixels(files, workers):
    read_here = []

    def body(index):
        read_here.append(get_worker_info() is None)
        image = v1.Resize(20)(opened(files, index))
        return np.array(image).mean()

    explanation = lb.TensorizedLoader(Own(body), 3, num_workers=workers).explain()
    fused, unfused = explanation.steps
    assert explanation.deferred and not explanation.fused
    assert (fused.name, fused.reason) == ("Resize", None)
    assert unfused.name == f"test_unobservable.py:{body.__code__.co_firstlineno + 3} (return np.array(image).mean())"
    assert read_here == [True] * (not workers)
