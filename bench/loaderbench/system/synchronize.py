"""Waiting for CUDA, whose calls return before their work is done."""

import torch


class CudaWork:
    """Waits for the current stream of each GPU in use, and never starts CUDA or touches an idle GPU.

    Other streams are left alone: a loader's copy on its own stream is meant to overlap the step. Finding the GPUs in
    use is slow, so clear `searching` once the model has taken a step.
    """

    def __init__(self) -> None:
        self.searching = True
        self._devices: list[int] = []

    def wait(self) -> None:
        if not torch.cuda.is_initialized():
            return
        if self.searching or not self._devices:
            self._devices = [index for index in range(torch.cuda.device_count()) if torch.cuda.memory_reserved(index)]
        for index in self._devices:
            torch.cuda.current_stream(index).synchronize()
