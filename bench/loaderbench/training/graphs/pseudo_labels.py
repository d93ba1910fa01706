"""Self-training: a model's surest answers become training labels."""

import torch
from torch import Tensor, nn
from torch_geometric.utils import subgraph

from loaderbench.arguments import whole_number
from loaderbench.training.evaluation import evaluating
from loaderbench.training.graphs.task import GraphTask


def add_pseudo_labels(model: nn.Module, task: GraphTask, per_class: int) -> Tensor:
    """Move up to `per_class` nodes of each predicted class into the training split, and return their ids.

    Only nodes that are in no split are taken, and any label that they had is replaced unseen. In an inductive
    task, the model answers without the edges of the validation and test nodes, or those would shape the labels.

    Args:
        model: gives the answers.
        task: its graph gets the labels.
        per_class: how many of the surest answers to take for each class.
    """
    whole_number("per_class", per_class)
    graph, device = task.graph, next(model.parameters()).device
    held_out = torch.stack([graph[name].bool() for name in ("val_mask", "test_mask") if name in graph]).any(0)
    edge_index = subgraph(~held_out, graph.edge_index)[0] if task.inductive else graph.edge_index
    with evaluating(model):
        logits = model(graph.x.to(device), edge_index.to(device)).to(graph.y.device)
    confidence, answers = logits.log_softmax(1).max(1)
    surest = confidence.argsort(descending=True, stable=True)
    free = surest[~(held_out | graph.train_mask.bool())[surest]]
    chosen = torch.cat([free[answers[free] == label][:per_class] for label in range(logits.shape[1])])
    graph.y = graph.y.reshape(-1).long().index_put((chosen,), answers[chosen])
    graph.train_mask = graph.train_mask.index_fill(0, chosen, True)
    return chosen
