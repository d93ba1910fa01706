"""Run as a script: each scene on 1, 2 and 4 gloo processes, which save what they saw."""

import copy
import multiprocessing
import os
import sys
import warnings
from datetime import timedelta
from itertools import islice
from pathlib import Path

import ignite.distributed as idist
import numpy as np
import psutil
import torch
import torch.distributed as dist
from ignite.engine import Engine
from ignite.metrics import Accuracy
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler, random_split

import loaderbench as lb
from loaderbench.data import npz
from loaderbench.sampling.distributed import rendezvous
from tests.loading.sets import Noisy, labels, pictures

SCENES = []
GLOBAL = 8
EARLY = []


def scene(*counts):
    return lambda function: SCENES.append((function, counts))


def numbers(count):
    return TensorDataset(torch.arange(count), torch.arange(count))


def outcome(work):
    """The messages of its warnings and of its error."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            work()
        except Exception as error:
            return " ".join([*(str(one.message) for one in caught), f"{type(error).__name__}: {error}"])
    return " ".join(str(one.message) for one in caught)


@scene(1, 2, 4)
def streams(rank, ranks, out):
    loaders = [
        lb.TensorizedLoader(pictures(), GLOBAL // ranks, shuffle=True, distributed=True),
        lb.TensorizedLoader(Noisy(), GLOBAL // ranks, shuffle=True, distributed=True, num_workers=ranks % 4 // 2),
        lb.TensorizedLoader(
            pictures(), GLOBAL // ranks, shuffle=True, generator=torch.Generator().manual_seed(rank), distributed=True
        ),
    ]
    return [[*loader, *loader] for loader in loaders]


@scene(1, 2, 4)
def resumed(rank, ranks, out):
    """Each count of ranks takes two steps from where the one before it stopped."""
    loader = lb.TensorizedLoader(pictures(48), GLOBAL // ranks, shuffle=True, seed=5 * ranks + rank, distributed=True)
    if ranks > 1:
        loader.load_state_dict(torch.load(out / f"state-{ranks // 2}.pt"))
    batches = list(islice(loader, 2))
    if rank == 0:
        torch.save(loader.state_dict(), out / f"state-{ranks}.pt")
    return batches


@scene(1, 2)
def training(rank, ranks, out):
    loader = lb.TensorizedLoader(pictures(43), GLOBAL // ranks, shuffle=True, drop_last=True, distributed=True)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 3), torch.nn.Tanh(), torch.nn.Flatten(), torch.nn.Linear(1296, 43)
    )
    start = model[0].weight.detach().clone()
    replica, optimizer = (
        torch.nn.parallel.DistributedDataParallel(model),
        torch.optim.SGD(model.parameters(), 0.02, 0.9),
    )
    if rank == 1:
        next(iter(loader))
    for _ in range(3):
        for images, targets in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(replica(images), targets).backward()
            optimizer.step()
    return model.state_dict(), start


@scene(2)
def weighted(rank, ranks, out):
    sampler = WeightedRandomSampler([0.3 / 36] * 36 + [0.7 / 4] * 4, 10_000)
    loader = lb.TensorizedLoader(pictures(), 500, sampler=sampler, distributed=True)
    return labels(loader), loader.explain().fused


@scene(2, 4)
def accuracy(rank, ranks, out):
    """Only the first sample is right. On 4 ranks there are 3, so one rank has none."""
    count = 5 if ranks == 2 else 3
    scores = torch.tensor([[1.0, 0.0]] + [[0.0, 1.0]] * (count - 1))
    loader = lb.TensorizedLoader(TensorDataset(scores, torch.zeros(count, dtype=torch.int64)), 2, distributed=True)
    evaluator, results = Engine(lambda _, batch: batch), []
    Accuracy().attach(evaluator, "accuracy")
    for _ in range(2):
        evaluator.state.epoch_length = None
        results.append(evaluator.run(batch for batch in loader).metrics["accuracy"])
    return results, len(loader)


@scene(2)
def nine_samples(rank, ranks, out):
    replica, batches = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1)), []
    for batch in lb.TensorizedLoader(numbers(9), 4, shuffle=True, distributed=True):
        replica(batch[0].float()[:, None]).sum().backward()
        batches.append(batch)
    return batches


@scene(4)
def ids(rank, ranks, out):
    plain = torch.arange(10, dtype=torch.int32)
    typed = {"user": plain[:7], "item": plain[7:].long()}
    shuffled = lb.TensorizedIds(torch.arange(40), 2, shuffle=True, distributed=True)
    workers = DataLoader(shuffled, None, num_workers=2, persistent_workers=True, multiprocessing_context="fork")
    evaluation = [list(lb.TensorizedIds(one, 2, distributed=True)) for one in (plain, typed)]
    return *evaluation, [list(shuffled), list(workers), list(workers)]


@scene(2)
def ignites_samplers(rank, ranks, out):
    seen = []
    for options in ({}, {"sampler": torch.utils.data.SequentialSampler(range(24))}):
        stock = idist.auto_dataloader(numbers(24), batch_size=8, **options)
        ours = lb.TensorizedLoader(stock.dataset, stock.batch_size, sampler=stock.sampler, distributed=True)
        seen.append((labels(ours), labels(stock)))
    ids = idist.auto_dataloader(lb.TensorizedIds(torch.arange(24), 4, distributed=True))
    return seen, torch.cat([batch.flatten() for batch in ids]).tolist()


@scene(2)
def disagreements(rank, ranks, out):
    class OwnGenerator:
        def __iter__(self):
            return iter(np.random.default_rng(rank).permutation(40))

    def build(dataset, size=4, **options):
        return lambda: list(lb.TensorizedLoader(dataset, size, distributed=True, **options))

    def alone():
        loader = lb.TensorizedLoader(numbers(40), 4, shuffle=True, distributed=True)
        if rank == 0:
            list(islice(loader, 2))
        for _ in range(2):
            list(loader)
            dist.barrier()

    works = {
        "length": build(numbers(40 + rank)),
        "batch_size": build(numbers(40), 4 + rank),
        "split": build(random_split(numbers(40), [30, 10])[0]),
        "content": build(pictures(seed=rank)),
        "order": build(numbers(40), sampler=OwnGenerator()),
        "ids": lambda: lb.TensorizedIds(torch.arange(10 + rank), distributed=True),
        "alone": alone,
    }
    return {name: outcome(work) for name, work in works.items()}


@scene(2)
def out_of_turn(rank, ranks, out):
    """Rank 0 does something alone, and then both take steps together."""

    def shuffled(count=24):
        return lb.TensorizedLoader(numbers(count), 4, shuffle=True, distributed=True)

    def steps(batches, count=2):
        """A rank that is told still takes its steps, so that the next scene finds the ranks together."""
        said = []
        for _ in range(count):
            said.append(outcome(lambda: next(batches, None)))
            dist.all_reduce(torch.ones(1))
        return " ".join(said).strip()

    def after(alone, loader, together=lambda loader: None):
        if rank == 0:
            alone(loader)
        together(loader)
        return steps(iter(loader))

    def evaluated_twice():
        loader = lb.TensorizedLoader(numbers(24), 4, distributed=True)
        for _ in range(2):
            list(loader if rank == 0 else ())
            dist.barrier()

    saved = shuffled()
    list(saved)
    state, twin = saved.state_dict(), copy.deepcopy(saved)
    twin.set_epoch(7)
    return (
        {
            "pass": after(list, shuffled()),
            "checkpoint": after(lambda loader: loader.load_state_dict(state), shuffled()),
            "ids": after(list, lb.TensorizedIds(torch.arange(24), 4, shuffle=True, distributed=True)),
        },
        {
            "set_epoch": after(list, shuffled(), lambda loader: loader.set_epoch(0)),
            "replay": after(lambda loader: list(loader.replay()), shuffled()),
            "peek": after(lambda loader: next(iter(loader)), shuffled()),
            "only batch": after(lambda loader: next(iter(loader)), shuffled(8)),
            "fixed order": after(list, lb.TensorizedLoader(numbers(24), 4, distributed=True)),
            "copies": steps(zip(saved, twin, strict=True)),
        },
        outcome(evaluated_twice),
    )


@scene(1, 2)
def peeks_as_steps(rank, ranks, out):
    """With a collective after each step, and with none."""
    seen = []
    for between in (dist.barrier, lambda: None):
        loader = lb.TensorizedLoader(numbers(1000), GLOBAL // ranks, shuffle=True, seed=0, distributed=True)
        seen.append([(next(iter(loader)), between())[0] for _ in range(20)])
    return seen


@scene(2)
def peek_through_workers(rank, ranks, out):
    seen = []
    for size, persistent in [(25, False), (100, True)]:
        ids = lb.TensorizedIds(torch.arange(1000), size, shuffle=True, distributed=True)
        loader = DataLoader(ids, None, num_workers=2, persistent_workers=persistent, multiprocessing_context="fork")
        if rank == 0:
            next(iter(loader))
        for _ in range(2):
            seen.append([one for batch in loader for one in (dist.barrier(), batch.tolist())[1]])
    return seen


@scene(2)
def one_after_the_other(rank, ranks, out):
    """Rank 0 builds its loader while rank 1 waits at a barrier. Later the dataset grows on both."""
    patience, rendezvous._PATIENCE = rendezvous._PATIENCE, 0.05
    if rank:
        dist.barrier()
    dataset = Noisy(16)
    loader = lb.TensorizedLoader(dataset, 4, shuffle=True, distributed=True)
    if not rank:
        dist.barrier()
    rendezvous._PATIENCE = patience
    first, dataset.count = labels(loader), 24
    return first, labels(loader)


@scene(2)
def built_before_the_group(rank, ranks, out):
    loader, ids = EARLY
    return labels(loader), torch.cat(list(ids)).tolist()


@scene(1, 4)
def memory(rank, ranks, out):
    def noted(images):
        (out / f"unpacked-{ranks}-{rank}").touch()
        return as_pixels(images)

    as_pixels, npz._as_pixels = npz._as_pixels, noted
    before = psutil.Process().memory_full_info()
    dataset = lb.open_dataset(out / "large.npz")
    total = int(dataset.data.sum(dtype=np.uint64))
    dist.barrier()
    after = psutil.Process().memory_full_info()
    mapped = sum(part.pss for part in psutil.Process().memory_maps() if part.path.endswith(".npy"))
    dist.barrier()
    threads = lb.TensorizedLoader(pictures(), distributed=True).explain().workers
    return {"private": after.uss - before.uss, "mapped": mapped, "sum": total, "threads": threads}


@scene(2)
def absent_rank(rank, ranks, out):
    """The last scene: it leaves the ranks' loaders out of turn."""
    if rank:
        return None
    store = dist.distributed_c10d._get_default_store()
    store.set_timeout(timedelta(seconds=0.1))
    seen = outcome(lambda: list(lb.TensorizedLoader(numbers(8), distributed=True)))
    store.set_timeout(timedelta(seconds=60))
    return seen


