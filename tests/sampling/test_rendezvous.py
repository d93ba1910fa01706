"""Ranks that are started again on the store of an earlier start, as by torchrun."""

import json
import multiprocessing
import os
import signal
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.testing._internal.distributed import fake_pg  # noqa: F401  # a back end that keeps nothing in the store

import loaderbench as lb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the ranks are forked")


def start(rank, attempt, built_by_rank_1, late, folder):
    """In the first attempt, rank 1 dies after building some loaders, and rank 0 as it waits at the next."""
    os.environ.update(GLOO_SOCKET_IFNAME="lo", TORCHELASTIC_RESTART_COUNT=str(attempt * (rank == 1)))  # as on two nodes
    store = dist.FileStore(str(folder / "store"), -1)
    store.set_timeout(timedelta(seconds=30))
    dist.init_process_group("fake", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=30))
    torch.manual_seed(10 * attempt + rank)
    time.sleep(0.2 * (attempt and rank == late))
    seen = []
    for number, count in enumerate([40, 24]):
        if not attempt and number == built_by_rank_1:
            if rank == 1:
                os._exit(0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
        seen.append(torch.cat(list(lb.TensorizedIds(torch.arange(count), 4, shuffle=True, distributed=True))).tolist())
    (folder / f"{attempt}-{rank}.json").write_text(json.dumps(seen))


@pytest.mark.parametrize("late", [0, 1])
@pytest.mark.parametrize("built_by_rank_1", [0, 1])
def test_training_goes_on_after_a_restart(built_by_rank_1, late, tmp_path):
    context = multiprocessing.get_context("fork")
    for attempt in range(2):
        ranks = [
            context.Process(target=start, args=(rank, attempt, built_by_rank_1, late, tmp_path)) for rank in (0, 1)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    first, second = (json.loads((tmp_path / f"1-{rank}.json").read_text()) for rank in (0, 1))
    assert [sorted(ours + theirs) for ours, theirs in zip(first, second, strict=True)] == [[*range(40)], [*range(24)]]
