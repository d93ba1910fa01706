"""Whatever a script does with DataLoader, it gets the same batches from TensorizedLoader."""

import os
import random
import subprocess
import sys
import tracemalloc
from functools import partial
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.nn.modules.module import register_module_forward_hook
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map
from torchvision import datasets
from torchvision import transforms as T
from torchvision.transforms import v2

import loaderbench as lb
from loaderbench.loading.workers.worker_init import only_seeds
from tests.loading.replay import photo_like
from tests.loading.sets import PLAIN, V2_PARAMS, V2_TRANSFORM, assert_same, labels, pictures
from tests.loading.sources.test_datasets import like

COUNT = 12
PIXELS = photo_like(0, COUNT, 12, 12, 3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("pictures")
    for at, pixels in enumerate(PIXELS):
        (root / f"{at:02}").mkdir()
        Image.fromarray(pixels).save(root / f"{at:02}" / "a.png")
    return root


class Script:
    """A dataset and its transform. Its own steps keep state, so each loader gets a script of its own."""

    def __init__(self, folder, kind, wrapper, api, steps, relabels):
        self.api = api
        self.calls = count()
        self.kept = 0
        self.scratch = torch.zeros(3, 1, 1)
        self.crop = api.CenterCrop(8)
        self.flip = api.RandomHorizontalFlip(1.0)
        self.normalize = api.Normalize([0.5, 0.4, 0.3], torch.ones(3))
        before = [getattr(self, name) for name in ("keep", "steer") if name in steps]
        after = [getattr(self, name) for name in ("add_kept", "reuse") if name in steps]
        tensor = [api.PILToTensor(), api.ConvertImageDtype(torch.float32)]
        self.compose = api.Compose([self.crop, *before, self.flip, *tensor, *after, self.normalize])
        self.leaf = self.open(folder, kind, self.relabel if relabels else None)
        self.subset = Subset(self.leaf, list(range(COUNT))[::-1])
        other = self.open(folder, "array", self.leaf.target_transform)
        parts = [Subset(self.subset, range(4)), Subset(other, np.arange(4)), Subset(self.leaf, [-1, 2, 2, 5])]
        self.dataset = {"bare": self.leaf, "subset": self.subset, "concat": ConcatDataset(parts)}[wrapper]

    def open(self, folder, kind, target_transform):
        options = {"transform": self.compose, "target_transform": target_transform}
        if kind == "array":
            return lb.ArrayDataset(PIXELS.copy(), np.arange(COUNT), **options)
        if kind == "cifar":
            return like(datasets.CIFAR10, data=PIXELS.copy(), targets=list(range(COUNT)), **options)
        return datasets.ImageFolder(folder, **options)

    def keep(self, image):
        self.kept = next(self.calls)
        return image.rotate(90 * self.kept)

    def steer(self, image):
        self.flip.p = float(image.getpixel((0, 0))[0] % 2)
        return image

    def add_kept(self, image):
        return image + self.kept

    def reuse(self, image):
        return self.scratch.resize_as_(image).copy_(image)

    def relabel(self, label):
        return label + 100 * self.kept + 10_000 * next(self.calls)


def edit_labels(script, patch):
    if hasattr(script.leaf, "samples"):
        script.leaf.samples[:] = [(path, label + 1) for path, label in script.leaf.samples]
    else:
        script.leaf.targets[:] = [label + 1 for label in script.leaf.targets]


def reorder(script, patch):
    if hasattr(script.leaf, "samples"):
        script.leaf.samples.reverse()
    else:
        script.leaf.data = script.leaf.data[::-1].copy()
        script.leaf.targets = script.leaf.targets[::-1]


def edit_one_pixel(script, patch):
    if hasattr(script.leaf, "data"):
        script.leaf.data[:, 5, 6, 1] += 100


def replace_getitem(script, patch):
    original = type(script.leaf).__getitem__
    patch.setattr(type(script.leaf), "__getitem__", lambda self, index: (original(self, index)[0], -7))


def hook_all_modules(script, patch):
    script.hooks.append(
        register_module_forward_hook(lambda module, _, out: -out if module is script.normalize else out)
    )


def unflipped(self, image, *parameters):
    return image


EDITS = {
    "nothing": lambda script, patch: None,
    "labels": edit_labels,
    "order": reorder,
    "pixel": edit_one_pixel,
    "indices": lambda script, patch: script.subset.indices.reverse(),
    "size": lambda script, patch: setattr(script.crop, "size", (script.crop.size[0] - 1, 6)),
    "mean": lambda script, patch: script.normalize.mean.reverse(),
    "deviation": lambda script, patch: script.normalize.std.__setitem__(0, 2),
    "step": lambda script, patch: script.compose.transforms.append(script.api.RandomVerticalFlip(1.0)),
    "transform": lambda script, patch: setattr(script.leaf, "transform", T.Compose([script.compose, torch.neg])),
    "target_transform": lambda script, patch: setattr(script.leaf, "target_transform", lambda label: -label),
    "__getitem__": replace_getitem,
    "forward of a class": lambda script, patch: patch.setattr(type(script.flip), "forward", unflipped),
    "forward of an instance": lambda script, patch: setattr(script.flip, "forward", lambda image: image),
    "v2's transform": lambda script, patch: patch.setattr(v2.RandomHorizontalFlip, V2_TRANSFORM, unflipped),
    "functional": lambda script, patch: patch.setattr(T.functional, "hflip", T.functional.vflip),
    "Pillow": lambda script, patch: patch.setattr(Image.Image, "transpose", lambda image, _: image),
    "pil_loader": lambda script, patch: patch.setattr(
        datasets.folder, "pil_loader", lambda _: Image.new("RGB", (12, 12))
    ),
    "hook": lambda script, patch: script.normalize.register_forward_hook(lambda module, _, out: out + 1),
    "global hook": hook_all_modules,
    "collation": lambda script, patch: patch.setitem(default_collate_fn_map, int, lambda batch, **_: list(batch)),
}


def play(make_loader, recipe, edits, editor):
    """Every batch of two epochs. One edit comes before each batch, from the loop or from the batch sampler."""
    script = Script(*recipe)
    script.hooks = []
    pending = iter(edits)
    with pytest.MonkeyPatch.context() as patch:

        def edit():
            EDITS[next(pending, "nothing")](script, patch)

        class Editing:
            def __iter__(self):
                for first in (9, 0, 6, 3):
                    edit()
                    yield [first + 2, first, first + 1]

        loader = make_loader(
            script.dataset, **({"batch_sampler": Editing()} if editor == "sampler" else {"batch_size": 3})
        )
        batches = []
        try:
            for _ in range(2):
                iterator = iter(loader)
                for _ in range(4):
                    if editor == "loop":
                        edit()
                    try:
                        batches.append(next(iterator))
                    except RuntimeError:  # images of two sizes
                        batches.append("failed")
        finally:
            for hook in script.hooks:
                hook.remove()
    return batches


def assert_plays_alike(recipe, edits, editor):
    assert_same(*(play(kind, recipe, edits, editor) for kind in (lb.TensorizedLoader, DataLoader)), 1e-4)


@pytest.fixture
def two_threads(monkeypatch, any_threads):
    monkeypatch.setattr("loaderbench.loading.workers.executor.default_threads", lambda *_: 2)


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    kind=st.sampled_from(["array", "cifar", "folder"]),
    wrapper=st.sampled_from(["bare", "subset", "concat"]),
    api=st.sampled_from([T, v2]),
    steps=st.just(set()) | st.sets(st.sampled_from(["keep", "steer", "add_kept", "reuse"])),
    relabels=st.booleans(),
    edits=st.lists(st.just("nothing") | st.sampled_from(list(EDITS)), min_size=3, max_size=6),
    editor=st.sampled_from(["loop", "sampler"]),
)
def test_any_script_gets_dataloaders_batches(folder, two_threads, kind, wrapper, api, steps, relabels, edits, editor):
    assert_plays_alike((folder, kind, wrapper, api, steps, relabels), edits, editor)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_shows_in_the_next_batch(edit, folder, two_threads):
    for kind, wrapper, api in [("array", "bare", v2), ("cifar", "subset", T), ("folder", "bare", T)]:
        assert_plays_alike((folder, kind, wrapper, api, set(), False), ["nothing", "nothing", edit], "loop")


