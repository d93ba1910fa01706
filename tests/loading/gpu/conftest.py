from weakref import WeakValueDictionary

import pytest
import torch

from loaderbench.gpu_check.simulated import SimulatedGpu
from loaderbench.loading.gpu import device_cache


@pytest.fixture(autouse=True)
def nothing_stored(monkeypatch):
    monkeypatch.setattr(device_cache, "_copies", WeakValueDictionary())
    monkeypatch.delenv(device_cache.LIMIT_VARIABLE, raising=False)


@pytest.fixture
def simulated(monkeypatch):
    return SimulatedGpu(monkeypatch.setattr)


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.device("cuda", torch.cuda.current_device())


@pytest.fixture(params=["simulated", "cuda"])
def gpu(request):
    """Makes device="cuda" work: on a simulated GPU, and again on a real one. Returns where its tensors land."""
    value = request.getfixturevalue(request.param)
    return getattr(value, "device", value)
