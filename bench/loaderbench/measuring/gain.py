"""The gain that `diagnose` predicts, against the gain measured over whole epochs.

Run as `python -m loaderbench.measuring.gain [PATH]`, which also writes the table to PATH.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import transforms

from loaderbench.data.arrays import ArrayDataset
from loaderbench.diagnosis.doctor import diagnose
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.models import build_model
from loaderbench.results.tables.document import Heading, table_of, to_markdown

TOLERANCE, ROUNDS, BATCH_SIZE = 0.2, 3, 64


def measure(name: str, model_name: str, steps: list[Any], batches: int) -> dict[str, str]:
    """The real gains come from a plain loop that shares no timing code with the doctor."""
    random, count = np.random.default_rng(0), batches * BATCH_SIZE
    transform = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])
    images, labels = random.integers(0, 256, (count, 32, 32, 3), np.uint8), random.integers(0, 10, count)
    dataset = ArrayDataset(images, labels, transform=transform)
    model = build_model(model_name, (3, 32, 32), 10)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(batch: Any) -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch[0]), batch[1]).backward()
        optimizer.step()

    def epoch(loader: Iterable[Any]) -> float:
        start = perf_counter()
        for batch in loader:
            step(batch)
        return perf_counter() - start

    stock, ours = (kind(dataset, BATCH_SIZE, shuffle=True) for kind in (DataLoader, TensorizedLoader))
    cached = list(ours)
    diagnosis = diagnose(stock, step, seconds=5, correctness=False)
    speed: Any = diagnosis.speed
    rounds = [[epoch(loader) for loader in (cached, stock, ours)] for _ in range(ROUNDS)]
    row = {"Job": name, "Verdict": diagnosis.codes[0]}
    predictions = {"No loading": speed.pace.gain, "TensorizedLoader": speed.pace.together / speed.tensorized.seconds}
    for (title, predicted), column in zip(predictions.items(), (0, 2), strict=True):
        real = median(times[1] / times[column] for times in rounds)
        error = predicted / real - 1
        row[f"{title}: predicted"], row[f"{title}: real"] = f"{predicted:.2f}x", f"{real:.2f}x"
        row[f"{title}: error"] = f"{error:+.0%}{'' if abs(error) <= TOLERANCE else ' (MISS)'}"
    return row


def main() -> int:
    crop = [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip()]
    rows = [
        measure("LeNet; crop, flip, colour jitter", "lenet", [*crop, transforms.ColorJitter(0.4, 0.4, 0.4)], 40),
        measure("small ResNet; no augmentation", "resnet-small", [], 10),
    ]
    method = (
        f"Written by python -m loaderbench.measuring.gain, with torch {torch.__version__} on "
        f"{torch.get_num_threads()} threads. A gain is training speed over that with a stock DataLoader without "
        f"workers, at batch size {BATCH_SIZE}. Real gains are medians of {ROUNDS} interleaved rounds of whole epochs."
    )
    text = to_markdown([Heading("Predicted and real gain", 1), method, table_of(rows, labels=2)])
    print(text, end="")
    for path in sys.argv[1:2]:
        Path(path).write_text(text, encoding="utf-8")
    return int("MISS" in text)


if __name__ == "__main__":
    sys.exit(main())
