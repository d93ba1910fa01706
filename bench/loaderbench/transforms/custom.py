"""A fast form for any transform that changes an image in place, given as two plain functions."""

import inspect
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from loaderbench.randomness import Draws, derive
from loaderbench.transforms.image_spec import ImageSpec, UnfusedError, need
from loaderbench.transforms.stage import Size, Stage
from loaderbench.transforms.translate import Translation, register

_Kernel = TypeVar("_Kernel", bound=Callable[..., None])


class Samples:
    """What a `draw` function is given. `height` and `width` have an entry for each sample, and `len` counts them."""

    def __init__(self, draws: Draws, stream: int, spec: ImageSpec, height: Size, width: Size) -> None:
        self.spec = spec
        self.height = np.full(len(draws), height)
        self.width = np.full(len(draws), width)
        self._uniforms = (draws.uniform(derive(stream, call), 1)[0] for call in count())

    def __len__(self) -> int:
        return len(self.height)

    def uniform(self) -> np.ndarray:
        """A new number in [0, 1) for each sample. It depends on the seed, the epoch and the sample's position."""
        return next(self._uniforms)


def fuse(
    *classes: type, draw: Callable[..., Mapping[str, ArrayLike]], accepts: Callable[..., bool] = lambda spec: True
) -> Callable[[_Kernel], _Kernel]:
    """Decorate a Numba or NumPy function that does a transform's work on many images at once, in place.

    `TensorizedLoader` then calls `function(images, **parameters)` and not the transform, which must therefore keep an
    image's type, size and channels. `images` is a contiguous N x C x H x W array: uint8 for PIL images and uint8
    tensors, else float32. Each parameter is an array with one entry for each image.

    Args:
        classes: The transform's class, or several. Subclasses are not included.
        draw: Gives the parameters by name, each a number or an array with one entry for each sample. Its first
            argument is the samples, with `uniform()`, `height`, `width` and `spec`. Each further one gets the
            transform's attribute of that name, and an edit of it shows in the next batch. It runs ahead, for
            thousands of samples at once, so it may use nothing else that changes, and no other random numbers.
        accepts: Whether the function suits this input; if not, the transform runs unfused. Its first argument has
            `pil`, `dtype` ("uint8" or "float32") and `channels`, and any others name attributes as for `draw`.

    Example:
        ```python
        import loaderbench as lb
        import torch

        class RandomDim:
            def __init__(self, p):
                self.p = p

            def __call__(self, image):
                return image / 2 if torch.rand(()) < self.p else image

        def draw(samples, p):
            return {"chosen": samples.uniform() < p}

        @lb.fuse(RandomDim, draw=draw, accepts=lambda spec: spec.dtype == "float32")
        def dim(images, chosen):
            images[chosen] /= 2
        ```
    """
    if not classes or not all(isinstance(kind, type) for kind in classes):
        raise TypeError(f"fuse takes classes, not {classes}. Write @fuse(MyTransform, draw=...) above the function.")
    of_draw, of_accepts = (list(inspect.signature(function).parameters)[1:] for function in (draw, accepts))

    def attributes(transform: object) -> bytes | str:
        """Pickling makes a deep copy that is quick to compare. If it fails, this says why."""
        try:
            return pickle.dumps([{name: getattr(transform, name) for name in names} for names in (of_draw, of_accepts)])
        except Exception as error:
            return f"the attributes that its fast form names cannot be copied ({error})"

    def read(kernel: _Kernel, methods: Any, registered: Any, t: Any, spec: ImageSpec, stream: int) -> Translation:
        need(methods(type(t)) == registered, "its code was replaced after its fast form was registered")
        if isinstance(pickled := attributes(t), str):
            raise UnfusedError(pickled)
        for_draw, for_accepts = pickle.loads(pickled)
        need(accepts(spec, **for_accepts), "its fast form does not accept this input")
        return [_Custom(type(t).__name__, partial(draw, **for_draw), kernel, spec, stream)], spec

    def state(methods: Any, transform: object) -> object:
        return methods(type(transform)), attributes(transform)

    def decorate(kernel: _Kernel) -> _Kernel:
        for kind in classes:
            methods = attrgetter("__call__", *dict(inspect.getmembers(kind, inspect.isfunction)))
            register(kind, partial(read, kernel, methods, methods(kind)), partial(state, methods))
        return kernel

    return decorate


@dataclass(slots=True)
class _Parameters:
    arrays: dict[str, np.ndarray]

    def __getitem__(self, where: Any) -> "_Parameters":
        return _Parameters({name: array[where] for name, array in self.arrays.items()})


@dataclass
class _Custom(Stage):
    name: str
    parameters: Callable[[Samples], Mapping[str, ArrayLike]]
    kernel: Callable[..., Any]
    spec: ImageSpec
    stream: int
    in_place = True

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[_Parameters, Size, Size]:
        drawn = self.parameters(Samples(draws, self.stream, self.spec, height, width))
        if not isinstance(drawn, Mapping):
            raise TypeError(f"The draw function of {self.name} gave a {type(drawn).__name__}. Return a dict.")
        arrays = {}
        for name, value in drawn.items():
            array = arrays[name] = np.array(value) if np.ndim(value) else np.full(len(draws), value)
            if len(array) != len(draws):
                raise TypeError(f"{self.name}'s {name!r} has {len(array)} entries. Draw one for each sample.")
        return _Parameters(arrays), height, width

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: _Parameters) -> np.ndarray:
        result = self.kernel(images, **parameters.arrays)
        if result is not None and result is not images:
            raise TypeError(f"The fast form of {self.name} returned a result. Write it into `images` instead.")
        return images
