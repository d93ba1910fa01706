"""Self-training: a model's surest answers become training labels."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from loaderbench.training.counts import check_counts
from loaderbench.training.modes import evaluating


def add_pseudo_labels(model: nn.Module, graph: Data, per_class: int) -> Tensor:
    """Move up to `per_class` nodes of each predicted class into the training split, and return their ids.

    Only nodes that are in no split are taken, and any label that they had is replaced unseen.
    """
    check_counts(per_class=per_class)
    device = next(model.parameters()).device
    with evaluating(model):
        logits = model(graph.x.to(device), graph.edge_index.to(device)).to(graph.y.device)
    confidence, answers = logits.log_softmax(1).max(1)
    masks = [graph[name].bool() for name in ("train_mask", "val_mask", "test_mask") if name in graph]
    surest = confidence.argsort(descending=True, stable=True)
    free = surest[~torch.stack(masks).any(0)[surest]]
    chosen = torch.cat([free[answers[free] == label][:per_class] for label in range(logits.shape[1])])
    graph.y = graph.y.reshape(-1).long().index_put((chosen,), answers[chosen])
    graph.train_mask = graph.train_mask.index_fill(0, chosen, True)
    return chosen