@pytest.mark.parametrize("steps", [{"keep"}, {"keep", "add_kept"}, {"reuse"}, {"steer"}])
@pytest.mark.parametrize("wrapper", ["bare", "concat"])
def test_the_steps_of_one_sample_run_together(steps, wrapper, folder):
    assert_plays_alike((folder, "cifar", wrapper, T, steps, True), [], "loop")


@pytest.mark.parametrize("workers", [None, 0, 2])
def test_a_sampler_that_shuffles_the_samples_keeps_images_with_their_labels(folder, workers):
    dataset = datasets.ImageFolder(folder, T.PILToTensor())

    class Shuffling:
        def __iter__(self):
            random.shuffle(dataset.samples)
            return iter(range(COUNT))

    for images, targets in lb.TensorizedLoader(dataset, 2, sampler=Shuffling(), num_workers=workers):
        assert np.array_equal(images.permute(0, 2, 3, 1), PIXELS[targets])
        dataset.samples.reverse()


def test_a_file_that_is_rewritten_shows_in_the_next_batch(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "a/a.png")
    loader = lb.TensorizedLoader(datasets.ImageFolder(tmp_path, T.PILToTensor()), sampler=(0,) * 5)
    for number, (images, _) in enumerate(loader):
        assert (images == number).all()
        Image.new("L", (4, 4), number + 1).save(tmp_path / "next.png")
        os.replace(tmp_path / "next.png", tmp_path / "a/a.png")


