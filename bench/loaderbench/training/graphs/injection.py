"""An attack that adds nodes to a graph, and finds their features by the sign of the gradient (FGSM)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from loaderbench.arguments import whole_number
from loaderbench.training.evaluation import evaluating
from loaderbench.training.graphs.features import rows, stacked
from loaderbench.training.graphs.view import View


@dataclass(frozen=True)
class Injection:
    """Adds nodes whose features step from 0 away from the model's own answers on the clean graph. It reads no label.

    Args:
        nodes: how many to add. They are never targets.
        edges: each is joined both ways to this many distinct targets, or to all if there are fewer.
        steps: along the sign of the gradient.
        step_size: of each step.
        bound: features stay from `-bound` to `bound`.
    """

    nodes: int = 10
    edges: int = 20
    steps: int = 10
    step_size: float = 0.01
    bound: float = 1.0

    def __post_init__(self) -> None:
        whole_number("nodes", self.nodes)
        whole_number("edges", self.edges)
        whole_number("steps", self.steps)
        for name in ("step_size", "bound"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} is {getattr(self, name)!r}. Give a number above 0.")

    def __call__(self, model: nn.Module, clean: View, seed: int) -> View:
        """An attacked copy, on the model's device. The model and its gradients stay as they were."""
        device = next(model.parameters()).device
        x, edge_index, targets, labels = (tensor.to(device) for tensor in clean)
        injected = torch.arange(x.shape[0], x.shape[0] + self.nodes, device=device)
        edges = torch.cat([edge_index, self._edges(injected, targets, seed)], dim=1)
        features = torch.zeros(self.nodes, x.shape[1], dtype=x.dtype, device=device)
        with evaluating(model):
            answers = model(x, edge_index)[targets].argmax(1)
            for _ in range(self.steps):
                with torch.enable_grad():
                    trial = stacked(x, features).requires_grad_()
                    loss = cross_entropy(model(trial, edges)[targets], answers, reduction="sum")
                (gradient,) = torch.autograd.grad(loss, trial)
                features += self.step_size * rows(gradient, injected).to_dense().sign()
                features.clamp_(-self.bound, self.bound)
            return View(stacked(x, features), edges, targets, labels)

    def _edges(self, injected: Tensor, targets: Tensor, seed: int) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        chosen = torch.stack([torch.randperm(len(targets), generator=generator)[: self.edges] for _ in injected])
        pairs = torch.stack([injected.repeat_interleave(chosen.shape[1]), targets[chosen.flatten()]])
        return torch.cat([pairs, pairs.flip(0)], dim=1)
