"""Run under torchrun, with a folder. It leaves an interrupted run in the subfolder `left`."""

import sys
from pathlib import Path

import ignite.distributed as idist
import torch
from ignite.engine import Events

from loaderbench.parallel.collectives import gathered
from loaderbench.training.graphs import Clusters, Injection, Neighbours, add_pseudo_labels
from loaderbench.training.graphs.sampling import stock_ids
from loaderbench.training.trainer import Stage
from tests.training.graphs.scenes import new_trainer


def staged(sampling):
    stages = [Stage(2), Stage(3, lambda trainer: add_pseudo_labels(trainer.model, trainer.task, 3))]
    return new_trainer(sampling=sampling, attack=Injection(2, 5, 2), stages=stages)


def interrupt(sampling, folder):
    trainer = staged(sampling)
    trainer.engine.add_event_handler(Events.EPOCH_COMPLETED(once=3), trainer.engine.terminate)
    trainer.fit(folder)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    idist.initialize("gloo")
    for sampling in (Neighbours(10), Neighbours(10, ids=stock_ids), Clusters(2, 30)):  # many clusters have no label
        whole = staged(sampling).fit()
        interrupt(sampling, folder / "resumed")
        resumed = staged(sampling).fit(folder / "resumed")
        for weights in gathered(resumed.model.state_dict()):
            torch.testing.assert_close(weights, whole.model.state_dict(), rtol=0, atol=0)
        graph = whole.task.graph
        right = whole.model(graph.x, graph.edge_index).argmax(1) == graph.y
        assert whole.evaluate(whole.task.split("val"))["accuracy"] == right[graph.val_mask].sum().item() / 31
    interrupt(Neighbours(10), folder / "left")
    idist.finalize()
    threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    assert not any("gloo" in name for name in threads)  # one that is left can abort the exit
