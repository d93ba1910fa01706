"""The whole loader with device="cuda", against the same loader without a device."""

import copy
import gc
import pickle
import threading
import weakref
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.utils.rnn import pack_sequence
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset
from torchvision import transforms as T
from torchvision.transforms import v2

import loaderbench as lb
from loaderbench.loading.gpu import device_cache, resident
from loaderbench.sampling.distributed.rendezvous import Rendezvous
from tests.loading.gpu.simulated import SimulatedGpu, Stream
from tests.loading.replay import photo_like
from tests.loading.sets import AUGMENT, NOISY, PLAIN, Noisy, assert_same, labels, pictures

STAYS, AS_UINT8, FINISHED = "stays on the GPU", "travel as uint8", "travel finished"
ERASED = T.Compose([AUGMENT, T.Normalize([0.5], [0.25]), T.RandomErasing(value="random")])
JITTERED = T.Compose([T.ColorJitter(0.4), ERASED])
MIX = v2.RandomChoice([v2.MixUp(num_classes=40), v2.CutMix(num_classes=40)])


def assert_alike(ours, theirs):
    """The same up to rounding: a multiplication and an addition may be fused on one side only."""
    ours, theirs = tree_map_only(torch.Tensor, torch.Tensor.cpu, list(ours)), list(theirs)
    assert_same(ours, theirs, tolerance=0.04)
    for a, b in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
        if isinstance(a, torch.Tensor):
            torch.testing.assert_close(a, b)


def pair(dataset, batch_size=6, **options):
    options = {"shuffle": "sampler" not in options and "batch_sampler" not in options, "seed": 0, **options}
    return tuple(lb.TensorizedLoader(dataset, batch_size, device=device, **options) for device in ("cuda", None))


def with_fields(*extras, **options):
    return lb.ArrayDataset(photo_like(0, 40, 20, 20, 3), np.arange(40), *extras, transform=ERASED, **options)


def tensors(seed=0):
    chance = torch.Generator().manual_seed(seed)
    images = torch.rand(40, 4, 5, 3, generator=chance).permute(0, 3, 1, 2)
    return TensorDataset(images, torch.arange(40), images[:, 0, 0].bfloat16(), images[:, 0, 0, 0] > 0.5)


def twice(dataset):
    return ConcatDataset([Subset(dataset, range(9)), dataset])


def backwards():
    dataset = pictures()
    dataset.data = dataset.data[::-1, ::-1].transpose(0, 2, 1, 3)
    dataset.data.flags.writeable = False
    return dataset


def halved(images, classes):
    assert images.is_cpu
    return images / 2, classes


FLIPPED = T.Compose([T.RandomVerticalFlip(), T.ToTensor()])
LATE_CROP = T.Compose([T.ToTensor(), T.Normalize([0.5], [0.5]), T.RandomCrop(20, padding=4)])
CASES = {
    "plain": (pictures, {}, STAYS),
    "erased": (lambda: pictures(transform=ERASED), {"dtype": torch.float16, "channels_last": True}, STAYS),
    "uint8": (lambda: pictures(transform=T.PILToTensor()), {"drop_last": True}, STAYS),
    "mixed": (lambda: pictures(transform=ERASED), {"batch_transform": MIX, "dtype": torch.bfloat16}, STAYS),
    "fields": (lambda: with_fields(np.linspace(0, 1, 40), np.ones((40, 2, 2), np.uint8)), {}, STAYS),
    "strided": (backwards, {}, STAYS),
    "subset": (lambda: Subset(pictures(), [-1, 3, 3, *range(20, 5, -1)]), {}, STAYS),
    "concat": (lambda: ConcatDataset([twice(pictures()), pictures(7, FLIPPED, seed=1)]), {}, STAYS),
    "sampler": (pictures, {"sampler": [5, -2, 7, 7, 0, 1, 2]}, STAYS),
    "tensors": (tensors, {"dtype": torch.float16, "channels_last": True}, STAYS),
    "concat of tensors": (lambda: ConcatDataset([twice(tensors()), tensors(1)]), {}, STAYS),
    "jittered": (lambda: pictures(transform=JITTERED), {"num_workers": 2, "channels_last": True}, AS_UINT8),
    "jittered, mixed": (lambda: pictures(transform=JITTERED), {"batch_transform": MIX}, AS_UINT8),
    "text": (lambda: with_fields(np.array(list("ab") * 20)), {}, AS_UINT8),
    "target_transform": (lambda: with_fields(target_transform=lambda label: label % 3), {}, AS_UINT8),
    "small subset": (lambda: Subset(pictures(400), range(7)), {}, AS_UINT8),
    "unlike parts": (lambda: ConcatDataset([pictures(), pictures(transform=ERASED)]), {}, FINISHED),
    "late crop": (lambda: pictures(transform=LATE_CROP), {}, FINISHED),
    "user's transform": (lambda: pictures(transform=NOISY), {}, FINISHED),
    "user's batch transform": (pictures, {"batch_transform": halved}, FINISHED),
    "user's collate": (pictures, {"collate_fn": lambda samples: {"x": samples[0][0], "n": len(samples)}}, FINISHED),
    "expanded": (pictures, {"batch_transform": lambda x, y: (x[:, :1].expand(-1, 3, -1, -1), y[::2])}, FINISHED),
    "user's dataset": (Noisy, {"num_workers": 1}, FINISHED),
    "single samples": (lambda: pictures(5), {"batch_size": None}, FINISHED),
}


