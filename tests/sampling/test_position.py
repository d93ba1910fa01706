"""Which iterator owns the position: one rule for the image, id and graph loaders."""

import copy
import pickle
import threading
from functools import cache
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    RandomSampler,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

import loaderbench as lb
from loaderbench.randomness import derive
from tests.graphs.made_up import random_graph
from tests.loading.sets import Noisy, assert_same, labels, pictures
from tests.sampling.simulated_ranks import SimulatedRanks
from tests.sampling.test_epochs import saved

BATCHES = 5
IDS = torch.arange(40)
GRAPH = random_graph()
PICTURES = pictures()
KINDS = {
    "images": lambda size, **options: lb.TensorizedLoader(PICTURES, size, shuffle=True, seed=0, **options),
    "ids": lambda size, **options: lb.TensorizedIds(IDS, size, shuffle=True, seed=0, **options),
    "graph": lambda size, **options: lb.NeighborLoader(
        GRAPH, [2], IDS, batch_size=size, shuffle=True, seed=0, num_workers=0, **options
    ),
}


def rows(batch):
    """What tells each of a batch's samples, and its augmentation, from any other."""
    if isinstance(batch, torch.Tensor):
        return batch.tolist()
    if isinstance(batch, list | tuple):
        return [(int(label), hash(image.numpy().tobytes())) for image, label in zip(*batch, strict=True)]
    return batch.n_id[: batch.batch_size].tolist()


@cache
def epoch_of(kind, epoch):
    """From one process that does nothing but loop."""
    loader = KINDS[kind](8)
    return [[rows(batch) for batch in loader] for _ in range(epoch + 1)][-1]


