"""Reading a torchvision transform, v1 or v2, so that a peer's pipeline can be derived from it."""

from dataclasses import dataclass
from typing import Any

import torch

from loaderbench.contenders.contender import Job, UnsupportedError
from loaderbench.transforms.compose import flatten


def kind(step: Any) -> str | None:
    """torchvision's name for a step. A subclass has none, since it may do anything."""
    return type(step).__name__ if type(step).__module__.startswith("torchvision.transforms") else None


def unsupported(step: Any, detail: str = "") -> UnsupportedError:
    name = getattr(step, "__name__", type(step).__name__)
    return UnsupportedError(f"No operation for {name}{' ' if detail else ''}{detail}.")


def refuse_other_transforms(job: Job) -> None:
    if job.batch_transform is not None or job.dataset.target_transform is not None:
        raise UnsupportedError("It has no operation for a batch transform or a target transform.")


@dataclass(frozen=True)
class Scaling:
    """The float32 output is `(pixel - mean) / std`, on pixels from 0 to 255, with one value or one a channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (255.0,)

    def spread(self, channels: int) -> "Scaling":
        """The same with one value a channel."""
        return Scaling(self.mean * (channels // len(self.mean)), self.std * (channels // len(self.std)))


def split_scaling(transform: Any) -> tuple[list[Any], Scaling | None, list[Any]]:
    """The steps on uint8 pixels, the conversion to float32 (None if there is none), and the steps after it."""
    before: list[Any] = []
    after: list[Any] = []
    scaling, tensor = None, False
    for step in flatten(transform):
        name = kind(step)
        if name in ("ToImage", "PILToTensor", "ToPureTensor"):
            tensor = True
        elif name in ("ToTensor", "ToDtype", "ConvertImageDtype") and scaling is None:
            if getattr(step, "dtype", torch.float32) != torch.float32:
                raise unsupported(step, f"to {step.dtype}")
            tensor = tensor or name == "ToTensor"
            scaling = Scaling() if getattr(step, "scale", True) else Scaling(std=(1.0,))
        elif name == "Normalize" and scaling is not None and not after:
            mean, std = (torch.as_tensor(values, dtype=torch.float64).view(-1) for values in (step.mean, step.std))
            shift, unit = (torch.tensor(values, dtype=torch.float64) for values in (scaling.mean, scaling.std))
            scaling = Scaling(tuple((shift + mean * unit).tolist()), tuple((std * unit).tolist()))
        else:
            (before if scaling is None else after).append(step)
    if not tensor:
        raise UnsupportedError("The transform gives no tensor. End it with ToTensor, or ToImage and ToDtype.")
    return before, scaling, after


def sides(size: Any) -> tuple[int, ...]:
    """A size as a tuple: height and width, or the one side that was given."""
    return (size,) if isinstance(size, int) else tuple(size)


@dataclass(frozen=True)
class PhotoRecipe:
    """A square crop, a flip and a scaling: all that most photo loaders offer.

    Training has `scale` and `ratio`, those of `RandomResizedCrop`. Validation has `resize`, the shorter side before
    the centre crop. `mean` and `std` have three values, for pixels from 0 to 255.
    """

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    flip: float = 0.0
    scale: tuple[float, float] | None = None
    ratio: tuple[float, float] | None = None
    resize: int | None = None

    @property
    def centre_ratio(self) -> float | None:
        """The centre crop's side over the image's shorter side."""
        return None if self.resize is None else self.size / self.resize


def photo_recipe(transform: Any) -> PhotoRecipe:
    """The transform as a `PhotoRecipe`, or `UnsupportedError`."""
    steps, scaling, after = split_scaling(transform)
    flips = [step for step in steps if kind(step) == "RandomHorizontalFlip"][:1]
    crops = [step for step in steps if step not in flips]
    names = [kind(step) for step in crops]
    options: dict[str, Any]
    if names == ["RandomResizedCrop"]:
        options = {"scale": tuple(crops[0].scale), "ratio": tuple(crops[0].ratio)}
    elif names == ["Resize", "CenterCrop"] and len(sides(crops[0].size)) == 1 and crops[0].max_size is None:
        options = {"resize": sides(crops[0].size)[0]}
    else:
        raise UnsupportedError("Only RandomResizedCrop, or Resize and CenterCrop, with a flip, can be matched.")
    height, width = crops[-1].size
    if after or scaling is None or height != width:
        raise UnsupportedError("Only a square float32 output, with nothing after Normalize, can be matched.")
    scaling = scaling.spread(3)
    return PhotoRecipe(height, scaling.mean, scaling.std, flip=flips[0].p if flips else 0.0, **options)
