# ruff: noqa: F401, F821
from loaderbench.models.graph import GCN
from loaderbench.training.graphs import GraphTask

graph = lb.open_graph("cora")
model = GCN(graph.num_features, int(graph.y.max()) + 1)