class Script(RuleBasedStateMachine):
    """The model is the epoch and batch at which the next loop starts, and those at which a checkpoint would."""

    def __init__(self, kind, world):
        super().__init__()
        self.kind = kind
        self.world = world
        self.checkpoints = []

    @initialize(ranks=st.sampled_from([0, 1, 2]))
    def build(self, ranks):
        """0 ranks stands for a loader without `distributed`."""
        self.ranks = ranks
        if ranks:
            self.loaders = self.world.build(ranks, lambda: KINDS[self.kind](8 // ranks, distributed=True))
        else:
            self.loaders = [KINDS[self.kind](8)]
        self.next = self.resumes_at = (0, 0)
        self.free_peeks = 0

    def step(self, iterators):
        batch = [row for iterator in iterators for row in rows(next(iterator))]
        self.world.collectives += 1
        return batch

    @rule()
    def peek(self):
        epoch, number = self.next
        assert self.step([iter(loader) for loader in self.loaders]) == epoch_of(self.kind, epoch)[number]
        if self.free_peeks:
            self.free_peeks -= 1
        else:
            self.next = (epoch + 1, 0)
        self.resumes_at = None

    @precondition(lambda self: self.ranks > 1 and not self.free_peeks)
    @rule(rank=st.integers(0, 1), then_collective=st.booleans())
    def peek_alone(self, rank, then_collective):
        next(iter(self.loaders[rank]))
        self.world.collectives += then_collective
        self.resumes_at = self.resumes_at and self.next
        self.loop([], None)

    @rule(
        events=st.lists(
            st.tuples(st.integers(0, 4), st.sampled_from(["peek", "pass", "save"])), max_size=4, unique=True
        ),
        stop=st.none() | st.integers(2, BATCHES),
    )
    def loop(self, events, stop):
        epoch, start = self.next
        if stop is not None and stop < start + 2:
            stop = None
        iterators = [iter(loader) for loader in self.loaders]
        for number in range(start, stop or BATCHES):
            assert self.step(iterators) == epoch_of(self.kind, epoch)[number]
            for event in [event for at, event in events if at == number and number + 1 != stop]:
                if event == "peek":
                    next(iter(self.loaders[0]))
                elif event == "pass" and number > start:
                    list(self.loaders[0])
                elif event == "save" and number > start:
                    self.checkpoints.append((saved(self.loaders[0]), self.ranks, (epoch, number + 1)))
        if stop is None:
            assert [next(iterator, None) for iterator in iterators] == [None] * len(iterators)
        self.next = (epoch + 1, 0)
        self.resumes_at = (epoch, stop) if stop else self.next
        self.free_peeks = 0

    @precondition(lambda self: self.resumes_at)
    @rule()
    def save(self):
        self.checkpoints.append((saved(self.loaders[0]), self.ranks, self.resumes_at))

    @precondition(lambda self: self.checkpoints)
    @rule(data=st.data(), rebuilt_on=st.sampled_from([None, 0, 1, 2]))
    def load(self, data, rebuilt_on):
        state, ranks, (epoch, number) = data.draw(st.sampled_from(self.checkpoints))
        if self.kind == "graph":  # whose epochs resume only on as many ranks
            self.build(ranks)
        elif rebuilt_on is not None:
            self.build(rebuilt_on)
        for loader in self.loaders:
            loader.load_state_dict(state)
        self.next = self.resumes_at = (epoch + 1, 0) if number == BATCHES else (epoch, number)
        self.ends = epoch if number == BATCHES else None
        self.free_peeks = 3

    @rule(epoch=st.integers(0, 6))
    def set_epoch(self, epoch):
        if epoch in (getattr(self, "ends", None), self.next[0] - 1):
            epoch = self.next[0]  # the epoch just finished may have nothing left
        for loader in self.loaders:
            loader.set_epoch(epoch)
        self.next = self.resumes_at = self.next if epoch == self.next[0] else (epoch, 0)
        self.free_peeks = 3

    @rule()
    def iter_alone(self):
        iter(self.loaders[0])

    @invariant()
    def tells_its_epoch(self):
        assert [loader.epoch for loader in self.loaders] == [self.next[0]] * len(self.loaders)


@pytest.mark.parametrize("kind", KINDS)
def test_any_script_follows_the_model(kind, monkeypatch):
    world = SimulatedRanks(monkeypatch)
    options = settings(max_examples=40, stateful_step_count=14, deadline=None, derandomize=True, database=None)
    run(lambda: Script(kind, world), settings=options)


def read(batches):
    return list(map(rows, batches))


@pytest.mark.parametrize("kind", KINDS)
def test_an_iterator_left_in_a_variable_does_not_hold_the_position(kind):
    loader = KINDS[kind](8)
    left = iter(loader)
    next(left)
    for epoch in (1, 2, 3):
        for number, batch in enumerate(loader):
            assert rows(batch) == epoch_of(kind, epoch)[number]
            assert (loader.state_dict()["epoch"], loader.state_dict()["batches"]) == (epoch, number + 1)
        assert (loader.state_dict()["epoch"], loader.state_dict()["batches"]) == (epoch + 1, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_inner_and_zipped_iterators_never_repeat_each_other(kind):
    loader = KINDS[kind](8)
    peeks = [tuple(rows(next(iter(loader)))) for _ in range(3) for _ in loader]
    assert len(set(peeks)) == 15
    loader = KINDS[kind](8)
    loader.set_epoch(0)
    pairs = [tuple(rows(batch)) for _ in range(3) for pair in zip(loader, loader, strict=True) for batch in pair]
    assert len(set(pairs)) == 30


@pytest.mark.parametrize("kind", KINDS)
def test_a_script_whose_every_step_is_a_peek_resumes(kind):
    first, resumed = KINDS[kind](8), KINDS[kind](8)
    for _ in range(3):
        next(iter(first))
    resumed.load_state_dict(saved(first))
    assert read(next(iter(resumed)) for _ in range(5)) == read(next(iter(first)) for _ in range(5))


def with_generator():
    return lb.TensorizedLoader(PICTURES, 8, shuffle=True, generator=torch.Generator().manual_seed(0))


def test_with_a_generator_a_resumed_run_has_what_an_inner_iterator_drew():
    first, resumed = with_generator(), with_generator()
    batches = iter(first)
    list(islice(batches, 2))
    list(first)
    next(batches)
    resumed.load_state_dict(saved(first))
    next(iter(resumed))
    assert_same([*resumed, *resumed], [*batches, *first])


def test_with_a_generator_one_ranks_inner_peek_keeps_the_ranks_together(monkeypatch):
    def make():
        generator = torch.Generator().manual_seed(0)
        return lb.TensorizedLoader(PICTURES, 4, shuffle=True, generator=generator, seed=0, distributed=True)

    loaders = SimulatedRanks(monkeypatch).build(2, make)
    for _ in range(2):
        seen = []
        for pair in zip(*loaders, strict=True):
            seen += labels(pair)
            next(iter(loaders[0]))
        assert sorted(seen) == list(range(40))


def test_a_sampler_may_be_told_the_next_epoch_after_a_checkpoint_on_the_last_batch():
    first, resumed = (lb.TensorizedLoader(PICTURES, 4, sampler=DistributedSampler(IDS, 2, 0), seed=0) for _ in range(2))
    list(islice(first, 5))
    resumed.load_state_dict(saved(first))
    for loader in (first, resumed):
        loader.sampler.set_epoch(1)
    assert_same(resumed, first)


def test_set_epoch_passes_over_batches_without_loading_them():
    seen = []
    loader = lb.TensorizedLoader(pictures(target_transform=lambda y: seen.append(y) or y), 8, shuffle=True, seed=0)
    loader.set_epoch(2, batches=3)
    resumed = KINDS["images"](8)
    resumed.load_state_dict(saved(loader))
    assert read(loader) == read(resumed) == epoch_of("images", 2)[3:]
    assert len(seen) == 16


def test_a_copy_made_inside_a_loop_goes_its_own_way():
    loader = KINDS["images"](8)
    batches = iter(loader)
    list(islice(batches, 2))
    for twin in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        assert read(twin) == epoch_of("images", 1)
    assert read(batches) == epoch_of("images", 0)[2:]


def test_many_epochs_with_a_generator_keep_no_more_memory():
    loader = lb.TensorizedLoader(TensorDataset(IDS), 40, shuffle=True, generator=torch.Generator().manual_seed(0))
    sizes = []
    for _ in range(2):
        epochs = [list(loader) for _ in range(50)]
        sizes.append(len(pickle.dumps(loader)))
    assert sizes[1] - sizes[0] < 1000
    assert_same(loader.replay(80), epochs[30])
    with pytest.raises(ValueError, match="one of the last 32"):
        loader.replay(3)


SAMPLERS = {
    "replacement": lambda: RandomSampler(IDS, True),
    "subset": lambda: SubsetRandomSampler(range(30)),
    "weighted": lambda: WeightedRandomSampler(range(40), 40),
    "triplets": lambda: lb.TripletSampler(IDS % 4, 8),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_draws_as_from_the_global_generator_on_any_thread_and_never_touches_it(name):
    class Watched(Noisy):
        def __getitem__(self, index):
            return index, index

    sampler = SAMPLERS[name]()
    torch.manual_seed(derive(derive(0, 0), 0, -1))
    expected = np.hstack(list(sampler)).tolist()
    options = {"batch_sampler": sampler} if name == "triplets" else {"sampler": sampler, "batch_size": 8}
    loader = lb.TensorizedLoader(Watched(), seed=0, **options)
    seen = []
    thread = threading.Thread(target=lambda: seen.extend(labels(loader)))
    torch.manual_seed(1)
    thread.start()
    drawn = []
    while thread.is_alive():
        drawn.append(torch.rand(()))
    torch.manual_seed(1)
    assert drawn == [torch.rand(()) for _ in drawn]
    assert seen == expected


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.fork
def test_a_peek_through_workers_leaves_a_loaded_position(persistent):
    first, ids = KINDS["ids"](2), KINDS["ids"](2)
    batches = iter(first)
    list(islice(batches, 3))
    ids.load_state_dict(saved(first))
    loader = DataLoader(ids, None, num_workers=2, persistent_workers=persistent, multiprocessing_context="fork")
    next(iter(loader))
    assert_same([*loader, *loader], [*batches, *first])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.fork
def test_a_peek_through_workers_inside_their_epoch_leaves_it_the_position():
    ids, resumed = KINDS["ids"](2), KINDS["ids"](2)
    loader = DataLoader(ids, None, num_workers=2, multiprocessing_context="fork")
    batches = iter(loader)
    list(islice(batches, 3))
    next(iter(loader))
    resumed.load_state_dict(ids.state_dict(batches=3))
    assert_same([*resumed, *resumed], [*batches, *loader])
