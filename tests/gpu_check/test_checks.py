"""Each fault is planted in the loader, and the check that is there for it has to fail."""

from unittest import SkipTest

import pytest
import torch

from loaderbench.diagnosis.snapshot import Snapshot
from loaderbench.gpu_check import paths
from loaderbench.gpu_check.checks import CHECKS
from loaderbench.gpu_check.simulated import SimulatedGpu, Stream
from loaderbench.loading import output
from loaderbench.loading.gpu import device_cache, dispatch, launch, torch_kernel
from loaderbench.loading.gpu.kernel_arguments import OffDeviceError
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.system.synchronize import CudaWork


@pytest.fixture
def device(monkeypatch):
    return SimulatedGpu(monkeypatch.setattr).device


def refuse(*arguments):
    raise OffDeviceError("planted")


def unmixed(*arguments):
    torch_kernel.launch(*arguments[:-1], None)


def truncating(images, table, first, out, *rest):
    exact = torch.empty_like(out, dtype=torch.float32)
    torch_kernel.launch(images, table, first, exact, *rest)
    out.copy_((exact.view(torch.int32) & -(2**16)).view(torch.float32) if out.dtype == torch.bfloat16 else exact)


FAULTS = {
    "no wait for the copy": (Stream, "wait_event", lambda *_: None, "streams, late copy, own transform"),
    "a silent fallback": (dispatch, "_resident", refuse, "loader, plain"),
    "no mixing": (launch, "TORCH", launch.Kernel(unmixed, ""), "loader, mixed"),
    "truncated bfloat16": (launch, "TORCH", launch.Kernel(truncating, ""), "kernel, torch operations"),
    "wrong borders": (torch_kernel, "_extend", lambda at, size, _: at.clamp(0, size - 1), "kernel, torch operations"),
    "a stale copy": (device_cache, "_digest", lambda block: 0, "loader, edits of the dataset"),
    "a lost state": (TensorizedLoader, "load_state_dict", lambda *_: None, "loader, resuming resident"),
    "unpinned labels": (output, "pin_memory", lambda batch: batch, "pinning, on the calling thread"),
    "no synchronisation": (CudaWork, "wait", lambda _: None, "the clocks wait for the GPU"),
    "none in the profiler": (CudaWork, "wait", lambda _: None, "the profiler under ignite"),
    "a model that stays trained": (Snapshot, "restore", lambda _: None, "the doctor"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails_its_check(fault, device, monkeypatch):
    *planted, name = FAULTS[fault]
    CHECKS[name].perform(device)
    monkeypatch.setattr(*planted)
    with pytest.raises(AssertionError):
        CHECKS[name].perform(device)


def test_only_the_paths_that_ran_are_named(device):
    assert CHECKS["loader, tensors"].perform(device) == [paths.RESIDENT_TENSORS]
    assert CHECKS["loader, mixed"].perform(device) == sorted([paths.RESIDENT_ARRAY, paths.TORCH, paths.MIXING])


def test_graphs_are_checked_where_their_extra_is_installed(device):
    assert CHECKS["graphs"].perform(device) == ["graphs on the GPU"]


def test_the_cpu_never_passes_for_nccl(device):
    with pytest.raises(SkipTest):
        CHECKS["ranks, one on NCCL"].perform(device)
