"""A quick look at an array, by which it is told from another."""

from typing import Any

import numpy as np
import torch
import xxhash

PROBES = 64


def probe(values: Any) -> str:
    """The digest of a few evenly spaced entries."""
    if isinstance(values, torch.Tensor) and (values.layout != torch.strided or values.is_meta):
        return str(values.shape)
    spaced = values[:: len(values) // PROBES + 1]
    if isinstance(spaced, torch.Tensor):
        spaced = spaced.detach().cpu()
        spaced = spaced.float() if spaced.dtype == torch.bfloat16 else spaced
    array = np.ascontiguousarray(spaced)
    return "" if array.dtype.hasobject else xxhash.xxh3_64_hexdigest(array.tobytes())
