"""A plan as the device's kernel takes it: constants, and a table with one line of parameters a sample."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from loaderbench.loading.fetcher import Fetcher
from loaderbench.loading.sources.source import ImageSource
from loaderbench.randomness import Draws
from loaderbench.sampling.batch_indices import BATCH, BatchIndices
from loaderbench.transforms.families.erase import Erase
from loaderbench.transforms.families.mix import Mix, soft_labels
from loaderbench.transforms.families.window import Border, Scale, Window
from loaderbench.transforms.families.window.kernel import CONSTANT, VIEW
from loaderbench.transforms.output_format import Format
from loaderbench.transforms.plan import Plan

NOT_ERASED, ERASED_FLAT, ERASED_NOISY = range(3)


class OffDeviceError(Exception):
    """Some work has to stay on the host. The message says why."""


@dataclass(frozen=True)
class KernelArguments:
    """A window, an erasing and a second scaling. `numbers` has one column a channel, and these rows:

    the border's fill, the window's scale and offset, the erased value, and the scale and offset after the erasing.
    """

    numbers: tuple[tuple[float, ...], ...]
    border: int
    erasing: int
    dtype: str
    channels_last: bool

    @classmethod
    def of(cls, plan: Plan, output: Format) -> "KernelArguments":
        window, erase, after = stages_of(plan)
        border, before = window.border or Border(CONSTANT, (0.0,)), window.scaling or Scale()
        value = 0.0 if erase is None or erase.value is None else erase.value
        rows: Any = border.fill, before.scale, before.offset, value, after.scale, after.offset
        numbers = tuple(tuple(np.broadcast_to(row, plan.channels).tolist()) for row in rows)
        erasing = NOT_ERASED if erase is None else ERASED_NOISY if erase.value is None else ERASED_FLAT
        return cls(numbers, border.mode, erasing, output.dtype_for(plan.dtype), output.channels_last)


def stages_of(plan: Plan) -> tuple[Window, Erase | None, Scale]:
    """The window, the erasing, and the scaling after it."""
    match plan.stages:
        case [window] if window.writes:
            return window, None, Scale()
        case [window, erase] if window.writes and erase.erases:
            return window, erase, Scale()
        case [window, erase, last] if window.writes and erase.erases and last.writes and not last.moves:
            return window, erase, last.scaling or Scale()
    raise OffDeviceError("the transform is more than flips, padding, crops, scaling and one erasing after them")


def tabulate(plan: Plan, draws: Draws, rows: np.ndarray, size: Any) -> tuple[torch.Tensor, tuple[int, int]]:
    """The table for `rows` of images of `size`, and the size of the results.

    A line is: row, top, left, flip y, flip x; and with an erasing, its top, left, height, width and seed.
    """
    drawn = plan.draw(draws, *size)
    views, boxes = drawn.parameters[0], drawn.parameters[1:2]
    corners = views[:, VIEW.top : VIEW.left + 1]
    flips = views[:, VIEW.flip_y : VIEW.flip_x + 1]
    lines = np.concatenate([rows[:, None], corners, flips, *boxes], axis=1, dtype=np.int64)
    return torch.from_numpy(lines), (int(drawn.height), int(drawn.width))


class Blend(NamedTuple):
    """Inside the box, an image is `own` of itself and `other` of the image before it."""

    top: int
    left: int
    bottom: int
    right: int
    own: float
    other: float


def mixed(
    mix: Mix | None, fields: list[Any], job: BatchIndices, size: tuple[int, int]
) -> tuple[list[Any], Blend | None]:
    """The fields that follow the images, as the batch transform leaves them, and what it does to the images."""
    if mix is None:
        return fields, None
    if not mix.takes([torch.from_numpy(np.empty((0, 1, *size), np.float32)), *fields]):
        raise OffDeviceError("the labels to mix are not class numbers below num_classes")
    option, share, box = mix.draw(job.batch_seed(BATCH), *size)
    blend = Blend(0, 0, *size, share, 1.0 - share) if box is None else Blend(*box, 0.0, 1.0)
    return [soft_labels(fields[0].numpy(), option.num_classes, share)], blend


def first_job() -> BatchIndices:
    return BatchIndices(0, range(1), np.zeros(1, np.int64))


def first_fields(leaf: ImageSource) -> list[Any]:
    """The fields that follow the image, for a batch of the first sample. No pixel is read."""
    job = first_job()
    if leaf.target_transform is not None:
        raise OffDeviceError("the dataset has a target_transform")
    return leaf.finish(job, job.indices, None, collated=True)[1:]


def check_fused(fetcher: Fetcher) -> None:
    """Users' code must see host tensors, as under DataLoader, so the device can take over only where there is none."""
    if fetcher.source is None:
        raise OffDeviceError(fetcher.reason)
    if fetcher.runs_user_code:
        raise OffDeviceError("a transform or collate_fn is unfused")
    if not all(leaf.size for leaf in fetcher.leaves):
        raise OffDeviceError("the dataset or a part of it is empty")
    if any(pipeline.first.spec.pil for pipeline in fetcher.pipelines):
        raise OffDeviceError("the transform gives PIL images")
    if fetcher.config.batch_transform is not None:
        for leaf in fetcher.leaves:
            if fetcher.mix is None or not isinstance(leaf, ImageSource) or leaf.pipeline.first.plan.dtype != "float32":
                raise OffDeviceError("batch_transform runs on the host")
            mixed(fetcher.mix, first_fields(leaf), first_job(), (1, 1))


def only(values: Any, what: str) -> Any:
    """The one value that all parts of the dataset share."""
    first, *others = values
    if any(other != first for other in others):
        raise OffDeviceError(f"the parts of the ConcatDataset differ in {what}")
    return first
