"""Order and randomness."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)
from torchvision import transforms as T

import loaderbench as lb
from loaderbench.randomness import derive, seed_globals
from loaderbench.sampling import order
from loaderbench.sampling.batch_indices import BatchIndices
from tests.loading.replay import photo_like
from tests.loading.sets import KINDS, PLAIN, Noisy, assert_same, labels, pictures

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def images(loader):
    return torch.cat([batch[0] for batch in loader])


@pytest.mark.parametrize("kind", KINDS)
def test_samples_do_not_depend_on_workers_or_batch_size(kind, any_threads):
    streams = [
        images(lb.TensorizedLoader(KINDS[kind](), size, shuffle=True, seed=3, num_workers=workers))
        for size, workers in [(16, 0), (16, 1), (16, 4), (1, 0), (7, 2), (40, None)]
    ]
    assert all(torch.equal(stream, streams[0]) for stream in streams)


def test_crops_differ_by_sample_and_by_epoch():
    same = np.repeat(photo_like(0, 1, 64, 64, 3), 8, axis=0)
    dataset = lb.ArrayDataset(same, np.zeros(8), transform=T.Compose([T.RandomCrop(16), T.ToTensor()]))
    loader = lb.TensorizedLoader(dataset, 8, seed=0)
    assert len(torch.cat([images(loader), images(loader)]).unique(dim=0)) == 16


def test_the_three_global_generators_give_different_numbers_to_each_sample():
    loader = lb.TensorizedLoader(Noisy(), 8, seed=0)
    assert len(torch.cat([images(loader), images(loader)]).unique()) == 2 * 40 * 3


@pytest.mark.parametrize(
    "positions", [range(3), range(1000, 1024), range(1020, 1030), range(2048, 2050), range(1, 99, 4)]
)
def test_a_positions_seed_does_not_depend_on_its_batch(positions):
    assert BatchIndices(5, positions, None).seeds(-2) == [derive(5, -2, position) for position in positions]


def test_pythons_generator_is_seeded_as_by_its_own_function():
    random.seed(2**63 + 5)
    expected = random.getstate()
    random.gauss()  # which keeps a second number for later
    seed_globals(2**63 + 5)
    assert random.getstate() == expected


def test_each_pass_is_a_new_epoch_and_set_epoch_returns_to_one():
    loader = lb.TensorizedLoader(pictures(), 8, shuffle=True, seed=0)
    first, second = list(loader), list(loader)
    assert labels(first) != labels(second)
    assert sorted(labels(first)) == sorted(labels(second)) == list(range(40))
    loader.set_epoch(1)
    assert_same(loader, second)


def test_neighbouring_seeds_do_not_share_epochs():
    a, b = (lb.TensorizedLoader(pictures(), 8, shuffle=True, seed=seed) for seed in (0, 1))
    a.set_epoch(1)
    assert labels(a) != labels(b)


@pytest.mark.fork
def test_no_shuffle_keeps_the_order_on_four_workers(eager_threads):
    ids = torch.arange(4096)
    assert labels(lb.TensorizedLoader(TensorDataset(ids, ids), 100, num_workers=4)) == ids.tolist()


def test_a_class_sorted_set_is_shuffled_globally():
    classes = torch.arange(100).repeat_interleave(500)
    loader = lb.TensorizedLoader(TensorDataset(classes), 16, shuffle=True, seed=0)
    assert np.mean([len(batch.unique()) for (batch,) in loader]) == pytest.approx(100 * (1 - 0.99**16), abs=0.06)


def test_class_weights_give_the_asked_frequencies():
    classes = torch.tensor([0] * 900 + [1] * 100)
    sampler = WeightedRandomSampler(torch.tensor([0.3 / 900, 0.7 / 100])[classes], 20_000)
    loader = lb.TensorizedLoader(TensorDataset(classes, classes), 256, sampler=sampler, seed=0)
    assert loader.explain().fused
    assert np.mean(labels(loader)) == pytest.approx(0.7, abs=0.012)


def test_no_seed_follows_manual_seed_and_draws_nothing_until_used():
    def run(seed):
        loader = lb.TensorizedLoader(pictures(), 8, shuffle=True)
        torch.manual_seed(seed)
        before = torch.get_rng_state()
        iter(loader)
        assert torch.equal(before, torch.get_rng_state())
        return list(loader), list(lb.TensorizedLoader(pictures(), 8, shuffle=True))

    (first, other), (again, _), (reseeded, _) = run(1), run(1), run(2)
    assert_same(first, again)
    assert labels(other) != labels(first) != labels(reseeded)


@pytest.mark.parametrize("kind", KINDS)
def test_the_callers_generators_are_left_alone(kind):
    def draws(work):
        torch.manual_seed(0), np.random.seed(0), random.seed(0)
        return [(torch.rand(()).item(), np.random.rand(), random.random()) for _ in work]

    assert draws(lb.TensorizedLoader(KINDS[kind](), 8, shuffle=True, seed=1)) == draws(range(5))


SAMPLING = {
    "shuffle": lambda g: {"batch_size": 6, "shuffle": True, "generator": g},
    "drop_last": lambda g: {"batch_size": 6, "drop_last": True},
    "replacement": lambda g: {"batch_size": 6, "sampler": RandomSampler(range(40), True, 50, generator=g)},
    "weighted": lambda g: {"batch_size": 6, "sampler": WeightedRandomSampler(range(40), 25, generator=g)},
    "subset": lambda g: {"batch_size": 6, "sampler": SubsetRandomSampler(np.arange(5, 20), generator=g)},
    "shard": lambda g: {"batch_size": 6, "sampler": DistributedSampler(range(40), 3, 1)},
    "list": lambda g: {"batch_size": 2, "sampler": [3, -1, 3, 0, 7]},
    "tensor": lambda g: {"batch_size": 2, "sampler": torch.tensor([3, 9, 1])},
    "batch_sampler": lambda g: {"batch_sampler": [[0, 5], [7], [1, 2, 3]]},
    "unbatched": lambda g: {"batch_size": None},
    "collate_fn": lambda g: {"batch_size": 6, "collate_fn": lambda samples: {"samples": samples}},
}


@pytest.mark.parametrize("name", SAMPLING)
def test_sampling_arguments_give_dataloaders_batches(name):
    dataset = pictures(transform=PLAIN)
    ours, stock = (
        make(dataset, **SAMPLING[name](torch.Generator().manual_seed(5))) for make in (lb.TensorizedLoader, DataLoader)
    )
    assert len(ours) == len(stock)
    for _ in range(3):
        assert_same(ours, stock, 1e-6)


def test_a_sampler_of_index_lists_without_batching():
    dataset = TensorDataset(torch.arange(10))
    options = {"batch_size": None, "sampler": BatchSampler(range(10), 4, False)}
    assert_same(lb.TensorizedLoader(dataset, **options), DataLoader(dataset, **options))


@pytest.mark.parametrize(
    "sampler",
    [
        SequentialSampler(range(9)),
        RandomSampler(range(9)),
        RandomSampler(range(9), replacement=True, num_samples=70),
        SubsetRandomSampler([7, 2, 5, 1, 0]),
        WeightedRandomSampler([1, 2, 3, 4], 20),
    ],
)
def test_without_batching_torchs_samplers_draw_as_from_the_global_generator(sampler):
    _, *steps = order.batches(sampler, False, [5, 6, 7], epoch=3, start=0)
    torch.manual_seed(derive(5, 3, -1))
    assert steps == [[index] for index in sampler]


def test_an_endless_sampler_is_read_as_needed():
    def endless():
        while True:
            yield from range(7)

    batches = iter(lb.TensorizedLoader(pictures(), 4, sampler=endless()))
    assert labels([next(batches), next(batches)]) == [0, 1, 2, 3, 4, 5, 6, 0]


def test_shards_get_their_own_augmentations():
    same = lb.ArrayDataset(np.repeat(photo_like(0, 1, 20, 20, 3), 40, 0), range(40), transform=pictures().transform)
    a, b = (lb.TensorizedLoader(same, 20, sampler=DistributedSampler(same, 2, rank), seed=0) for rank in (0, 1))
    assert not torch.equal(images(a), images(b))


def test_ranks_that_seed_numpy_alike_agree_on_a_numpy_samplers_order():
    class Shuffled:
        def __iter__(self):
            return iter(np.random.permutation(40))

    orders = []
    for rank in (0, 1):
        np.random.seed(0), torch.manual_seed(rank)
        orders.append(labels(lb.TensorizedLoader(pictures(), 8, sampler=Shuffled())))
    assert orders[0] == orders[1] != sorted(orders[0])