@pytest.mark.parametrize("case", CASES)
def test_every_path_gives_the_hosts_batches_and_is_named(case, gpu, monkeypatch, eager_threads):
    monkeypatch.setattr(resident, "_SAMPLES_AHEAD", 20)
    make, options, path = CASES[case]
    loader, host = pair(make(), **options)
    assert path in str(loader.explain())
    kept = [*loader, *loader]
    assert bool(device_cache._copies) == (path == STAYS)
    assert_alike(kept, [*host, *host])
    assert all(t.is_cuda == torch.cuda.is_available() for t in tree_leaves(kept) if isinstance(t, torch.Tensor))
    if options.get("channels_last"):
        assert all(batch[0].is_contiguous(memory_format=torch.channels_last) for batch in kept)


def test_it_gives_torchvisions_batches(gpu):
    dataset = pictures(transform=PLAIN)
    assert_alike(lb.TensorizedLoader(dataset, 7, device="cuda"), DataLoader(dataset, 7))


def test_photos_travel_as_uint8_and_bad_ones_are_skipped(gpu, tmp_path):
    paths = [tmp_path / f"{number}.jpg" for number in range(7)]
    for number, path in enumerate(paths):
        Image.fromarray(photo_like(number, 1, 40 + number, 50 - number, 3)[0]).save(path)
    dataset = lb.open_dataset(paths, labels=range(7), transform=T.Compose([T.RandomResizedCrop(20), ERASED]))
    for number in (2, 3, 4):
        paths[number].write_bytes(b"")
    loader, host = pair(dataset, 2, shuffle=False, skip_bad=True)
    assert AS_UINT8 in str(loader.explain())
    assert_alike(loader, host)
    assert sorted(loader.skipped) == [2, 3, 4]


@pytest.mark.parametrize("make", [pictures, tensors])
def test_a_change_between_epochs_is_seen_and_a_live_pass_keeps_its_data(make, gpu, monkeypatch):
    monkeypatch.setattr(device_cache, "_BLOCK_BYTES", 2000)
    dataset = make()
    loader, host = pair(dataset)
    before, live = list(host), iter(loader)
    first = next(live)
    pixels = dataset.data if make is pictures else dataset.tensors[0].numpy()  # torch's version does not see this
    pixels[39, 2, 2, 2] += 1
    assert_alike(loader, host)
    assert_alike([first, *live], before)
    del live
    assert len(device_cache._copies) == 1


def test_new_labels_transforms_and_lengths_are_seen(gpu):
    dataset = pictures()
    loader, host = pair(dataset)
    for change in (
        {},
        {"targets": np.arange(40)[::-1]},
        {"transform": PLAIN},
        {"transform": JITTERED},
        {"transform": PLAIN, "data": dataset.data[:9], "targets": np.arange(9)},
    ):
        vars(dataset).update(change)
        assert_alike(loader, host)


