import torch
from torch import nn
from torch_geometric.data import Data

from loaderbench.training.graphs import GraphTask, add_pseudo_labels


class Echo(nn.Linear):
    def forward(self, x, edge_index):
        return x


def test_the_surest_free_nodes_of_each_class_are_taken():
    scores, nodes = torch.tensor([9.0, 9, -9, 1, 3, 2, -1]), torch.arange(7)
    masks = {f"{name}_mask": nodes == node for node, name in enumerate(("train", "val", "test"))}
    x, y = torch.stack([-scores, scores], dim=1), torch.tensor([0, 0, 1, 0, 0, -1, 1])
    task = GraphTask(Data(x=x, edge_index=torch.empty(2, 0, dtype=torch.long), y=y, **masks))
    assert add_pseudo_labels(Echo(1, 1), task, per_class=2).tolist() == [6, 4, 5]
    assert task.graph.y.tolist() == [0, 0, 1, 0, 1, 1, 0]
    assert task.graph.train_mask.nonzero().flatten().tolist() == [0, 4, 5, 6]
