"""A generated graph whose degrees follow a power law, as those of citation and social graphs do."""

import numpy as np
import torch


def power_law_edges(nodes: int, degree: int) -> torch.Tensor:
    """Chung and Lu's model with exponent 2.5: both directions of each edge, sorted by target, without loops or repeats.

    `degree` is the mean before those are removed. Nodes are numbered at random, so that the hubs do not share pages.
    """
    random = np.random.RandomState(0)  # its stream never changes
    uniform = random.random_sample((2, nodes * degree // 2))
    first, second = random.permutation(nodes)[(uniform * uniform * uniform * nodes).astype(np.int64)]
    pairs = np.concatenate([first << 32 | second, second << 32 | first])
    pairs.sort()
    sources, targets = pairs & 0xFFFFFFFF, pairs >> 32
    keep = (sources != targets) & np.append(True, pairs[1:] != pairs[:-1])
    return torch.from_numpy(np.stack([sources[keep], targets[keep]]))
