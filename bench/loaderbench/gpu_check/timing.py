"""The loaders alone and under ResNet-9, in rounds of one epoch each, on generated images of CIFAR-10's size."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count, cycle, islice
from typing import Any
from unittest import mock

import torch
from torch.nn.functional import cross_entropy

from loaderbench.contenders.contender import Batches, Job
from loaderbench.contenders.plain_torch import PlainTorch
from loaderbench.data.arrays import ArrayDataset
from loaderbench.diagnosis.speed.replay import cache_batches
from loaderbench.gpu_check import paths
from loaderbench.gpu_check.checks.check import expect
from loaderbench.gpu_check.record import EXPERIMENTS, OURS, PLAIN, REPLAY
from loaderbench.loading.gpu.device_cache import LIMIT_VARIABLE
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.measuring.synthetic import CLASSES, arrays
from loaderbench.models import build_model
from loaderbench.system.disturbance import Watch
from loaderbench.system.timing import finished_clock
from loaderbench.training.augmentations import build_transform

AUGMENTATION = "flip-shift-cutout"
# The images alone, those in training, the batch size and the model. A rehearsal's only have to be quick.
_WORK = {"cuda": (50_000, 10_240, 512, "resnet9"), "cpu": (64, 16, 8, "lenet")}
_ROUNDS = {"cuda": range(6, 61), "cpu": range(6, 7)}
_PATHS = {"resident": paths.RESIDENT_ARRAY, "streamed": paths.AS_UINT8}

Round = dict[str, tuple[float, Any]]  # each loader's seconds, and what its epoch returned


def time_loaders(experiment: str, device: torch.device, seconds: float) -> dict[str, dict[str, Any]]:
    """The fields of each loader's record. The device is waited for only between epochs."""
    images, trained, batch_size, model = _WORK[device.type]
    jobs = [_job(size, batch_size, device) for size in (images, trained)]
    rounds = partial(_rounds, _ROUNDS[device.type])
    with mock.patch.dict(os.environ, {LIMIT_VARIABLE: "0" if experiment == "streamed" else "1024"}):
        loaders = _loaders(experiment, jobs[0])
        explanation = str(loaders[OURS].explain()).splitlines()[-1]
        alone, disturbance = rounds({name: partial(_drain, one) for name, one in loaders.items()}, seconds / 4)
        loaders = _loaders(experiment, jobs[1])
        epochs = {name: partial(_trainer(model, device), one) for name, one in loaders.items()}
        training, training_disturbance = rounds(epochs, seconds * 3 / 4)

    def fields(name: str) -> dict[str, Any]:
        case = {"images": jobs[0].images, "epoch_seconds": [each[name][0] for each in alone]}
        ratios = [each[REPLAY][0] / each[name][0] for each in training] if name != REPLAY else []
        return {
            "parameters": {"data": "generated", "model": model, "augmentation": AUGMENTATION, "batch_size": batch_size},
            "notes": [explanation] if name == OURS else [],
            "cases": [case | {"disturbance": disturbance}],
            "training": {
                "images": jobs[1].images,
                "epochs": [{"seconds": each[name][0], "loss": float(each[name][1])} for each in training],
                "replay_ratios": ratios,
                "disturbance": training_disturbance,
                "epochs_disturbance": training_disturbance,
            },
        }

    return {name: fields(name) for name in loaders}


def _job(images: int, batch_size: int, device: torch.device) -> Job:
    transform = build_transform(AUGMENTATION, (32, 32), [0.5] * 3, [0.25] * 3)
    dataset = ArrayDataset(*arrays(images, 32, 32, 3), transform=transform)
    return Job(dataset, batch_size, shuffle=True, drop_last=True, device=device, channels_last=True)


def _loaders(experiment: str, job: Job) -> dict[str, Any]:
    ours = TensorizedLoader(job.dataset, job.batch_size, True, drop_last=True, channels_last=True, device="cuda")
    with paths.watching() as taken:
        cached = cache_batches(ours, job.batches)
    expect(_PATHS[experiment] in taken, f"the loader took other paths than the one to be timed: {sorted(taken)}")
    loaders: dict[str, Any] = {OURS: ours, REPLAY: list(islice(cycle(cached), job.batches))}
    if PLAIN in EXPERIMENTS[experiment]:
        loaders[PLAIN] = PlainTorch(job).loader(0)
    return loaders


def _drain(loader: Batches) -> None:
    for _ in loader:
        pass


def _trainer(name: str, device: torch.device) -> Callable[[Batches], torch.Tensor]:
    """An epoch in float16. It has no loss scaler, which would wait for the device at each step."""
    model = build_model(name, (3, 32, 32), CLASSES, 0).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def epoch(loader: Batches) -> torch.Tensor:
        for images, labels in loader:
            with torch.autocast(device.type, enabled=device.type == "cuda"):
                loss = cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.detach()

    return epoch


def _rounds(allowed: range, epochs: Mapping[str, Callable[[], Any]], seconds: float) -> tuple[list[Round], str]:
    """Rounds for about `seconds`, and what disturbed them. The order turns, so that a steady drift cancels."""
    clock = finished_clock()
    names = list(epochs)
    turns = count()

    def one_round() -> Round:
        first = next(turns) % len(names)
        times = {}
        for name in names[first:] + names[:first]:
            start = clock()
            result = epochs[name]()
            times[name] = clock() - start, result
        return times

    def enough(rounds: Sequence[Round]) -> bool:
        late = time.monotonic() - started
        if len(rounds) < allowed[0]:
            return late > 2 * seconds and len(rounds) >= len(names)  # a slow GPU gets a wider interval
        return len(rounds) >= allowed[-1] or late > seconds

    one_round()  # compiling, and the first allocations
    started = time.monotonic()
    watch = Watch(paired=True)
    return watch.series(one_round, enough), watch.disturbance
