"""Node classification on one graph, as the trainer's task."""

from collections.abc import Mapping
from typing import Any

import torch
import xxhash
from torch import Tensor, nn
from torch_geometric.data import Data

from loaderbench.graphs.loader import check_graph
from loaderbench.parallel.collectives import own_share
from loaderbench.randomness import derive
from loaderbench.training.graphs.injection import Injection
from loaderbench.training.graphs.sampling import FullGraph, Sampling, ViewBatches
from loaderbench.training.graphs.view import View, view_of, without_others


class GraphTask:
    """Feeds a model that is called as `model(x, edge_index)`. Evaluation is exact: it runs on the whole, clean graph.

    `graph` is a copy of the one given. Hooks may change it or replace it, and a checkpoint holds its tensors.

    Args:
        graph: has `x`, `edge_index`, `y`, `train_mask` and `val_mask`.
        sampling: `FullGraph()`, which is the default, `Neighbours()` or `Clusters()`.
        inductive: training sees only the training nodes and the edges among them.
        attack: every epoch but the first trains on a copy that was attacked with the model as it then stood.

    Example:
        ```python
        task = GraphTask(lb.open_graph("cora"), Neighbours(batch_size=64), attack=Injection(nodes=5))
        ```
    """

    def __init__(
        self, graph: Data, sampling: Sampling | None = None, inductive: bool = False, attack: Injection | None = None
    ) -> None:
        check_graph(graph)
        if graph.x is None or graph.x.ndim != 2 or graph.x.layout not in (torch.strided, torch.sparse_csr):
            raise ValueError("graph.x must be a dense or CSR matrix, with a row a node. normalised(x) makes one.")
        if graph.y is None or graph.y.is_floating_point() or graph.y.numel() != graph.x.shape[0]:
            raise ValueError("graph.y must have one whole number a node: its class, or -1 where there is none.")
        splits = [split for split in ("train", "val", "test") if split != "test" or "test_mask" in graph]
        targets = torch.cat([view_of(graph, split).targets for split in splits])
        if (shared := targets.bincount()).max() > 1:
            raise ValueError(
                f"Node {int(shared.argmax())} is in two splits, which would leak its label. Leave it in one."
            )
        self.graph, self.sampling = graph.clone(), sampling or FullGraph()
        self.inductive, self.attack = inductive, attack
        self._loader: Any = None
        self._loader_for: tuple[Any, Tensor, Tensor] | None = None

    def training_batches(self, model: nn.Module, epoch: int, seed: int) -> ViewBatches:
        view = view_of(self.graph, "train")
        if self.inductive:
            view = without_others(view)
        if self.attack and epoch:
            view = self.attack(model, view, derive(seed, epoch))
        loader = self._loader_of(view, seed)
        for each in (loader, getattr(loader, "sampler", None)):
            if each is not None and hasattr(each, "set_epoch"):
                each.set_epoch(epoch)
        return ViewBatches(view, loader)

    def validation_batches(self) -> list[View]:
        return self.split("val")

    def split(self, name: str) -> list[View]:
        """Batches that score each node of "train", "val" or "test" once over all ranks."""
        return _sharded(view_of(self.graph, name))

    def attacked(self, name: str, model: nn.Module, attack: Injection, seed: int = 0) -> list[View]:
        """As `split`, after an attack on those nodes."""
        return _sharded(attack(model, view_of(self.graph, name), seed))

    def predict(self, model: nn.Module, batch: View) -> tuple[Tensor, Tensor]:
        return model(batch.x, batch.edge_index)[batch.targets], batch.labels

    def identity(self) -> list[Any]:
        digest = xxhash.xxh3_64()
        for _, tensor in sorted(self.state_dict().items()):
            sparse = tensor.layout == torch.sparse_csr
            for part in (tensor.crow_indices(), tensor.col_indices(), tensor.values()) if sparse else (tensor,):
                digest.update(part.detach().to_dense().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return [digest.hexdigest(), repr(self.sampling), self.inductive, repr(self.attack)]

    def state_dict(self) -> dict[str, Any]:
        return {key: value for key, value in self.graph if isinstance(value, Tensor)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        device = self.graph.x.device
        self.graph.update({key: tensor.to(device, copy=True) for key, tensor in state.items()})

    def _loader_of(self, view: View, seed: int) -> Any:
        """Kept for as long as the edges and targets stay, since it may have sorted or partitioned them."""
        nodes, edges, targets = view.x.shape[0], view.edge_index.cpu(), view.targets.cpu()
        old, settings = self._loader_for, (nodes, seed, self.sampling)
        if old is None or old[0] != settings or not old[1].equal(edges) or not old[2].equal(targets):
            self._loader_for = settings, edges.clone(), targets
            self._loader = self.sampling.loader(Data(edge_index=self._loader_for[1], num_nodes=nodes), targets, seed)
        return self._loader


def _sharded(view: View) -> list[View]:
    return [view._replace(targets=own_share(view.targets), labels=own_share(view.labels))]
