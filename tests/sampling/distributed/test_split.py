"""What each rank gets, against what one process gets."""

import warnings
from itertools import islice, product, zip_longest

import numpy as np
import pytest
import torch
from torch.utils.data import DistributedSampler, IterableDataset, TensorDataset, WeightedRandomSampler
from torchvision.transforms import v2

import loaderbench as lb
from tests.loading.sets import KINDS, Noisy, assert_same, labels, pictures
from tests.sampling.test_epochs import Shuffled, saved


def numbers(count):
    return TensorDataset(torch.arange(count), torch.arange(count))


def shared(dataset, *arguments, seed=0, **options):
    return lambda: lb.TensorizedLoader(dataset, *arguments, seed=seed, distributed=True, **options)


def steps(loaders):
    """The global batches."""
    return [joined(filter(None, step)) for step in zip_longest(*loaders)]


def joined(batches):
    return [torch.cat(field) for field in zip(*batches, strict=True)]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("lazy", [False, True])
def test_every_small_split_has_equal_steps_and_every_sample_where_that_is_possible(on_ranks, shuffle, lazy):
    class Lazy(torch.utils.data.RandomSampler):
        pass

    for count, ranks, size in product(range(1, 20), (2, 3, 4), (1, 2, 3)):
        order = {"sampler": (Lazy if shuffle else list)(range(count))} if lazy else {"shuffle": shuffle}
        loaders = on_ranks(ranks, shared(numbers(count), size, **order))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            passes = [list(loader) for loader in loaders]
        whole = labels(lb.TensorizedLoader(numbers(count), 5, seed=0, **order))
        possible = any(ranks * taken <= count <= ranks * taken * size for taken in range(1, count + 1))
        dropped = count % ranks if shuffle and not possible else 0
        assert labels(steps(passes)) == whole[: count - dropped]
        assert [len(loader) for loader in loaders] == [len(batches) for batches in passes]
        assert [len(loader.sampler) for loader in loaders] == [len(labels(batches)) for batches in passes]
        assert all(1 <= len(batch[0]) <= size for batches in passes for batch in batches)
        assert len({len(batches) for batches in passes}) == (1 if possible or shuffle else 2)
        assert {loader.dropped for loader in loaders} == {dropped}
        assert sum(f"drops its last {dropped} " in str(one.message) for one in caught) == ranks * bool(dropped)


def test_the_last_two_steps_are_evened_out(on_ranks):
    sizes = [[len(batch[0]) for batch in loader] for loader in on_ranks(2, shared(numbers(17), 4))]
    assert sizes == [[4, 3, 2], [4, 2, 2]]


