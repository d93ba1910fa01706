"""The interface between a plan and its kernels. Images are N x C x H x W arrays, whatever their order in memory."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from loaderbench.randomness import Draws
from loaderbench.transforms.image_spec import ImageSpec

# A height or width: one number if all samples share it, else an array.
Size = Any
ONLY_ROW = np.zeros(1, np.int64)  # the `rows` of a batch of one image


class Stage(ABC):
    """One kernel call. Drawing is apart from running, so parameters are made for thousands of samples at once."""

    gathers = False  # it has `reads`, and takes any rows of any layout; others need a contiguous batch to change
    writes = False  # it has `write`, which fills the batch in its final type and layout
    in_place = False
    erases = False  # it changes only a Box of each image
    bounds_size = False  # a large image gives a small result
    blank: tuple[float, ...] | None = None  # if it erases with one colour
    restrict: Any = None  # or a method that notes, in its parameters, the only box of each result that is read

    @property
    def steady(self) -> str | None:
        """What it does, by value, if that is the same for every sample in every epoch and leaves uint8 as uint8."""
        return None

    def result_channels(self, channels: int) -> int:
        """A steady stage that changes their number says so."""
        return channels

    def check(self, spec: ImageSpec) -> None:  # noqa: B027 (a stage that only moves pixels has nothing to check)
        """Raise UnfusedError unless the kernel gives the installed library's pixels, on such images."""

    def joined(self, following: "Stage") -> "Stage | None":
        """One stage for this and the following one, if one kernel call can do both."""
        return None

    @abstractmethod
    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[Any, Size, Size]:
        """The parameters, one row a sample, and the size of the result."""

    @abstractmethod
    def run(self, images: np.ndarray, rows: np.ndarray, parameters: Any) -> np.ndarray:
        """Transform `images[rows]`, whose results all have one size."""


def least(values: Any) -> Any:
    """Of an array, or of one number, on which NumPy's functions take microseconds."""
    return values.min() if type(values) is np.ndarray else values


def varies(size: Size) -> bool:
    return type(size) is not int and np.ndim(size) > 0


def table(count: int, *columns: Any, dtype: Any = np.int64) -> np.ndarray:
    """Parameters side by side. A column is an array, or one number for all."""
    parameters = np.empty((count, len(columns)), dtype)
    for at, column in enumerate(columns):
        parameters[:, at] = column
    return parameters


def columns(row: Any) -> Any:
    """Where each field of this NamedTuple lies in a `table` of it. To a kernel, `columns(Box).top` is a constant."""
    return row(*range(len(row._fields)))


class Box(NamedTuple):
    """The parameters of each stage that gathers, and of each that erases, begin with these."""

    top: Any
    left: Any
    height: Any
    width: Any


BOX = columns(Box)
