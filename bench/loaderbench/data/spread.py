"""A fixed sample of a dataset's indices."""

import numpy as np


def spread_indices(length: int, count: int) -> list[int]:
    """A fixed random sample of at most `count` indices. Data is often sorted by class, so the first would not do."""
    return sorted(np.random.default_rng(0).choice(length, min(count, length), replace=False).tolist())
