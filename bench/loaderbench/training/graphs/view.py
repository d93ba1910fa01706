"""What a model sees of a graph in one step."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import subgraph

from loaderbench.training.graphs.features import rows


class View(NamedTuple):
    """It has the labels of the `targets` alone, so training cannot read another split's."""

    x: Tensor
    edge_index: Tensor
    targets: Tensor  # the nodes that are scored
    labels: Tensor  # one for each target


def view_of(graph: Data, split: str) -> View:
    """The whole graph, with the nodes of a split as its targets."""
    name = f"{split}_mask"
    if name not in graph:
        raise ValueError(f"The graph has no {name}. Give it one, with True for each node of that split.")
    mask, nodes = graph[name], graph.x.shape[0]
    if mask.shape != (nodes,) or mask.is_floating_point() or mask.max() > 1:
        raise ValueError(f"{name} has shape {tuple(mask.shape)} and {mask.dtype}. Give {nodes} booleans, one a node.")
    targets = mask.nonzero()[:, 0]
    if not len(targets):
        raise ValueError(f"{name} selects no node. Set it to True for some that have a label.")
    labels = graph.y.reshape(nodes)[targets].long()
    if labels.min() < 0:
        raise ValueError(f"{name} selects node {int(targets[labels.argmin()])}, which has no label. Leave it out.")
    return View(graph.x, graph.edge_index, targets, labels)


def without_others(view: View) -> View:
    """The targets and the edges among them, numbered from 0."""
    edge_index, _ = subgraph(view.targets, view.edge_index, relabel_nodes=True, num_nodes=view.x.shape[0])
    renumbered = torch.arange(len(view.targets), device=view.targets.device)
    return View(rows(view.x, view.targets), edge_index, renumbered, view.labels)
