"""The other code that meets a GPU: ids, graphs, the profiler, the doctor and the plain-torch loader."""

import copy
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torchvision import transforms as T

import loaderbench as lb
from loaderbench.contenders.contender import Job
from loaderbench.contenders.plain_torch import PlainTorch
from loaderbench.diagnosis.timer import BucketTimer
from loaderbench.gpu_check import paths
from loaderbench.gpu_check.checks.check import Check, assert_alike, expect, keep_busy, optional
from loaderbench.gpu_check.checks.datasets import SAMPLES, images, pair
from loaderbench.system.synchronize import CudaWork
from loaderbench.system.timing import finished_clock
from loaderbench.torch_internals import tree_map

GRAPHS = "graphs on the GPU"


def _ids(device: torch.device) -> None:
    for ids in (torch.arange(1000), {"a": torch.arange(50, dtype=torch.int32), "b": torch.arange(140).view(70, 2)}):
        there = tree_map(lambda tensor: tensor.to(device), ids)
        ours, host = (lb.TensorizedIds(each, 32, shuffle=True, seed=0) for each in (there, ids))
        assert_alike(ours, host, device)
        ours.load_state_dict(host.state_dict())
        assert_alike(ours, host, device)


def _graphs(device: torch.device) -> list[str]:
    data = optional("torch_geometric.data")
    loaders = optional("loaderbench.graphs.neighbor_loader")
    chance = torch.Generator().manual_seed(0)
    graph = data.Data(
        x=torch.rand(50, 4, generator=chance),
        edge_index=torch.randint(50, (2, 300), generator=chance),
        edge_attr=torch.rand(300, 2, generator=chance),
        y=torch.arange(50),
    )

    def batches(graph: Any) -> list[Any]:
        loader = loaders.NeighborLoader(graph, [3, 2], graph.y < 30, batch_size=8, shuffle=True, seed=0)
        return [(batch.x, batch.edge_index, batch.edge_attr, batch.y) for batch in loader]

    assert_alike(batches(graph.clone().to(device)), batches(graph), device)
    return [GRAPHS]


def _launch_much(device: torch.device) -> None:
    for _ in range(10):
        keep_busy(device)


def _expect_idle(device: torch.device, who: str) -> None:
    expect(torch.cuda.current_stream(device).query(), f"{who} did not wait for the GPU")


def _clocks(device: torch.device) -> None:
    """The profiler's timer needs no ignite."""
    _launch_much(device)
    finished_clock()()
    _expect_idle(device, "the doctor's clock")
    for each_change in (True, False):
        timer = BucketTimer(lambda: 0.0, CudaWork().wait, each_change)
        with timer.running("engine"):
            timer.call("step", _launch_much, device)
            if not each_change:
                timer.totals()
            _expect_idle(device, "the profiler's timer")


def _profiler(device: torch.device) -> None:
    ignite = optional("ignite.engine")
    trainer = ignite.Engine(lambda engine, batch: _launch_much(device))
    trainer.add_event_handler(ignite.Events.ITERATION_COMPLETED, lambda: _expect_idle(device, "the profiler"))
    optional("loaderbench.diagnosis.profiler").TimeProfiler().attach(trainer)
    trainer.run(range(3))


def _doctor(device: torch.device) -> None:
    model = torch.nn.Linear(3 * 20 * 20, SAMPLES).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    weights = copy.deepcopy(model).cpu().state_dict()

    def step(batch: list[torch.Tensor]) -> None:
        optimizer.zero_grad()
        cross_entropy(model(batch[0].flatten(1)), batch[1]).backward()
        optimizer.step()

    diagnosis = lb.diagnose(pair(images(), 10)[0], step, seconds=0.3)
    expect(diagnosis.speed and diagnosis.speed.timing.step, "the step was not timed")
    expect(not any(note.startswith("Could not") for note in diagnosis.notes), " ".join(diagnosis.notes))
    assert_alike([model.state_dict()], [weights], device)


def _plain_torch(device: torch.device) -> None:
    dataset = images(T.Compose([T.RandomHorizontalFlip(1), T.ToTensor(), T.Normalize([0.5] * 3, [0.25] * 3)]))
    loader = PlainTorch(Job(dataset, 6, device=device, channels_last=True)).loader(0)
    assert_alike(map(list, loader), DataLoader(dataset, 6), device)


CHECKS = {
    "ids": Check(_ids),
    "graphs": Check(_graphs, (GRAPHS,)),
    "the clocks wait for the GPU": Check(_clocks),
    "the profiler under ignite": Check(_profiler),
    "the doctor": Check(_doctor, (paths.RESIDENT_ARRAY,)),
    "the plain-torch loader": Check(_plain_torch),
}
