"""What a check is. It gets the device on which device="cuda" lands, which in a rehearsal is the CPU."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest import SkipTest

import numpy as np
import torch

from loaderbench.gpu_check.paths import watching
from loaderbench.gpu_check.simulated import SimulatedGpu
from loaderbench.loading.gpu import launch
from loaderbench.torch_internals import tree_flatten


@dataclass(frozen=True)
class Check:
    """`run` raises if something is wrong, or `SkipTest`. It may return paths that cannot be watched for."""

    run: Callable[[torch.device], list[str] | None]
    paths: tuple[str, ...] = ()  # that it must take

    def perform(self, device: torch.device) -> list[str]:
        """Returns the paths that it took."""
        if device.type == "cuda":
            launch.kernel_for(device)  # its trial runs both kernels, and is no path of this check's
        with watching() as taken:
            taken.update(self.run(device) or ())
        torch.cuda.current_stream(device).synchronize()  # an error of its last launch is its own
        missing = sorted(set(self.paths) - taken)
        expect(not missing, f"it did not take the paths {missing}, but {sorted(taken)}")
        return sorted(taken)


@cache
def prepare_device(rehearsal: bool) -> torch.device:
    """A rehearsal's process has a simulated GPU from here on."""
    return SimulatedGpu(setattr).device if rehearsal else torch.device("cuda", torch.cuda.current_device())


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def optional(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SkipTest(f"{error.name} is not installed") from None


def assert_alike(ours: Iterable[Any], theirs: Iterable[Any], device: torch.device | None = None) -> None:
    """The same batches up to rounding, since a multiplication and an addition may be fused on one side only.

    With a `device`, each of our tensors has to be there.
    """
    our_leaves, our_structure = tree_flatten(list(ours))
    their_leaves, their_structure = tree_flatten(list(theirs))
    expect(our_structure == their_structure, f"the batches are {our_structure}, and not {their_structure}")
    for one, other in zip(our_leaves, their_leaves, strict=True):
        expect(type(one) is type(other), f"a {type(other).__name__} became a {type(one).__name__}")
        if isinstance(one, torch.Tensor):
            expect(device in (None, one.device), f"a tensor is on {one.device}, and not on {device}")
            torch.testing.assert_close(one.cpu(), other)
        else:
            expect(np.array_equal(one, other), f"{other!r} became {one!r}")


def keep_busy(device: torch.device) -> None:
    """Give the current stream work for some milliseconds, in which the host runs ahead."""
    if device.type == "cuda":
        matrix = torch.ones(4096, 4096, device=device)
        matrix.mm(matrix)
    else:
        stream: Any = torch.cuda.current_stream(device)
        stream.busy = True
