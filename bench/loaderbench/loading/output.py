"""Pinning a batch and moving it to its device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from loaderbench.torch_internals import pin_memory, tree_map


@dataclass(slots=True)
class Arriving:
    """A batch on its way to a GPU. It is completed when it is handed over, on the stream that the caller has then."""

    complete: Callable[[], Any]


def amended(batch: Any, change: Callable[[Any], Any]) -> Any:
    """`change(batch)`, which for a batch that is still arriving has to wait."""
    return Arriving(lambda: change(batch.complete())) if type(batch) is Arriving else change(batch)


def moves_itself(value: Any) -> bool:
    """A tensor, or a batch that knows which of its parts go to a device, such as a PackedSequence."""
    return callable(getattr(value, "to", None))


def moved(value: Any, device: torch.device, non_blocking: bool = False) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(device, non_blocking=non_blocking)
    return value.to(device) if moves_itself(value) else value


def place(batch: Any, pin: bool, device: torch.device | None) -> Any:
    if device is not None and type(batch) is Arriving:
        return batch.complete()
    if pin:
        batch = pin_memory(batch)
    if device is not None:
        batch = tree_map(lambda value: moved(value, device, device.type == "cuda"), batch, is_leaf=moves_itself)
    return batch