def relabel(dataset):
    (dataset.tensors[1].numpy() if isinstance(dataset, TensorDataset) else dataset.targets)[:] += 1


EDITS = {
    "labels": (pictures, relabel),
    "labels of tensors": (tensors, relabel),
    "labels, streamed": (lambda: pictures(transform=JITTERED), relabel),
    "pixels, streamed": (lambda: pictures(transform=JITTERED), lambda dataset: dataset.data.fill(9)),
    "indices": (lambda: Subset(pictures(), list(range(40))), lambda dataset: dataset.indices.reverse()),
    "transform": (pictures, lambda dataset: setattr(dataset, "transform", FLIPPED)),
    "transform, streamed": (lambda: pictures(transform=JITTERED), lambda dataset: setattr(dataset, "transform", PLAIN)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_shows_in_the_next_batch(edit, gpu, monkeypatch):
    monkeypatch.setattr(resident, "_SAMPLES_AHEAD", 18)
    make, change = EDITS[edit]
    for number, (ours, theirs) in enumerate(zip(*(loaders := pair(make())), strict=True)):
        assert_alike([ours], [theirs])
        if number in (1, 4):
            change(loaders[0].dataset)


def test_closing_frees_the_copy(gpu):
    loader, host = pair(pictures())
    assert_alike(loader, host)
    loader.close()
    assert not device_cache._copies
    assert_alike(loader, host)


def test_one_copy_serves_all_epochs_and_loaders_and_goes_with_them(gpu):
    dataset = pictures()
    loaders = [pair(part)[0] for part in (dataset, Subset(dataset, range(20)), twice(dataset))]
    list(loaders[0])
    (kept,) = device_cache._copies.values()
    for loader in loaders:
        list(loader)
    assert list(device_cache._copies.values()) == [kept] and kept.tensors[0].nbytes == dataset.data.nbytes
    del kept, loader, loaders
    gc.collect()
    assert not device_cache._copies


@pytest.mark.parametrize("transform", [ERASED, JITTERED])
def test_resuming_copying_and_replaying(transform, gpu):
    loader, host = pair(pictures(transform=transform))
    expected = list(host)
    assert_alike([loader.batch(3, epoch=0)], expected[3:4])
    taken = list(islice(loader, 2))
    assert loader.state_dict()["position"] == 12
    for clone in (pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader), host):
        assert clone._dispatcher._copy is None
        clone.load_state_dict(loader.state_dict())
        assert_alike([*taken, *clone], expected)


@pytest.mark.parametrize("transform", [ERASED, JITTERED])
def test_two_live_passes_and_batches_changed_in_place(transform, gpu):
    loader, host = pair(pictures(transform=transform))
    for ours, theirs in zip(zip(loader, loader, strict=True), zip(host, host, strict=True), strict=True):
        assert_alike(ours, theirs)
        for tensor in tree_leaves(ours):
            assert tensor._base is None
            tensor.zero_()


@pytest.mark.parametrize("transform", [ERASED, JITTERED])
@pytest.mark.parametrize("fault", ["index", "label"])
def test_a_bad_batch_raises_in_its_turn_and_the_rest_follow(transform, fault, gpu):
    dataset = pictures(transform=transform)
    dataset.targets[9] = 40
    options = {"sampler": [*range(7), 40, *range(10)]} if fault == "index" else {"batch_transform": MIX}
    for batches in (passes := [iter(loader) for loader in pair(dataset, shuffle=False, **options)]):
        next(batches)
        with pytest.raises((IndexError, RuntimeError), match=r"out of range|Class values"):
            next(batches)
    assert_alike(passes[0], passes[1])


def test_a_crop_that_does_not_fit_names_its_sample(gpu):
    with pytest.raises(ValueError, match=r"Sample 0 .* larger than the image"):
        list(pair(pictures(transform=T.Compose([T.RandomCrop(21), T.ToTensor()])), shuffle=False)[0])


@pytest.mark.parametrize("transform", [ERASED, JITTERED])
def test_indices_that_only_getitem_takes(transform, gpu):
    loader, host = pair(pictures(transform=transform), 1, batch_sampler=[[0, 1], [2, np.uint64(3)], [4]])
    assert_alike(loader, host)


def test_a_users_sampler_is_not_read_early_and_its_failure_loses_no_batch(gpu):
    read = []

    class Miner:
        def __iter__(self):
            for number in range(3):
                read.append(number)
                yield [number, number + 1]
            raise KeyError("mined out")

    for transform in (ERASED, JITTERED):
        read.clear()
        batches = iter(pair(pictures(transform=transform), 1, batch_sampler=Miner(), num_workers=0)[0])
        for number in range(3):
            assert labels([next(batches)]) == [number, number + 1] and read[-1] == number
        with pytest.raises(KeyError, match="mined out"):
            next(batches)


@pytest.mark.parametrize("transform", [ERASED, JITTERED])
@pytest.mark.parametrize("rank", [0, 1])
def test_a_ranks_share_of_a_mixed_batch(rank, transform, gpu, monkeypatch):
    dataset = pictures(transform=transform)
    whole = pair(dataset, 8, batch_transform=MIX)[1]
    monkeypatch.setattr(Rendezvous, "place", (rank, 2))
    monkeypatch.setattr(Rendezvous, "hold", lambda *arguments: [])
    loader = pair(dataset, 4, batch_transform=MIX, distributed=True)[0]
    assert_alike(loader, [[field[4 * rank : 4 * rank + 4] for field in batch] for batch in whole])


def test_a_dropped_pass_ends_its_threads(gpu, any_threads):
    loader, before = pair(pictures(transform=JITTERED), 2, num_workers=2)[0], threading.active_count()
    for _ in range(5):
        next(iter(loader))
    assert threading.active_count() == before


def test_tables_go_for_many_batches_and_streamed_pixels_one_batch_ahead(simulated):
    assert len(list(pair(pictures(transform=ERASED))[0])) == 7
    assert simulated.sent == [(torch.int64, (40, 10)), (torch.int64, (40,))]
    simulated.sent.clear()
    next(iter(pair(pictures(transform=JITTERED), num_workers=1)[0]))
    assert simulated.sent == [(torch.uint8, (6, 3, 20, 20)), (torch.int64, (6, 10)), (torch.int64, (6,))] * 2


@pytest.mark.parametrize("transform", [ERASED, NOISY])
def test_memory_is_recorded_for_each_stream_that_takes_a_batch(transform, simulated):
    batches = iter(pair(pictures(transform=transform))[0])
    for _ in range(3):
        with simulated.on(stream := Stream()):
            batch = next(batches)
        used = batch if transform is NOISY else next(iter(device_cache._copies.values())).tensors
        assert {(tensor.data_ptr(), stream) for tensor in used} <= simulated.recorded


@pytest.mark.parametrize(
    ("total", "free", "limit", "stays"),
    [(10.1, 4.1, "", True), (9.9, 9.9, "", False), (99, 3.9, "", False), (99, 99, "0", False), (1, 1, "1", True)],
)
def test_what_fits(total, free, limit, stays, simulated, monkeypatch):
    """The sizes are multiples of the dataset's."""
    loader, host = pair(dataset := pictures())
    simulated.total, simulated.free = total * dataset.data.nbytes, free * dataset.data.nbytes
    monkeypatch.setenv(device_cache.LIMIT_VARIABLE, limit)
    assert (STAYS if stays else "there is room for") in str(loader.explain())
    assert_alike(loader, host)
    assert bool(device_cache._copies) == stays


def test_sets_share_the_room_and_one_that_is_there_stays(simulated):
    first, second = (pair(pictures(seed=seed)) for seed in (0, 1))
    simulated.total = 15 * first[0].dataset.data.nbytes
    assert_alike(*first)
    (kept,) = device_cache._copies.values()
    assert_alike(*second)
    simulated.free = 0
    assert_alike(*first)
    assert list(device_cache._copies.values()) == [kept] == [first[0]._dispatcher._copy]


def test_running_out_of_memory_streams_instead(simulated, monkeypatch):
    def full(parts, device):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(device_cache, "_joined", full)
    monkeypatch.setattr(resident, "_SAMPLES_AHEAD", 6)  # so that some batches were listed by then, and some not
    assert_alike(*pair(pictures()))


def test_tables_are_drawn_while_the_pixels_are_hashed(simulated, monkeypatch):
    drawn, waits = threading.Event(), []
    listed, digest = resident.Resident._listed, device_cache._digest
    monkeypatch.setattr(resident.Resident, "_listed", lambda *arguments: (drawn.set(), listed(*arguments))[1])
    monkeypatch.setattr(device_cache, "_digest", lambda block: (waits.append(drawn.wait(60)), digest(block))[1])
    assert_alike(*pair(pictures()))
    assert waits == [True]


@pytest.mark.parametrize("transform", [ERASED, NOISY])
def test_no_other_gpu_is_selected(transform, simulated):
    list(pair(pictures(transform=transform))[0])
    assert simulated.selected == {simulated.device}


@pytest.mark.parametrize("transform", [ERASED, JITTERED, NOISY])
def test_no_batch_waits_for_the_collector(transform, simulated):
    """A forked worker that collected one would free CUDA memory, and crash."""
    gc.disable()
    try:
        batches = [weakref.ref(batch[0]) for batch in pair(pictures(transform=transform))[0]]
        assert not any(batch() is not None for batch in batches) and not device_cache._copies
    finally:
        gc.enable()


@pytest.mark.parametrize("device", ["cuda", "meta"])
def test_batches_with_a_to_of_their_own_move_by_it(device, monkeypatch):
    class Tokens:
        def to(self, device):
            self.device = device
            return self

    def collate(samples):
        return Tokens(), pack_sequence([image for image, _ in samples])

    SimulatedGpu(monkeypatch, "meta")
    tokens, packed = next(iter(lb.TensorizedLoader(pictures(), 6, collate_fn=collate, device=device)))
    assert tokens.device.type == "meta" and packed.data.is_meta and packed.batch_sizes.tolist() == [6] * 3


def test_bad_settings_are_named_and_cost_no_epoch(monkeypatch):
    missing = lb.TensorizedLoader(pictures(), 6, device="cuda:99")
    with pytest.raises(ValueError, match=r"device is 'cuda:99', but torch finds \d+ GPUs"):
        list(missing)
    SimulatedGpu(monkeypatch)
    monkeypatch.setenv(device_cache.LIMIT_VARIABLE, "2GB")
    with pytest.raises(ValueError, match="LOADERBENCH_GPU_MIB is '2GB'"):
        list(missing)
    assert missing.epoch == 0


@pytest.mark.parametrize("case", ["erased", "mixed", "tensors", "jittered, mixed"])
def test_nothing_is_read_back_or_left_on_the_host(case, monkeypatch):
    """Tensors on the meta device have no values, and do not mix with the host's."""
    SimulatedGpu(monkeypatch, "meta")
    make, options, _ = CASES[case]
    for ours, theirs in zip(*pair(make(), **options), strict=True):
        assert [(t.is_meta, t.shape, t.dtype) for t in ours] == [(True, t.shape, t.dtype) for t in theirs]


@contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("case", ["erased", "mixed", "tensors", "jittered, mixed", "user's transform"])
def test_a_busy_gpu_is_never_waited_for_and_overtaken_memory_is_safe(case, cuda):
    make, options, _ = CASES[case]
    loader, host = pair(make(), **options)
    assert_alike(loader, host)
    copies = []
    with no_waiting(), torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            for batch in loader:
                torch.cuda._sleep(10**7)  # cycles, in which the host runs ahead and frees this batch
                copies.append([tensor.clone() for tensor in batch])
    torch.cuda.synchronize()
    assert_alike(copies, [*host, *host, *host])


def test_tensors_that_are_on_the_gpu_already(cuda):
    there = TensorDataset(*(tensor.to(cuda) for tensor in tensors().tensors))
    assert_alike(pair(there)[0], pair(tensors())[1])


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
@pytest.mark.parametrize("transform", [ERASED, JITTERED])
def test_a_gpu_that_is_not_the_current_one(transform):
    dataset = pictures(transform=transform)
    batches = list(lb.TensorizedLoader(dataset, 6, True, seed=0, device="cuda:1"))
    assert {tensor.device.index for tensor in tree_leaves(batches)} == {1}
    assert_alike(batches, pair(dataset)[1])
