"""The interface between a plan and its kernels."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from loaderbench.randomness import Draws
from loaderbench.transforms.image_spec import ImageSpec

# A height or width: one number if all samples share it, else an array.
Size = Any


class Stage(ABC):
    """One kernel call. Drawing is apart from running, so parameters are made for thousands of samples at once."""

    gathers = False  # it reads any rows of any layout; other stages need a contiguous batch that they may change
    in_place = False

    def check(self, form: ImageSpec) -> None:  # noqa: B027 (a stage that only moves pixels has nothing to check)
        """Raise UnfusedError unless the kernel gives the installed library's pixels, on images of this form."""

    @abstractmethod
    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[Any, Size, Size]:
        """The parameters, one row a sample, and the size of the result."""

    @abstractmethod
    def run(self, images: np.ndarray, rows: np.ndarray, parameters: Any) -> np.ndarray:
        """Transform `images[rows]`, whose results all have one size."""


def table(count: int, *columns: Any, dtype: Any = np.int64) -> np.ndarray:
    """Parameters side by side. A column is an array, or one number for all."""
    parameters = np.empty((count, len(columns)), dtype)
    for at, column in enumerate(columns):
        parameters[:, at] = column
    return parameters
