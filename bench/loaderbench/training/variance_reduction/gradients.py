"""A model's batch gradients as flat vectors, at its own weights or at others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from loaderbench.randomness import derive

Weights = Sequence[Tensor]


class Gradients:
    """Always in training mode. What the model draws at random, such as dropout, depends only on the step's number."""

    def __init__(self, model: nn.Module, loss_fn: Callable[[Any, Any], Tensor]) -> None:
        self.model, self._loss_fn = model, loss_fn
        self.parameters = [weights for weights in model.parameters() if weights.requires_grad]
        if not self.parameters:
            raise ValueError("model has no parameter that requires a gradient. Unfreeze a layer.")
        self.seed = torch.initial_seed()

    def backward(self, batch: Sequence[Any], step: int) -> tuple[Tensor, Any]:
        """Leave the batch's gradient in the parameters, and return the loss and the model's output."""
        inputs, targets = batch
        self.model.train()
        self.model.zero_grad()
        with self._draws_of(step), torch.enable_grad():
            output = self.model(inputs)
            loss = self._loss_fn(output, targets)
            loss.backward()
        return loss.detach(), output.detach() if isinstance(output, Tensor) else output

    def at(self, weights: Weights, batch: Sequence[Any], step: int) -> Tensor:
        """The batch's gradient at other weights. The model's own are put back, whatever happens."""
        own = [each.data for each in self.parameters]
        try:
            for each, other in zip(self.parameters, weights, strict=True):
                each.data = other
            self.backward(batch, step)
        finally:
            for each, values in zip(self.parameters, own, strict=True):
                each.data = values
        parts = [torch.zeros_like(each) if each.grad is None else each.grad.to_dense() for each in self.parameters]
        return torch.cat([part.reshape(-1) for part in parts])

    def add(self, vector: Tensor) -> None:
        """Add a flat vector to the gradient that the parameters hold."""
        for each, part in zip(self.parameters, vector.split([each.numel() for each in self.parameters]), strict=True):
            held = torch.zeros_like(each) if each.grad is None else each.grad.to_dense()
            each.grad = held.add_(part.view(each.shape))

    def weights(self) -> Weights:
        """A copy of the present ones."""
        return [each.detach().clone() for each in self.parameters]

    @contextmanager
    def statistics_kept(self) -> Iterator[None]:
        """Batch-norm reset: the running statistics, and every other buffer, are put back after the block."""
        before = {name: buffer.clone() for name, buffer in self.model.named_buffers()}
        try:
            yield
        finally:
            for name, buffer in self.model.named_buffers():
                if name in before:
                    buffer.copy_(before[name])

    @contextmanager
    def _draws_of(self, step: int) -> Iterator[None]:
        device, seed = self.parameters[0].device, derive(self.seed, step)
        gpus = [device.index] if device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus):
            for generator in (torch.default_generator, *(torch.cuda.default_generators[index] for index in gpus)):
                generator.manual_seed(seed)
            yield
