"""Where the time of making one batch goes, measured in this process."""

from collections import Counter
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader

from loaderbench.diagnosis.loader_adapter import Feed
from loaderbench.diagnosis.rewiring import rewired, step_name
from loaderbench.diagnosis.timer import Ledger
from loaderbench.system.timing import Clock

GETITEM, COLLATION = "__getitem__, without transforms", "collation"
_MOST_BATCHES = 50


def break_down(feed: Feed, seconds: float, clock: Clock) -> dict[str, float]:
    """Seconds a batch, for `__getitem__`, each transform and collation."""
    ledger = Ledger(clock, lambda: None)
    names: Counter[str] = Counter()

    def timed(step: Any) -> Any:
        names[name := step_name(step)] += 1
        return partial(ledger.call, name if names[name] == 1 else f"{name} ({names[name]})", step)

    dataset = rewired(feed.dataset, timed, targets=True)
    collate_fn = partial(ledger.call, COLLATION, feed.loader.collate_fn)
    indices = list(islice(feed.loader.batch_sampler, _MOST_BATCHES))  # drawn first: sampling is not __getitem__
    local = Feed(DataLoader(dataset, batch_sampler=indices, collate_fn=collate_fn), feed.name)
    count, end = 0, clock() + seconds
    with closing(local.batches()) as batches, ledger.running(GETITEM):
        for _ in batches:
            count += 1
            if clock() > end:
                break
    return {name: spent / count for name, spent in ledger.totals().items()}


def time_start_up(feed: Feed, clock: Clock) -> float:
    """Seconds to start the workers, hear from each and stop them, with no sample to make."""
    idle = feed.but(batch_sampler=[[]] * feed.workers, collate_fn=len, persistent_workers=False, pin_memory=False)
    start = clock()
    list(idle.batches())
    return clock() - start
