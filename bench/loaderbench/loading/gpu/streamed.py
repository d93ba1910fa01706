"""Batches that the host makes. Where the transform allows it they travel as uint8, and the device finishes them."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

from loaderbench.jit.buffers import Buffers
from loaderbench.loading.fetcher import Fetched, Fetcher
from loaderbench.loading.gpu.kernel_arguments import (
    KernelArguments,
    OffDeviceError,
    check_fused,
    mixed,
    only,
    stages_of,
    tabulate,
)
from loaderbench.loading.gpu.launch import Launcher, kernel_for
from loaderbench.loading.gpu.transfer import Transfer
from loaderbench.loading.output import Arriving
from loaderbench.loading.workers.threads import Outcomes
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.transforms.compose import flatten
from loaderbench.transforms.image_spec import ImageSpec
from loaderbench.transforms.output_format import Format
from loaderbench.transforms.pipeline import Pipeline
from loaderbench.transforms.plan import Plan
from loaderbench.transforms.translate import translate

Send = Callable[[BatchIndices, Any], Arriving]


def send_whole(device: torch.device, job: BatchIndices, batch: Any) -> Arriving:
    return Arriving(Transfer(batch, device).receive)


class SplitTransform:
    """The transform, cut where it turns to floats. `host` makes the batches up to there. Raises OffDeviceError."""

    def __init__(self, whole: Fetcher, buffers: Buffers, device: torch.device) -> None:
        check_fused(whole)
        if len(whole.pipelines) < len(whole.leaves):
            raise OffDeviceError("a TensorDataset has no transform")
        self._whole = whole
        self._device = device
        tails: list[Plan] = []

        def head(transform: Any, form: ImageSpec, output: Format, buffers: Buffers) -> Pipeline:
            transforms, tail = _cut(flatten(transform), form)
            tails.append(tail)
            return Pipeline(v2.Compose([*transforms, v2.ToImage()]), form, output, buffers)

        self.host = Fetcher(replace(whole.config, batch_transform=None, output=Format()), buffers, head)
        self._tail = tails[0]
        self._arguments = only([KernelArguments.of(tail, whole.config.output) for tail in tails], "scaling or erasing")
        only([(window.moves, erase) for window, erase, _ in map(stages_of, tails)], "the steps on floats")
        if self._arguments.dtype == "uint8":
            raise OffDeviceError("they are uint8")

    def describe(self) -> str:
        return f"batches travel as uint8 and are finished by {kernel_for(self._device).description}"

    def send(self, job: BatchIndices, batch: Any) -> Arriving:
        if self._whole.rows(job) is None:  # it went through `__getitem__`, and so through the whole transform
            return self._remade(job)
        images, *fields = batch
        table, size = tabulate(self._tail, job.draws(), np.arange(len(job)), images.shape[2:])
        try:
            fields, blend = mixed(self._whole.mix, fields, job, size)
        except OffDeviceError:
            return self._remade(job)
        transfer = Transfer([images, table, *fields], self._device)
        launcher = Launcher(self._arguments, size, self._device)

        def complete() -> Any:
            images, table, *fields = transfer.receive()
            return [launcher.make(images, table, 0, len(images), blend), *fields]

        return Arriving(complete)

    def _remade(self, job: BatchIndices) -> Arriving:
        return send_whole(self._device, job, self._whole.finish(self._whole.prepare(job)).work)


def _cut(transforms: list[Any], form: ImageSpec) -> tuple[list[Any], Plan]:
    """The transforms on uint8, and the plan of the others. Each keeps its place, and so its random numbers."""
    head = []
    steps = []
    at_cut = form
    for at, transform in enumerate(transforms):
        more, form = translate(transform, form, stream=at)
        if form.dtype == "uint8":
            head.append(transform)
            at_cut = form
        else:
            steps += more
    tail = Plan(steps, at_cut, form, form.dtype, channels_last=False)
    stages_of(tail)
    if any(
        stage.writes and stage.crops for stage in tail.stages
    ):  # whole photos do not stack, and would be more to send
        raise OffDeviceError("the transform pads or crops after it has turned to floats")
    return head, tail


def streamed(outcomes: Outcomes, send: Send, ahead: bool) -> Outcomes:
    """With `ahead`, a batch's copy starts before the batch before it is handed over, and so overlaps that step."""
    held: list[tuple[BatchIndices, Fetched | Exception]] = []
    with closing(outcomes):
        try:
            for job, outcome in outcomes:
                held.append((job, _sent(outcome, send)))
                del outcome
                if len(held) > ahead:
                    yield held.pop(0)
        except Exception:  # a sampler or a worker failed: the batch before that is still due
            while held:
                yield held.pop(0)
            raise
    while held:
        yield held.pop(0)


def _sent(outcome: Fetched | Exception, send: Send) -> Fetched | Exception:
    if isinstance(outcome, Exception) or (outcome.skipped and not len(outcome.job)):
        return outcome
    try:
        return replace(outcome, work=send(outcome.job, outcome.work))
    except Exception as error:
        return error
