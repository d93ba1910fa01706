"""Launching the kernel on a device, with Triton where it works there."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np
import torch

from loaderbench.loading.gpu import torch_kernel
from loaderbench.loading.gpu.kernel_arguments import ERASED_FLAT, ERASED_NOISY, Blend, KernelArguments
from loaderbench.transforms.families.erase import NOISE_FACTOR, NOISE_TERM, normal_quantiles


class Kernel(NamedTuple):
    launch: Callable[..., None]
    description: str


TORCH = Kernel(torch_kernel.launch, "torch operations")
TRITON = "one Triton kernel"


def load_triton() -> Kernel:
    return Kernel(import_module("loaderbench.loading.gpu.triton_kernel").launch, TRITON)


def choose_kernel(device: torch.device) -> Kernel:
    """Triton may be missing, lack a C compiler for its launcher, or not know the GPU: only a trial tells."""
    try:
        kernel = load_triton()
        for border, erasing, dtype in (0, ERASED_FLAT, "bfloat16"), (2, ERASED_NOISY, "float32"):
            arguments = KernelArguments(((9.0,), (2.0,), (1.0,), (4.0,), (0.5,), (3.0,)), border, erasing, dtype, False)
            if not torch.allclose(_trial(arguments, device, kernel), _trial(arguments, device, TORCH), atol=1e-4):
                raise RuntimeError("its trial gave wrong pixels")
        return kernel
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        return TORCH._replace(description=f"{TORCH.description}, since Triton does not run here ({cause})")


kernel_for = cache(choose_kernel)


def _trial(arguments: KernelArguments, device: torch.device, kernel: Kernel) -> torch.Tensor:
    images = torch.arange(12, dtype=torch.uint8, device=device).view(2, 1, 2, 3)
    table = torch.tensor([[1, -1, 0, 0, 1, 0, 0, 2, 2, 7], [0, 0, -2, 1, 0, 1, 2, 1, 2, 2**52]], device=device)
    return Launcher(arguments, (3, 4), device, kernel).make(images, table, 0, 2, Blend(1, 1, 3, 4, 0.75, 0.25))


class Launcher:
    """Makes images of one size with one set of arguments. Each batch is new memory from torch's allocator."""

    def __init__(
        self, arguments: KernelArguments, size: tuple[int, int], device: torch.device, kernel: Kernel | None = None
    ):
        self._arguments = arguments
        self._device = device
        self.kernel = kernel or kernel_for(device)
        self._shape = (len(arguments.numbers[0]), *size)
        self._dtype = getattr(torch, arguments.dtype)
        self._layout = torch.channels_last if arguments.channels_last else torch.contiguous_format
        numbers = _numbers(arguments.numbers, device)
        if arguments.erasing == ERASED_NOISY:
            bits = (self._shape[0] * size[0] * size[1]).bit_length()
            self._constants = numbers, _quantiles(device), _jumps(2**bits, device)
        else:
            self._constants = numbers, numbers, numbers

    def make(
        self, images: torch.Tensor, table: torch.Tensor, first: int, count: int, blend: Blend | None
    ) -> torch.Tensor:
        out = torch.empty((count, *self._shape), dtype=self._dtype, device=self._device, memory_format=self._layout)
        with torch.cuda.device_of(out):  # Triton launches on the current device
            self.kernel.launch(images, table, first, out, self._arguments, self._constants, blend)
        return out


# Constants are small. Each is copied once, waiting for the copy, and never freed, so any stream may read it.
@cache
def _numbers(numbers: tuple[tuple[float, ...], ...], device: torch.device) -> torch.Tensor:
    return torch.tensor(numbers, dtype=torch.float32, device=device)


@cache
def _quantiles(device: torch.device) -> torch.Tensor:
    return torch.from_numpy(normal_quantiles()).to(device)


@cache
def _jumps(count: int, device: torch.device) -> torch.Tensor:
    """Line k has the factor and term that make k + 1 steps of the erasing's noise at once, modulo 2 ** 64."""
    factors = np.cumprod(np.full(count, NOISE_FACTOR, np.uint64))
    terms = (np.cumsum(factors) - factors + np.uint64(1)) * np.uint64(NOISE_TERM)
    return torch.from_numpy(np.stack([factors, terms], axis=1).view(np.int64)).to(device)
