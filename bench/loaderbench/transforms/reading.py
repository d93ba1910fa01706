"""Attributes that torchvision's transforms of several families have."""

from typing import Any

from torchvision.transforms import v2

from loaderbench.transforms.image_spec import ImageSpec, need


def is_v2(transform: Any) -> bool:
    return isinstance(transform, v2.Transform)


def pair(values: Any) -> tuple[float, float]:
    return float(values[0]), float(values[1])


def size_in_pixels(size: Any) -> tuple[int, int]:
    need(all(side == int(side) for side in size), f"{size} is not a size in pixels")
    return int(size[0]), int(size[1])


def interpolation(t: Any, spec: ImageSpec) -> str:
    name = getattr(t.interpolation, "value", t.interpolation)
    name = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}.get(name, name)  # Pillow's numbers
    need(not (spec.pil and spec.channels == 4) or "nearest" in str(name), "Pillow weights RGBA colours by their alpha")
    return name
