"""A small graph whose classes show in its words and its edges."""

import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from loaderbench.models.graph import build_graph_model
from loaderbench.training.graphs import GraphTask, normalised
from loaderbench.training.trainer import Stage, Trainer


def small_graph():
    generator, nodes = torch.Generator().manual_seed(0), torch.arange(120)
    y = nodes % 3
    odds = torch.where(torch.arange(48) % 3 == y[:, None], 0.25, 0.05)
    linked = torch.rand(120, 120, generator=generator) < torch.where(y == y[:, None], 0.04, 0.004)
    return Data(
        x=normalised(torch.rand(120, 48, generator=generator) < odds),
        edge_index=to_undirected(linked.fill_diagonal_(False).nonzero().T),
        y=y,
        train_mask=(nodes >= 10) & (nodes < 34),
        val_mask=(nodes >= 34) & (nodes < 65),
        test_mask=nodes >= 90,
    )


def new_trainer(name="gcn", graph=None, sampling=None, inductive=False, attack=None, dropout=0.5, **options):
    model = build_graph_model(name, 48, 3, hidden=8, dropout=dropout)
    task = GraphTask(small_graph() if graph is None else graph, sampling, inductive, attack)
    optimizers = [
        torch.optim.Adam(model.convs[0].parameters(), 0.05),
        torch.optim.SGD(model.convs[1].parameters(), 0.5, 0.9),
    ]
    schedulers = [torch.optim.lr_scheduler.MultiStepLR(optimizers[0], [4, 20], 0.5)]
    defaults = dict(stages=[Stage(4)], schedulers=schedulers, monitor="val_loss", progress=None)
    return Trainer(model, task, optimizers, **defaults | options)
