"""What test_two_ranks.py has each rank observe, at the end of its notebook."""

import json
import os
import time
from importlib.util import find_spec

import torch
from ignite.engine import Engine
from ignite.metrics import Accuracy

from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import UnsupportedError
from loaderbench.contenders.prepared import prepared
from loaderbench.parallel.collectives import from_first, gathered, own_rank, per_rank
from loaderbench.training.evaluation import evaluated
from tests.contenders.jobs import array_job, normalised

LOADERS = ["stock", "tensorized", "replay", *(["ffcv"] if find_spec("ffcv") else [])]


def loader_of(name, count, **options):
    return make_contender(name, array_job(normalised(), count, batch_size=4, ranks=2, **options)).loader(
        int(name == "ffcv")
    )


def labels_of(loader):
    return [labels.tolist() for _, labels in loader]


def only_the_first_right(loader):
    evaluator = Engine(lambda engine, batch: (torch.eye(5)[[0] * len(batch[1])], batch[1]))
    Accuracy().attach(evaluator, "accuracy")
    return evaluated(evaluator, loader)["accuracy"]


def error_of(function, kind):
    try:
        function()
    except kind as error:
        return str(error)


def write_slowly(path):
    time.sleep(0.3)
    path.write_text("prepared")


def observe(path, network):
    seen = {"pid": os.getpid(), "weights": [value.sum().item() for value in network.state_dict().values()]}
    for name in LOADERS:
        training = loader_of(name, 23, shuffle=True, drop_last=True)
        seen[name] = {
            "epochs": [labels_of(training), labels_of(training)],
            "length": len(training),
            "validation": labels_of(loader_of(name, 9)),
            "accuracies": [only_the_first_right(loader_of(name, count)) for count in (5, 1)],
        }
    seen["cached"] = prepared(array_job(None), "slow", (), write_slowly).cached
    seen["unsharded"] = error_of(lambda: loader_of("copy", 9), UnsupportedError)
    seen["odd batch"] = error_of(lambda: per_rank(7), ValueError)
    seen["first's error"] = error_of(lambda: from_first(lambda: int(f"rank {own_rank()}")), ValueError)
    everything = gathered(seen)
    from_first(lambda: path.write_text(json.dumps(everything)))
