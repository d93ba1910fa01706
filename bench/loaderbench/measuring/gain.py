"""The gain that `diagnose` predicts, against the gain measured over whole epochs."""

from collections.abc import Iterable, Sequence
from functools import partial
from statistics import median
from time import perf_counter

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import transforms

import loaderbench as lb
from loaderbench.measuring import synthetic
from loaderbench.models import build_model
from loaderbench.results.record import Metric
from loaderbench.system.disturbance import Watch

Batch = Sequence[Tensor]
TOLERANCE = 0.2
ROUNDS = 3
BATCH_SIZE = 64


def measure_gain(
    model_name: str, jitter: float, batches: int, seconds: float, seed: int, watch: Watch | None = None
) -> list[Metric]:
    """The real gains come from a plain loop that shares no timing code with the doctor."""
    watch = watch or Watch()
    dataset = synthetic.array_dataset(batches * BATCH_SIZE, 32, 32)
    dataset.transform = transforms.Compose([transforms.ColorJitter(jitter, jitter, jitter), dataset.transform])
    model = build_model(model_name, (3, 32, 32), synthetic.CLASSES, seed)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch[0]), batch[1]).backward()
        optimizer.step()

    def epoch(loader: Iterable[Batch]) -> float:
        start = perf_counter()
        for batch in loader:
            step(batch)
        return perf_counter() - start

    stock = DataLoader(dataset, BATCH_SIZE, shuffle=True)
    ours = lb.TensorizedLoader(dataset, BATCH_SIZE, shuffle=True)
    loaders: dict[str, Iterable[Batch]] = {"stock": stock, "no loading": list(ours), "TensorizedLoader": ours}
    speed = watch.repeat(lambda: lb.diagnose(stock, step, seconds=seconds, correctness=False)).speed
    assert speed and speed.timing.gain and speed.timing.together and speed.tensorized and speed.tensorized.seconds
    tensorized = speed.timing.together / speed.tensorized.seconds
    predictions = {"no loading": speed.timing.gain, "TensorizedLoader": tensorized}
    rounds = [{name: watch.repeat(partial(epoch, loader)) for name, loader in loaders.items()} for _ in range(ROUNDS)]
    metrics = []
    for name, predicted in predictions.items():
        real = median(times["stock"] / times[name] for times in rounds)
        error = predicted / real - 1
        metrics += [
            Metric(name=f"{name}: predicted gain", value=predicted),
            Metric(name=f"{name}: real gain", value=real),
            Metric(name=f"{name}: error", value=error, percent=True, at_least=-TOLERANCE, at_most=TOLERANCE),
        ]
    return [metric.model_copy(update={"timed": True}) for metric in metrics]