OPTIONS = {
    "shuffle": lambda: {"shuffle": True},
    "drop_last": lambda: {"shuffle": True, "drop_last": True},
    "generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(4)},
    "weighted": lambda: {"sampler": WeightedRandomSampler(range(40), 40)},
    "mixup": lambda: {"shuffle": True, "batch_transform": v2.MixUp(num_classes=40)},
    "cutmix": lambda: {"shuffle": True, "batch_transform": v2.CutMix(num_classes=40), "dtype": torch.float16},
}


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize(
    ("kind", "options"), [*(("fused", name) for name in OPTIONS), ("mixed", "mixup"), ("general", "shuffle")]
)
def test_global_batches_are_one_processes_batches(on_ranks, kind, options, ranks):
    alone = lb.TensorizedLoader(KINDS[kind](), 12, seed=0, **OPTIONS[options]())
    loaders = on_ranks(ranks, lambda: shared(KINDS[kind](), 12 // ranks, **OPTIONS[options]())())
    assert loaders[0].explain().fused == (kind == "fused")
    for epoch in range(2):
        expected = list(alone)
        assert_same(steps(loader.replay() for loader in loaders), expected)
        assert_same(steps(loaders), expected)
        assert_same([joined(loader.batch(1, epoch) for loader in loaders)], expected[1:2])


def test_torchvisions_own_mixup_is_the_same_on_worker_processes(on_ranks):
    options = {"shuffle": True, "batch_transform": v2.MixUp(num_classes=40), "num_workers": 1}
    dataset = pictures(transform=v2.Compose([v2.ToImage(), v2.ToDtype(torch.float64, scale=True), v2.ToPureTensor()]))
    assert_same(steps(on_ranks(2, shared(dataset, 10, **options))), lb.TensorizedLoader(dataset, 20, seed=0, **options))


@pytest.mark.parametrize(("kind", "width"), [(lb.PairSampler, 2), (lb.TripletSampler, 3)])
def test_ranks_take_anchors_with_their_partners(on_ranks, kind, width):
    classes = np.arange(40) % 5
    alone = lb.TensorizedLoader(pictures(), batch_sampler=kind(classes, 12), seed=0)
    loaders = on_ranks(4, shared(pictures(), batch_sampler=kind(classes, 3)))
    assert [(len(loader), len(loader.sampler)) for loader in loaders] == [(4, 10 * width)] * 4
    for whole, *parts in zip(alone, *loaders, strict=True):
        for field, pieces in zip(whole, zip(*parts, strict=True), strict=True):
            assert torch.equal(field, torch.cat([piece.unflatten(0, (width, -1)) for piece in pieces], 1).flatten(0, 1))
    few = on_ranks(
        4, shared(pictures(), batch_sampler=kind(classes, 3, sampler=torch.utils.data.RandomSampler(range(14))))
    )
    with pytest.warns(UserWarning, match=f"last {2 * width} samples"):
        assert [(len(loader), len(list(loader))) for loader in few] == [(1, 1)] * 4


@pytest.mark.parametrize("ranks", [2, 3, 4, 7])
def test_a_batch_samplers_last_batches_are_halved_until_they_go_round(on_ranks, ranks):
    class Sized(Shuffled):
        def __len__(self):
            return 5

    loaders = on_ranks(ranks, shared(pictures(), batch_sampler=Sized()))
    passes = [list(loader) for loader in loaders]
    assert {len(batches) for batches in passes} == {len(loader) for loader in loaders} == {-(-5 // ranks)}
    assert_same([joined(steps(passes))], [joined(lb.TensorizedLoader(pictures(), batch_sampler=Sized(), seed=0))])


def test_batches_that_cannot_be_halved(on_ranks):
    loaders = on_ranks(2, shared(numbers(3), batch_sampler=[[2], [0], [1]]))
    assert [(len(loader), labels(loader)) for loader in loaders] == [(2, [2, 1]), (1, [0])]
    loaders = on_ranks(2, shared(numbers(3), None))
    assert [(len(loader), [int(label) for _, label in loader]) for loader in loaders] == [(2, [0, 2]), (1, [1])]


def test_an_endless_sampler_is_split_as_it_is_read(on_ranks):
    class Endless:
        def __iter__(self):
            while True:
                yield from range(7)

    loaders = on_ranks(2, shared(numbers(7), 2, sampler=Endless()))
    assert [labels(islice(loader, 2)) for loader in loaders] == [[0, 1, 4, 5], [2, 3, 6, 0]]


@pytest.mark.parametrize("taken", range(7))
@pytest.mark.parametrize(("before", "after", "size"), [(1, 4, 12), (4, 2, 12), (2, 1, 12), (4, 4, 12), (2, 3, 9)])
def test_a_state_resumes_on_another_count_of_ranks(on_ranks, before, after, size, taken):
    dataset = pictures(37)  # on several ranks the last two steps are evened out
    first = on_ranks(before, shared(dataset, 12 // before, shuffle=True))
    seen = steps(islice(loader, taken) for loader in first) + steps(
        islice(loader, max(taken - 4, 0)) for loader in first
    )
    states = [saved(loader) for loader in first]
    assert all(state == states[0] for state in states)
    second = on_ranks(after, shared(dataset, size // after, shuffle=True, seed=1))
    for loader in second:
        loader.load_state_dict(states[0])
    left = -len(labels(seen)) % 37
    assert second[0].epoch == (taken >= 4 or 0 < left < after)
    with warnings.catch_warnings(action="ignore"):
        seen += steps(second)
    alone = lb.TensorizedLoader(dataset, 37, shuffle=True, seed=0)
    expected = [*alone, *alone]
    if 0 < left < after:  # one process left too few for a step
        expected[0] = [field[:-left] for field in expected[0]]
    assert_same([joined(seen)], [joined(expected[: 1 if taken < 4 and not 0 < left < after else 2])])


def test_a_peek_at_one_batch_is_no_epoch(on_ranks):
    def make():
        return shared(numbers(40), 4, shuffle=True, generator=torch.Generator().manual_seed(0))()

    loaders = on_ranks(2, make)
    next(iter(loaders[0]))
    assert [loader.epoch for loader in loaders] == [0, 0]
    replayed = labels(steps(loader.replay() for loader in loaders))
    assert replayed == labels(steps(loaders)) and sorted(replayed) == list(range(40))
    with pytest.warns(UserWarning, match="Only rank 0 has read"):
        assert len({tuple(labels([next(iter(loaders[0]))])) for _ in range(12)}) == 1


@pytest.mark.parametrize("taken", [0, 2])
def test_set_epoch_after_one_ranks_peek_keeps_the_ranks_together(on_ranks, taken):
    def make():
        return shared(numbers(40), 4, shuffle=True, generator=torch.Generator().manual_seed(0))()

    stopped, loaders = on_ranks(2, make), on_ranks(2, make)
    before = labels(steps(islice(loader, taken) for loader in stopped))
    for loader in loaders:
        loader.load_state_dict(stopped[0].state_dict())
    next(iter(loaders[0]))
    for loader in loaders:
        loader.set_epoch(0)
    assert sorted(before + labels(steps(loaders))) == list(range(40))


def test_ranks_with_cores_of_their_own_keep_them(on_ranks, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    monkeypatch.setattr("loaderbench.system.machine.cores", lambda: 4)
    (loader,) = on_ranks(1, shared(pictures(), 4))
    assert loader.explain().workers == "up to 1 threads"
    loader._epochs.rendezvous.neighbours = 1
    assert loader.explain().workers == "up to 4 threads"


def test_the_sampler_attribute_is_this_ranks_part(on_ranks):
    for loader in on_ranks(2, shared(pictures(), 4, shuffle=True, batch_transform=v2.MixUp(num_classes=40))):
        loader.sampler.set_epoch(3)
        assert isinstance(loader.sampler, DistributedSampler) and loader.epoch == 3
        indices = list(loader.sampler)
        loader.batch_transform = None
        assert indices == labels(loader)


def test_a_sharding_sampler_is_not_sharded_again(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    sampler = DistributedSampler(range(40), 2, 1)
    assert labels(lb.TensorizedLoader(numbers(40), 4, sampler=sampler, distributed=True)) == list(sampler)


def test_a_launched_rank_without_a_process_group_is_told(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    loader = lb.TensorizedLoader(numbers(40), 4, distributed=True)
    assert len(loader) == 5
    with pytest.raises(RuntimeError, match="init_process_group"):
        list(loader)


def test_an_iterable_data_set_is_refused():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(())

    with pytest.raises(ValueError, match="cannot split an IterableDataset"):
        lb.TensorizedLoader(Stream(), distributed=True)


def test_a_rank_whose_whole_batch_is_unreadable_keeps_step_in_training(on_ranks):
    class Holes(Noisy):
        def __getitem__(self, index):
            if index in (2, 3):
                raise OSError("unreadable")
            return super().__getitem__(index)

    class InOrder:
        def __iter__(self):
            return iter(range(8))

    training = on_ranks(2, shared(Holes(8), 2, sampler=InOrder(), skip_bad=True))
    assert [labels(loader) for loader in training] == [[0, 1, 4, 5], [0, 1, 6, 7]]
    assert list(training[1].skipped) == [2, 3]
    assert [labels(loader) for loader in on_ranks(2, shared(Holes(8), 2, skip_bad=True))] == [[0, 1, 4, 5], [6, 7]]
