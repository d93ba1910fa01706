"""One batch and one step of training, as compare_loaders will take them. `preflight.py` runs this as a program."""

import json
import os
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import default_collate

from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Job, UnavailableError, UnsupportedError
from loaderbench.data.fingerprint import digest_of
from loaderbench.data.spread import spread_indices
from loaderbench.diagnosis.user_code import is_users_file
from loaderbench.models import build_model
from loaderbench.own.data import describe_tensors, gives_tensors, open_splits, sample_digest
from loaderbench.own.paths import import_paths, is_import_path, load
from loaderbench.training.augmentations import build_transform, describe_images
from loaderbench.training.placement import Placement
from loaderbench.training.recipes import Recipe, recipe_for


class BlamedError(Exception):
    """The message names the parameter at fault, and the user's lines of the traceback."""


@dataclass(frozen=True)
class OpenedData:
    train: Any
    val: Any
    shape: tuple[int, int, int]
    recipe: Recipe
    digest: str


def dry_run(jobs: Sequence[Mapping[str, Any]], train: bool) -> str:
    """Returns a digest of the user's datasets."""
    paths = {value: name for job in jobs for name, value in import_paths(job).items()}
    digests = set()
    for path, name in paths.items():
        with _blame(name, path):
            load(path)
    for job in jobs if train else ():
        with _blame("data", job["data"]):
            opened = _open(job["data"], job.get("augmentation"))
        digests.add(opened.digest)
        model, loader = job.get("model") or opened.recipe.model, job["loader"]
        with _blame("model", model):
            _step(opened, model, Placement(job.get("device", "auto"), channels_last=job.get("channels_last", True)))
        if is_import_path(loader):
            with _blame("loader", loader):
                _first_batch(opened, loader, job.get("batch_size") or opened.recipe.batch_size)
    return digest_of(sorted(digests))


@cache
def _open(data: str, augmentation: str | None) -> OpenedData:
    train, val = open_splits(data)
    recipe = recipe_for(data, train.classes, augmentation=augmentation)
    digest = sample_digest([train, val]) if is_import_path(data) else ""
    if gives_tensors(train):
        if augmentation:
            raise ValueError("It has a transform of its own, so leave `augmentation` out.")
        describe_tensors(val)
        return OpenedData(train, val, describe_tensors(train)[0], recipe, digest)
    if len({split[index][0].size for split in (train, val) for index in spread_indices(len(split), 1000)}) > 1:
        raise ValueError("Its images have different sizes. Give it a transform that resizes them and ends in ToTensor.")
    shape, mean, std = describe_images(train)
    train.transform = val.transform = build_transform(recipe.augmentation, shape[1:], mean, std)
    if not gives_tensors(train):
        raise ValueError(f"{type(train).__name__} does not apply its .transform. Call it in __getitem__.")
    return OpenedData(train, val, shape, recipe, digest)


def _step(opened: OpenedData, model: str, place: Placement) -> None:
    classes = len(opened.train.classes)
    network = place.model(build_model(model, opened.shape, classes))
    images, labels = place.batch(default_collate([opened.train[0], opened.train[len(opened.train) - 1]]))
    logits = network(images)
    if not isinstance(logits, torch.Tensor) or logits.ndim != 2 or logits.shape[1] < classes:
        found = tuple(logits.shape) if isinstance(logits, torch.Tensor) else f"a {type(logits).__name__}"
        raise ValueError(f"For 2 images it gives {found}. Return one score for each of the {classes} classes.")
    cross_entropy(logits, labels).backward()


def _first_batch(opened: OpenedData, loader: str, batch_size: int) -> None:
    training = Job(opened.train, min(batch_size, len(opened.train)), shuffle=True, drop_last=True)
    for job in (training, replace(training, dataset=opened.val, shuffle=False, drop_last=False)):
        try:
            contender = make_contender(loader, job)
            batch = next(iter(contender.loader(contender.worker_counts()[0])))
        except (UnavailableError, UnsupportedError):
            return  # its row will say so
        size = min(job.batch_size, len(job.dataset))
        wanted = [(size, *describe_tensors(job.dataset)[0]), (size,)]
        found = [tuple(getattr(part, "shape", ())) for part in batch] if isinstance(batch, tuple | list) else None
        if found != wanted:
            raise ValueError(
                f"Its batch is {found or type(batch).__name__}. Yield (images, labels) of shapes {wanted}."
            )


@contextmanager
def _blame(name: str, value: object) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
        is_ours = isinstance(error, ValueError | FileNotFoundError) and not frames
        cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
        lines = "".join(traceback.format_list(frames))
        raise BlamedError(f"{name} {os.path.basename(str(value))}: {cause}\n{lines}".rstrip()) from None


if __name__ == "__main__":
    _exchange = Path(sys.argv[1])
    try:
        _answer = {"digest": dry_run(**json.loads(_exchange.read_text()))}
    except BlamedError as _error:
        _answer = {"error": str(_error)}
    _exchange.write_text(json.dumps(_answer))
    os._exit(0)  # a loader's threads must not keep the process alive