def test_workers_keep_the_transform_that_the_epoch_began_with():
    dataset = pictures(8, T.Compose([T.CenterCrop(8), T.ToTensor()]))
    for images, _ in lb.TensorizedLoader(dataset, 2, num_workers=2):
        assert images.shape[2:] == (8, 8)
        dataset.transform.transforms[0].size = (4, 4)


@pytest.mark.parametrize(("api", "name"), [(T, "get_params"), (v2, V2_PARAMS)])
def test_replaced_parameters_are_obeyed(api, name, monkeypatch):
    box = (1, 2, 5, 5) if api is T else {"top": 1, "left": 2, "height": 5, "width": 5}
    monkeypatch.setattr(api.RandomResizedCrop, name, staticmethod(lambda *_: box))
    dataset = pictures(8, T.Compose([api.RandomResizedCrop(5), T.ToTensor()]))
    assert_same(lb.TensorizedLoader(dataset, 4), DataLoader(dataset, 4), 1e-6)


def test_labels_in_a_series_are_read_by_its_index():
    targets = pytest.importorskip("pandas").Series(range(COUNT), index=range(COUNT)[::-1])
    dataset = like(datasets.CIFAR10, data=PIXELS, targets=targets)
    assert labels(lb.TensorizedLoader(dataset, 5)) == list(range(COUNT))[::-1]


def test_edited_tensors_show_in_the_next_batch():
    dataset = TensorDataset(torch.zeros(8), torch.zeros(8))
    for number, (first, second) in enumerate(lb.TensorizedLoader(dataset, 2)):
        assert first.tolist() == second.tolist() == [number] * 2
        dataset.tensors[0].add_(1)
        dataset.tensors[1].data = dataset.tensors[1] + 1


def relabel_in_worker(number):
    get_worker_info().dataset.targets[:] = 7


def seed_worker(number):
    seed = torch.initial_seed() % 2**32
    np.random.seed(seed)
    random.seed(seed)


def test_worker_init_fn_edits_the_workers_dataset_alone():
    dataset = pictures(4, PLAIN)
    assert labels(lb.TensorizedLoader(dataset, 2, num_workers=1, worker_init_fn=relabel_in_worker)) == [7] * 4
    assert dataset.targets.tolist() == [0, 1, 2, 3]
    assert "threads" in lb.TensorizedLoader(dataset, 2, num_workers=1, worker_init_fn=seed_worker).explain().workers


def test_only_a_function_that_plainly_seeds_goes_without_processes():
    options = SimpleNamespace(seed=3)
    config = {"seed": 3}
    seen = []
    seeding = [
        np.random.seed,
        lambda number: random.seed(config["seed"] + number),
        lambda number: np.random.seed(np.random.get_state()[1][0] + number),
        lambda number: torch.manual_seed(options.seed + get_worker_info().id),
        partial(lambda number, seed: seed_worker(number + seed), seed=3),
    ]
    others = [
        seen.append,
        lambda number: config.update(seed=number),
        lambda number: seen.append(number),
        lambda number: setattr(options, "seed", number),
        lambda number: relabel_in_worker(number),
        lambda number: torch.set_default_dtype(torch.float64),
        partial(lambda number, then: then(number), then=print),
    ]
    assert all(map(only_seeds, seeding))
    assert not any(map(only_seeds, others))


def test_many_subsets_of_a_huge_dataset_cost_no_more_than_their_batches():
    size = 1_000_000
    images = np.broadcast_to(PIXELS[0], (size, 12, 12, 3))
    whole = like(datasets.CIFAR10, data=images, targets=list(range(size)))
    dataset = ConcatDataset([Subset(whole, list(range(part, size, 200))) for part in range(200)])
    options = {"batch_size": 64, "sampler": range(0, size, 7919)}
    assert_same(lb.TensorizedLoader(dataset, **options), DataLoader(dataset, **options), 1e-6)
    tracemalloc.start()
    list(lb.TensorizedLoader(dataset, **options))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * size  # one copy of the labels or of the indices would be twice that


def test_code_replaced_before_the_import_and_a_thread_that_outlives_the_main_one(folder):
    program = """
import sys, threading
from torchvision import datasets, transforms as T
T.RandomHorizontalFlip.forward = T.RandomVerticalFlip.forward
from loaderbench import TensorizedLoader
from torch.utils.data import DataLoader
dataset = datasets.ImageFolder(sys.argv[1], T.Compose([T.CenterCrop(8), T.RandomHorizontalFlip(1), T.PILToTensor()]))
def compare():
    threading.main_thread().join()
    print([a[0].equal(b[0]) for a, b in zip(TensorizedLoader(dataset, 4), DataLoader(dataset, 4))])
threading.Thread(target=compare).start()
"""
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[True, True, True]", done.stderr