def run_rank(rank, ranks, out):
    os.environ["LOCAL_RANK"] = str(rank)
    rendezvous._PEEK_PATIENCE = 1.0
    torch.manual_seed(rank)
    EARLY.append(lb.TensorizedLoader(numbers(16), 4, shuffle=True, distributed=True))
    EARLY.append(lb.TensorizedIds(torch.arange(16), 4, shuffle=True, distributed=True))
    store = f"file://{out}/store-{ranks}"
    dist.init_process_group("gloo", store, timedelta(seconds=60), ranks, rank)
    seen = {}
    for function, counts in SCENES:
        if ranks in counts:
            torch.manual_seed(rank), np.random.seed(rank)
            seen[function.__name__] = function(rank, ranks, out)
    torch.save(seen, out / f"{ranks}-{rank}.pt")
    dist.barrier()


def main(out):
    np.savez(out / "large.npz", x_train=np.ones((4096, 64, 64, 3), np.uint8), y_train=np.arange(4096) % 2)
    list(lb.TensorizedLoader(pictures(), 8, num_workers=0))  # forks inherit the imports and the kernels
    torch.optim.SGD([torch.zeros(1, requires_grad=True)])
    for ranks in (1, 2, 4):
        context = multiprocessing.get_context("fork")
        processes = [context.Process(target=run_rank, args=(rank, ranks, out)) for rank in range(ranks)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        if any(process.exitcode for process in processes):
            sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
