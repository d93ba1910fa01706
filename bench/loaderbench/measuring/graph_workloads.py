"""The cases that the `graph_speed` suite times."""

from collections.abc import Callable, Sequence
from functools import cache

import torch

from loaderbench.arguments import whole_number
from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Contender, Job
from loaderbench.contenders.graphs.stock import StockGraphs
from loaderbench.contenders.graphs.task import LABELS, Ids, NeighborTask
from loaderbench.contenders.graphs.tensorized import TensorizedGraphs
from loaderbench.measuring.alone import Effort
from loaderbench.measuring.power_law import power_law_edges
from loaderbench.measuring.workload import Workload, measure_workload, select
from loaderbench.results.record import Case

DEGREE, FEATURES = 20, 100
SMALL = {"nodes": 2708, "degree": 4, "features": 1433}  # Cora's


def graph_workloads(nodes: int, seed: int, window: float) -> list[Workload]:
    """`nodes` is the size of the large graph, and the number of ids."""
    nodes = whole_number("nodes", nodes, 3, 2**31 - 1)
    edges = cache(power_law_edges)
    # Ids are timed in whole epochs, so that each pays for its shuffle.
    epochs = Effort(window=window / 4, epochs=2, least=2 * window, memory=0, first_batch=False)
    windows = Effort(window=window, epochs=0, memory=0, first_batch=False)
    # So is the headline case, with all that a loader does as an epoch begins.
    headline = Effort(window=window, epochs=2, least=0, longest_epoch=200 * window, memory=0, first_batch=False)

    def workload(name: str, task: Callable[[], Ids | NeighborTask], size: int, effort: Effort) -> Workload:
        return Workload(f"{name}, batch {size}", lambda: Job(task(), size, shuffle=True, seed=seed), effort)

    def sampling(
        name: str, fanouts: tuple[int, ...], size: int, nodes: int, degree: int, features: int, effort: Effort = windows
    ) -> Workload:
        def task() -> NeighborTask:
            attributes = {"x": torch.rand(nodes, features), LABELS: torch.randint(10, (nodes,))} if features else {}
            return NeighborTask(nodes, edges(nodes, degree), attributes, fanouts)

        hops = "-".join("all" if count < 0 else str(count) for count in fanouts)
        return workload(f"{name} {'with' if features else 'without'} features, fan-out {hops}", task, size, effort)

    def typed() -> Ids:
        parts = zip(("paper", "author", "venue"), torch.arange(nodes).tensor_split(3), strict=True)
        return Ids({key: torch.arange(len(part)) for key, part in parts})

    return [
        sampling("large graph", (10, 10), 1024, nodes, DEGREE, FEATURES, headline),
        sampling("large graph", (10, 10), 1024, nodes, DEGREE, 0),
        sampling("large graph", (10, 10), 128, nodes, DEGREE, 0),
        sampling("large graph", (15, 10, 5), 512, nodes, DEGREE, 0),
        sampling("small graph", (10, 10), 128, SMALL["nodes"], SMALL["degree"], SMALL["features"]),
        sampling("small graph", (-1, -1), 128, SMALL["nodes"], SMALL["degree"], 0),
        workload("ids in a tensor", lambda: Ids(torch.arange(nodes)), 1024, epochs),
        workload("ids in a dict", typed, 1024, epochs),
        workload("ids in a list", lambda: Ids(list(range(nodes))), 1024, epochs),
    ]


def measure_graphs(
    loader: str, cases: str | Sequence[str], nodes: int, window: float, workers: int | None, seed: int
) -> list[Case]:
    """A row for each case that matches. A loader that cannot run at all raises `UnavailableError`."""
    torch.manual_seed(seed)
    workloads = select(graph_workloads(nodes, seed, window), cases)
    return [measure_workload(loader, workload, workers, make_graph_contender) for workload in workloads]


def make_graph_contender(loader: str, job: Job) -> Contender:
    """The stock and tensorized loaders have contenders of their own for graphs."""
    kind = {"stock": StockGraphs, "tensorized": TensorizedGraphs}.get(loader)
    return kind(job) if kind else make_contender(loader, job)
