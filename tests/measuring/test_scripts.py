"""The scripts, their data, and how they are timed."""

import json
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader

from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Job, UnavailableError, UnsupportedError
from loaderbench.measuring.gil import MEAN_SLEEP, Probe, held_share
from loaderbench.measuring.photo_set import photo_set
from loaderbench.measuring.script_workloads import cache_workloads, gil_workloads, pipeline_workloads
from loaderbench.measuring.scripts.catalogue import ON_CIFAR, ON_PHOTOS, scripts
from loaderbench.measuring.scripts.training import script_splits
from loaderbench.measuring.swap import swapped, time_epoch
from loaderbench.measuring.workload import measure_workload, select
from loaderbench.results.record import KEEPS_PIXELS
from tests.contenders.jobs import by_torchvision, epoch, photo_job

IMAGES = 12


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    photo_job(folder, None)
    return str(folder)


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    path = tmp_path_factory.mktemp("arrays") / "tiny.npz"
    np.savez(
        path, x_train=np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8), y_train=np.arange(8) % 2
    )
    return str(path)


def test_repeats_of_a_photo_differ_and_every_mask_fits_its_photo_and_its_boxes(data):
    photos = photo_set(data, IMAGES)
    paths, labels = photos.samples()
    assert list(map(int, labels)) == [at % 5 for at in range(IMAGES)]
    assert len({Image.open(path).tobytes() for path in paths}) == IMAGES
    annotations = json.loads(photos.annotations.read_text())
    for path, file, entry in zip(paths, sorted(photos.masks.iterdir()), annotations, strict=True):
        mask = Image.open(file)
        assert (mask.mode, mask.size) == ("P", Image.open(path).size)
        rows, columns = np.nonzero(np.asarray(mask) == entry["labels"][-1])
        boxes = np.array(entry["boxes"])
        assert boxes[:, 0].min() <= columns.min() and rows.max() <= boxes[:, 3].max()


@pytest.mark.parametrize("name", [*ON_PHOTOS, *ON_CIFAR])
def test_the_swap_gives_batches_of_dataloaders_form(name, data, cifar):
    def form(batch):
        return tree_map(lambda tensor: (type(tensor), tensor.shape[1:], tensor.dtype), batch)

    try:
        script = replace(scripts(data, IMAGES, cifar)[name](), batch_size=2)
    except UnavailableError as error:
        pytest.skip(str(error))
    with closing(swapped(Job(**script.arguments), 0)) as loader:
        assert form(next(iter(loader))) == form(next(iter(DataLoader(**script.arguments))))


class Simulated:
    """It takes 1 s to start, 0.25 s to stop and 0.01 s a sample, and two workers finish together."""

    def __init__(self, samples):
        self.samples = samples
        self.now = 0.0

    def __iter__(self):
        self.now += 1
        try:
            for first in range(0, self.samples, 10):
                self.now += 0.01 * min(20, self.samples - first) * (first % 20 == 0)
                yield {}
        finally:
            self.now += 0.25


@pytest.mark.parametrize("samples", [5, 35, 95, 10_005])
def test_part_of_an_epoch_gives_the_time_of_the_whole_with_its_start(samples):
    loader = Simulated(samples)
    timed = time_epoch(loader, Job(range(samples), 10), 2, 1.5, lambda: loader.now)
    assert timed.whole == pytest.approx(1.25 + 0.01 * samples) and loader.now < 4
    assert timed.steady == pytest.approx(0.01 * samples if samples > 20 else timed.whole)


@pytest.mark.parametrize(("held", "free"), [(20e-6, 400e-6), (3e-3, 6e-3), (0, 1)])
def test_the_probe_finds_the_share_of_a_simulated_lock(held, free):
    random = np.random.default_rng(0)
    now = 0.0
    probes = []
    for sleep in random.exponential(MEAN_SLEEP, 50_000):
        now += sleep
        wait = max(held - now % (held + free), 0)
        probes.append(Probe(wait, wait > 0))
        now += wait
    assert held_share(probes) == pytest.approx(held / (held + free), rel=0.06)


def test_the_gil_study_gives_a_time_for_one_photo(data):
    case = measure_workload("tensorized", select(gil_workloads(data, IMAGES, 0, 0.0005), "own class, file list")[0])
    if case.status == "unavailable":
        pytest.skip(case.message)
    assert 0 <= case.gil_seconds <= case.epoch_seconds[0] / case.images * 1.001


def test_the_swap_keeps_the_scripts_workers_and_nothing_between_epochs(data, cifar):
    (workload,) = select(pipeline_workloads(data, IMAGES, cifar, 0, 0.0001), "*Resize and flip")
    ours = measure_workload("tensorized", workload, None)
    assert (ours.workers, ours.images, ours.tags) == (None, IMAGES, ("fused",))
    assert swapped(workload.job(), None).explain().cache is None
    assert make_contender("tensorized", workload.job()).loader(0).explain().cache is None
    stock = measure_workload("stock", workload, 7)
    assert stock.sweep[stock.workers] == max(stock.sweep.values()) and 7 not in stock.sweep


def test_a_loader_without_a_collate_fn_refuses_the_script(data):
    with pytest.raises(UnsupportedError, match="collate_fn"):
        make_contender("copy", Job(range(4), 2, collate_fn=list))


@pytest.mark.parametrize(("loader", "keeps"), [("tensorized", True), ("hand-cache", True), ("stock", False)])
def test_every_row_that_keeps_pixels_says_so_and_has_its_first_epoch(loader, keeps, data):
    case = measure_workload(loader, select(cache_workloads(data, IMAGES, 0, 0.0001), "folder: validation")[0], 0)
    said = any("decoded pixels" in note for note in case.notes)
    assert (KEEPS_PIXELS in case.tags, bool(case.first_epoch_seconds), said) == (keeps, keeps, keeps)
    if loader == "tensorized":
        assert case.cache_memory_bytes >= IMAGES * 224 * 224 * 3 and case.uncached_epoch_seconds


@pytest.mark.parametrize("loader", ["tensorized", "hand-cache"])
def test_the_fastest_epochs_in_a_row_are_the_later_ones(loader, data):
    (workload,) = select(cache_workloads(data, IMAGES, 0, 0.0001), "folder: validation")
    effort = replace(workload.effort, longest_epoch=30, fastest_of=0.3)
    case = measure_workload(loader, replace(workload, effort=effort), 0)
    assert (case.images, len(case.epoch_seconds)) == (IMAGES, 5)


@pytest.mark.parametrize("loader", ["hand-cache", "ffcv-raw"])
def test_a_peer_that_keeps_pixels_gives_torchvisions(loader, data):
    if loader == "ffcv-raw" and not find_spec("ffcv"):
        pytest.skip("FFCV is not installed")
    job = select(cache_workloads(data, IMAGES, 0, 0.0001), "folder: validation")[0].job()
    images, labels = epoch(make_contender(loader, job).loader(0))
    torch.testing.assert_close(images, by_torchvision(job), atol=1e-4, rtol=0)
    assert labels.tolist() == job.dataset.targets


def test_the_training_script_holds_files_out_for_validation(data, monkeypatch):
    monkeypatch.setattr("loaderbench.measuring.scripts.training.PHOTOS", IMAGES)
    train, val = script_splits("resize-first", data)
    assert (len(train), len(val), train.classes) == (10, 2, val.classes) and not set(train.paths) & set(val.paths)
    assert train[0][0].shape == val[0][0].shape == (3, 48, 48)
    with pytest.raises(ValueError, match="own-timm"):
        script_splits("timm", data)
