"""What a worker does for the command. Each imports what it needs, so that an unusable GPU is explained first."""

from importlib import metadata
from typing import Any
from unittest import mock

import torch

from loaderbench.gpu_check.usable import try_torch as try_torch


def describe(rehearsal: bool) -> dict[str, Any]:
    """The record's environment, what torch says of the GPU, and each check's name with the paths that it must take."""
    from loaderbench.gpu_check.checks import CHECKS
    from loaderbench.results.facts import environment_facts

    environment = environment_facts("cpu" if rehearsal else "cuda")
    environment["packages"] |= {one.name: one.version for one in metadata.distributions(name="triton")}
    gpu = None
    if not rehearsal:
        environment["packages"]["cuda"] = str(torch.version.cuda)
        gpu = {"count": torch.cuda.device_count(), "properties": str(torch.cuda.get_device_properties(0))}
    return {"environment": environment, "gpu": gpu, "checks": {name: check.paths for name, check in CHECKS.items()}}


def check(rehearsal: bool, triton: bool, name: str) -> list[str]:
    """Returns the paths that it took."""
    from loaderbench.gpu_check.checks import CHECKS

    return CHECKS[name].perform(_device(rehearsal, triton))


def timing(rehearsal: bool, triton: bool, experiment: str, seconds: float) -> dict[str, Any]:
    from loaderbench.gpu_check.timing import time_loaders

    return time_loaders(experiment, _device(rehearsal, triton), seconds)


def is_healthy() -> bool:
    """Most of CUDA's errors come again with every later call."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
        torch.ones(1, device="cuda").item()
    return True


def _device(rehearsal: bool, triton: bool) -> torch.device:
    """Where the tensors of device="cuda" land. Without `triton`, the loader falls back before it has tried that."""
    from loaderbench.gpu_check.checks.check import prepare_device
    from loaderbench.loading.gpu import launch

    device = prepare_device(rehearsal)
    if not triton:
        with mock.patch.object(launch, "load_triton", side_effect=RuntimeError("its first check did not pass")):
            launch.kernel_for(device)
    return device
