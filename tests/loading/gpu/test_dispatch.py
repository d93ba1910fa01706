"""The whole loader with device="cuda", against the same loader without a device."""

import copy
import gc
import pickle
import threading
import weakref
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.utils.rnn import pack_sequence
from torch.utils._pytree import tree_leaves
from torch.utils.data import Subset, TensorDataset
from torchvision import transforms as T
from torchvision import tv_tensors

import loaderbench as lb
from loaderbench.gpu_check import paths
from loaderbench.gpu_check.checks import CHECKS
from loaderbench.gpu_check.checks.check import assert_alike
from loaderbench.gpu_check.checks.datasets import CASES, ERASED, FLIPPED, JITTERED, MIX, pair, tensors, twice
from loaderbench.gpu_check.simulated import SimulatedGpu, Stream
from loaderbench.loading.gpu import device_cache, resident
from loaderbench.loading.gpu.transfer import Transfer, TransferBuffers, pinned
from loaderbench.sampling.distributed.rendezvous import Rendezvous
from tests.loading.replay import photo_like
from tests.loading.sets import NOISY, PLAIN, labels, pictures

STAYS, AS_UINT8 = "stays on the GPU", "travel as uint8"
NAMED = {paths.AS_UINT8: AS_UINT8, paths.FINISHED: "travel finished"}


@pytest.mark.parametrize("case", CASES)
def test_every_path_gives_the_hosts_batches_and_is_named(case, gpu, monkeypatch, eager_threads):
    monkeypatch.setattr(resident, "_SAMPLES_AHEAD", 20)
    make, options, path = CASES[case]
    assert NAMED.get(path, STAYS) in str(pair(make(), **options)[0].explain())
    CHECKS[f"loader, {case}"].perform(gpu)


def test_photos_travel_as_uint8_and_bad_ones_are_skipped(gpu, tmp_path):
    files = [tmp_path / f"{number}.jpg" for number in range(7)]
    for number, path in enumerate(files):
        Image.fromarray(photo_like(number, 1, 40 + number, 50 - number, 3)[0]).save(path)
    dataset = lb.open_dataset(files, labels=range(7), transform=T.Compose([T.RandomResizedCrop(20), ERASED]))
    for number in (2, 3, 4):
        files[number].write_bytes(b"")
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

    SimulatedGpu(monkeypatch.setattr, "meta")
    tokens, packed = next(iter(lb.TensorizedLoader(pictures(), 6, collate_fn=collate, device=device)))
    assert tokens.device.type == "meta" and packed.data.is_meta and packed.batch_sizes.tolist() == [6] * 3


def test_bad_settings_are_named_and_cost_no_epoch(monkeypatch):
    missing = lb.TensorizedLoader(pictures(), 6, device="cuda:99")
    with pytest.raises(ValueError, match=r"device is 'cuda:99', but torch finds \d+ GPUs"):
        list(missing)
    SimulatedGpu(monkeypatch.setattr)
    monkeypatch.setenv(device_cache.LIMIT_VARIABLE, "2GB")
    with pytest.raises(ValueError, match="LOADERBENCH_GPU_MIB is '2GB'"):
        list(missing)
    assert missing.epoch == 0


@pytest.mark.parametrize("case", ["erased", "mixed", "tensors", "jittered, mixed"])
def test_nothing_is_read_back_or_left_on_the_host(case, monkeypatch):
    """Tensors on the meta device have no values, and do not mix with the host's."""
    SimulatedGpu(monkeypatch.setattr, "meta")
    make, options, _ = CASES[case]
    for ours, theirs in zip(*pair(make(), **options), strict=True):
        assert [(t.is_meta, t.shape, t.dtype) for t in ours] == [(True, t.shape, t.dtype) for t in theirs]


def test_pinning_keeps_classes_and_takes_what_dataloaders_refuses(simulated):
    boxes = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(8, 9))
    batch = pinned((boxes, torch.arange(2).expand(3, 2), torch.eye(2).to_sparse(), "name"))
    assert type(batch) is tuple and (batch[0].format.name, batch[0].canvas_size) == ("XYWH", (8, 9))
    assert batch[0].is_pinned() and batch[1].is_pinned() and batch[1].tolist() == [[0, 1]] * 3
    assert batch[2].is_sparse and batch[3] == "name"


def test_what_the_loader_has_pinned_is_not_copied_again(simulated, monkeypatch):
    made = []
    images = TransferBuffers.images
    monkeypatch.setattr(TransferBuffers, "images", lambda *given: made.append(images(*given)) or made[-1])
    next(iter(pair(pictures(transform=JITTERED), num_workers=0)[0]))
    for tensor in (made[0][0], pinned(torch.ones(3))):
        assert pinned(tensor) is tensor


def test_a_users_pinned_buffer_may_be_filled_again_while_its_copy_waits(simulated):
    buffer = torch.ones(3).pin_memory()
    transfer = Transfer(buffer, simulated.device)
    buffer.zero_()
    assert transfer.receive().tolist() == [1, 1, 1]
