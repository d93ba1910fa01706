"""Random draws that repeat across workers or epochs.

One sample is requested many times over, so that whatever differs between its copies is the augmentation.
"""

import copy
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from loaderbench.data import nesting
from loaderbench.diagnosis.dataset_transforms import map_transforms, step_name
from loaderbench.diagnosis.fields import as_array, batch_digest, digest, leaves
from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.loader_adapter import LoaderAdapter
from loaderbench.diagnosis.significance import ALPHA, agreement
from loaderbench.diagnosis.split_reader import SplitReader

DRAWS = 40
_CLEARLY_RANDOM = 0.3  # the share of calls that differ from the last; 40 equal samples are then no accident
_OWN_GENERATOR = (
    "Draw from torch's global generator, which DataLoader seeds for each worker and epoch, and do not seed it in "
    "__getitem__ or worker_init_fn. Seed a generator of your own from torch.initial_seed() inside the worker."
)


def check_augmentation(train: SplitReader) -> Iterator[Finding]:
    if train.order is None:
        train.notes.append(f"Augmentation was not checked: {train.adapter.name} cannot be asked for a chosen sample.")
        return
    if not len(train.order.indices):
        return
    index = int(train.order.indices[0])
    workers = min(train.adapter.workers, 2)
    random_steps = _random_steps(train.adapter.dataset, index)  # first, or a cache could hide the transform
    adapter = train.adapter.copy_with(batch_sampler=[[index] * DRAWS] * 2, num_workers=workers)
    (first, second) = _draws(adapter)
    (third, fourth) = _draws(adapter)
    comparisons = {
        "workers" if workers > 1 else "batches": (agreement(first, second), agreement(third, fourth)),
        "epochs": (agreement(first, third), agreement(second, fourth)),
    }
    if across := [name for name, pairs in comparisons.items() if min(chance for _, chance in pairs) < ALPHA]:
        share = max(share for name in across for share, _ in comparisons[name])
        yield Finding(
            "repeated-augmentation",
            f"The random draws repeat across {' and '.join(across)}: {share:.0%} of {DRAWS} copies of sample "
            f"{index} came out exactly as at the same place in the other sequence.",
            _OWN_GENERATOR,
            {"across": across, "share": share},
        )
    elif (
        random_steps and len({*first, *second, *third, *fourth}) == 1 and _frozen(adapter, train.order.indices.tolist())
    ):
        yield Finding(
            "repeated-augmentation",
            f"{random_steps[0]} is random, yet {DRAWS} samples all came out the same in two epochs.",
            "Do not seed by the index alone, and cache samples before their augmentation, not after. Persistent "
            "workers never see a dataset's set_epoch.",
            {"across": ["epochs"], "share": 1.0},
        )


def _frozen(adapter: LoaderAdapter, indices: list[int]) -> bool:
    """Whether many samples keep their draws from epoch to epoch. One might by chance, if it is seeded by the epoch."""
    parts = nesting.leaves(adapter.dataset, exact=True)
    if any(hasattr(part, "epoch") and not hasattr(part, "set_epoch") for part in parts):
        return False  # the training loop may be assigning it
    many = adapter.copy_with(batch_sampler=[chosen := list(dict.fromkeys(indices))[:DRAWS]])
    return len(chosen) == DRAWS and _draws(many) == _draws(many)


def _draws(adapter: LoaderAdapter) -> list[list[Any]]:
    """For each batch, a digest of each sample with all its fields."""
    batches = []
    for batch in adapter.batches():
        arrays = [as_array(leaf) for _, leaf in leaves(batch)]
        rows = [array.reshape(DRAWS, -1) for array in arrays if array.shape[:1] == (DRAWS,) and array.size]
        batches.append(list(zip(*(map(digest, field) for field in rows), strict=True)))
    return batches


def _random_steps(dataset: Any, index: int) -> list[str]:
    """The steps of the transform that give varying results on what this sample hands them."""
    found = []

    def watched(step: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            results = [batch_digest(step(*copy.deepcopy(args), **copy.deepcopy(kwargs))) for _ in range(DRAWS // 2)]
            if sum(one != other for one, other in pairwise(results)) >= _CLEARLY_RANDOM * len(results):
                found.append(step_name(step))
            return step(*copy.deepcopy(args), **copy.deepcopy(kwargs))

        return call

    map_transforms(dataset, watched)[index]
    return found
