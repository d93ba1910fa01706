"""Where, in which memory format and at what precision a model runs."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import ignite.distributed as idist
import torch
from torch import Tensor, nn

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


class Placement:
    """Makes every loader's batches alike before the model sees them. `device` may be "auto". Each rank has its GPU."""

    def __init__(self, device: str = "auto", precision: str = "float32", channels_last: bool = True) -> None:
        if precision not in PRECISIONS:
            raise ValueError(f"precision is {precision!r}. Choose from {', '.join(PRECISIONS)}.")
        self.device = _device(device)
        self.gpu = self.device if self.device.type == "cuda" else None  # a loader need not move batches to the CPU
        self.dtype = PRECISIONS[precision]
        self.channels_last = channels_last
        self._format = torch.channels_last if channels_last else torch.contiguous_format

    def model(self, model: nn.Module) -> nn.Module:
        return model.to(self.device, memory_format=self._format)  # type: ignore[call-overload]

    def batch(self, batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """This costs nothing for a batch that is already in place."""
        images, labels = (tensor.to(self.device, non_blocking=True) for tensor in batch)
        return images.contiguous(memory_format=self._format), labels

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def scaler(self) -> torch.GradScaler:
        """Loss scaling for float16; for the other precisions it does nothing."""
        return torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdigit()):
        raise ValueError(f"device is {name!r}. Choose from auto, cpu, cuda, cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    if idist.get_world_size() > 1:
        if number:
            raise ValueError(f"device is {name!r}, but each rank needs its own GPU. Use cuda and CUDA_VISIBLE_DEVICES.")
        number = str(idist.get_local_rank())
    if int(number or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {name!r}, but torch finds {torch.cuda.device_count()} GPUs. Use cpu.")
    device = torch.device("cuda", int(number or 0))
    torch.cuda.set_device(device)  # FFCV makes its streams on the current device
    return device
