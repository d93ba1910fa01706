"""GCN and GraphSAGE from PyG's layers, for features that may be a sparse CSR matrix.

Their weights load into PyG's own `GCN` and `GraphSAGE`, which give the same outputs in evaluation.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding_bag, linear
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from loaderbench.arguments import whole_number
from loaderbench.models.building import require_known, seeded


class _Network(nn.Module):
    """Two layers with a ReLU between them, and dropout before each."""

    def __init__(self, layer: type[nn.Module], features: int, hidden: int, classes: int, dropout: float) -> None:
        super().__init__()
        hidden = whole_number("hidden", hidden)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout is {dropout!r}. Give a share from 0 to below 1.")
        self.convs = nn.ModuleList(layer(*widths) for widths in pairwise((features, hidden, classes)))
        self.dropout = dropout

    def _project(self, x: Tensor, weight: Tensor) -> Tensor:
        """Dropout, then a linear map. Dropping a zero changes nothing, so only the stored values draw a mask."""
        if x.layout != torch.sparse_csr:
            return linear(dropout(x, self.dropout, self.training), weight)
        values = dropout(x.values(), self.dropout, self.training)
        # Unlike a sparse product, this gives the attack a gradient for x without making a dense one first.
        return embedding_bag(
            x.col_indices(), weight.T.contiguous(), x.crow_indices()[:-1], mode="sum", per_sample_weights=values
        )


class GCN(_Network):
    """Two layers of graph convolution, with symmetric normalisation and self-loops.

    Args:
        features: Of each node.
        classes: The number of outputs.
        hidden: The width between the layers.
        dropout: The probability, before each layer.

    Example:
        ```python
        logits = GCN(features=8, classes=3)(torch.rand(2, 8), torch.tensor([[0, 1], [1, 0]]))
        ```
    """

    def __init__(self, features: int, classes: int, hidden: int = 64, dropout: float = 0.5) -> None:
        super().__init__(GCNConv, features, hidden, classes, dropout)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edge_index, weights = gcn_norm(edge_index, None, x.shape[0], dtype=x.dtype)  # once for both layers
        conv: GCNConv
        for depth, conv in enumerate(self.convs):
            x = self._project(x.relu() if depth else x, conv.lin.weight)
            x = conv.propagate(edge_index, x=x, edge_weight=weights) + conv.bias
        return x


class GraphSAGE(_Network):
    """`GCN`'s arguments, for the neighbours' mean. It is taken after the linear map, where it is far narrower."""

    def __init__(self, features: int, classes: int, hidden: int = 128, dropout: float = 0.5) -> None:
        super().__init__(SAGEConv, features, hidden, classes, dropout)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        conv: SAGEConv
        for depth, conv in enumerate(self.convs):
            both = torch.cat([conv.lin_l.weight, conv.lin_r.weight])
            sent, own = self._project(x.relu() if depth else x, both).chunk(2, dim=1)
            x = conv.propagate(edge_index, x=(sent.contiguous(), own), size=None) + conv.lin_l.bias + own
        return x


GRAPH_MODELS: dict[str, Callable[..., nn.Module]] = {"gcn": GCN, "graphsage": GraphSAGE}


def build_graph_model(name: str, features: int, classes: int, seed: int = 0, **options: Any) -> nn.Module:
    """A model whose first weights depend on the seed alone. `options` are `hidden` and `dropout`."""
    require_known("model", name, GRAPH_MODELS)
    return seeded(seed, GRAPH_MODELS[name], features, classes, **options)
