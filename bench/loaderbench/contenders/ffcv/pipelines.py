"""A torchvision transform as FFCV's own operations. What FFCV has no operation for is refused, not wrapped."""

import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from ffcv import transforms as ops
from ffcv.fields import decoders
from ffcv.pipeline.compiler import Compiler
from ffcv.transforms import NormalizeImage
from torchvision.transforms import Normalize

from loaderbench.contenders.contender import Job, UnsupportedError
from loaderbench.contenders.steps import Scaling, kind, sides, split_scaling, unsupported
from loaderbench.transforms.compose import flatten

BY_AREA = "FFCV resizes with OpenCV's area filter, not torchvision's."


class Pipelines:
    """The `image` and `label` pipelines for a job, and `notes` on where they differ from its transform.

    `shape` is the stored images' height, width and channels, or None for photos.
    """

    def __init__(self, job: Job, shape: tuple[int, int, int] | None) -> None:
        self.notes: list[str] = []
        self._device = job.device
        self._size: tuple[int, ...] | None = None if shape is None else shape[:2]
        self._channels = 3 if shape is None else shape[2]
        steps, scaling, after = split_scaling(job.dataset.transform)
        self._scaling = scaling and scaling.spread(self._channels)
        self.image = [self._decoder(steps)]
        self.label = [decoders.IntDecoder()]
        for step in steps:
            self.image += self._operations(step)
        for step in after:
            if kind(step) not in ("RandomErasing", "RandomHorizontalFlip"):
                raise unsupported(step, "on float images")
            self.image += self._operations(step, scaled=True)
        self._finish_labels(job.batch_transform)
        self._finish_images()

    def _decoder(self, steps: list[Any]) -> Any:
        """FFCV crops and resizes fastest while decoding. The steps that the decoder does are taken off the list."""
        if self._channels != 3:
            return decoders.NDArrayDecoder()
        first = next((at for at, step in enumerate(steps) if kind(step) != "RandomHorizontalFlip"), len(steps))
        names = [kind(step) for step in steps[first : first + 2]]
        if names[:1] == ["RandomResizedCrop"]:
            crop = steps.pop(first)
            self._size = sides(crop.size)
            self.notes.append(BY_AREA)
            return decoders.RandomResizedCropRGBImageDecoder(self._size, _floats(crop.scale), _floats(crop.ratio))
        if names[:1] in (["Resize"], ["CenterCrop"]):
            resize = steps.pop(first) if names[0] == "Resize" else None
            return self._centre_decoder(resize, steps.pop(first) if "CenterCrop" in names else None)
        if self._size is None:
            raise UnsupportedError("FFCV needs photos to start with RandomResizedCrop, or Resize and CenterCrop.")
        return decoders.SimpleRGBImageDecoder()

    def _centre_decoder(self, resize: Any, crop: Any) -> Any:
        """FFCV cuts a square from the centre, as a share of the shorter side, and then resizes it."""
        square = self._size is not None and len(set(self._size)) == 1
        if resize is None:
            if self._size is None:
                raise unsupported(crop, "without Resize on photos")
            shorter = min(self._size)
        else:
            size = sides(resize.size)
            if resize.max_size or len(set(size)) > 1 or not (square or (crop and len(size) == 1)):
                raise unsupported(resize, "to a shape that is not square")
            shorter = size[0]
            self.notes.append(BY_AREA)
        self._size = sides(crop.size) if crop else (shorter, shorter)
        if len(set(self._size)) > 1 or self._size[0] > shorter:
            raise unsupported(crop, "that pads or is not square")
        # FFCV rounds the side down, so that an exact share could lose a pixel.
        return decoders.CenterCropRGBImageDecoder(self._size, (self._size[0] + 1e-6) / shorter)

    def _operations(self, step: Any, chance: float = 1.0, scaled: bool = False) -> list[Any]:
        name = kind(step)
        if name == "RandomHorizontalFlip":
            return [ops.RandomHorizontalFlip(step.p * chance)]
        if name == "ColorJitter" and self._channels == 3:
            return self._colour(step, chance)
        if name == "RandomApply" and len(inner := [one for part in step.transforms for one in flatten(part)]) == 1:
            return self._operations(inner[0], chance * step.p)
        if name == "RandomErasing":
            return [self._cutout(step, chance, scaled)]
        if chance < 1:
            raise unsupported(step, "inside RandomApply")
        if name == "RandomCrop":
            return [self._translate(step)]
        if name == "RandomResizedCrop" and self._channels == 3 and len(set(step.size)) == 1:
            self._size = sides(step.size)
            self.notes.append(BY_AREA)
            return [ops.RandomResizedCrop(_floats(step.scale), _floats(step.ratio), step.size[0])]
        raise unsupported(step, "" if self._channels == 3 else "on images that are not RGB")

    def _translate(self, crop: Any) -> Any:
        padding = set(sides(crop.padding or 0))
        if crop.padding_mode != "constant":
            raise unsupported(crop, f"with {crop.padding_mode} padding")
        if len(padding) > 1 or sides(crop.size) != self._size or isinstance(crop.fill, dict):
            raise unsupported(crop, "that changes the size or pads unevenly")
        return ops.RandomTranslate(padding.pop(), self._pixel(crop.fill or 0))

    def _colour(self, jitter: Any, chance: float) -> list[Any]:
        if jitter.hue is not None:
            raise unsupported(jitter, "with hue")
        made = []
        for factors, operation in [
            (jitter.brightness, ops.RandomBrightness),
            (jitter.contrast, ops.RandomContrast),
            (jitter.saturation, ops.RandomSaturation),
        ]:
            if factors is not None:
                magnitude = factors[1] - 1
                if not math.isclose(factors[0], max(0, 1 - magnitude), abs_tol=1e-9):
                    raise unsupported(jitter, "with a range that is not centred on 1")
                made.append(operation(magnitude, chance))
        self.notes.append("FFCV's colour changes come in a fixed order, and each is drawn on its own.")
        return made

    def _cutout(self, erasing: Any, chance: float, scaled: bool) -> Any:
        if erasing.value is None or isinstance(erasing.value, str):
            raise unsupported(erasing, "with random values")
        assert self._size is not None
        area = chance * erasing.p * np.mean(erasing.scale) * math.prod(self._size)
        fill = np.array(erasing.value, float)
        if scaled and self._scaling:
            fill = fill * self._scaling.std + self._scaling.mean
        self.notes.append("FFCV's Cutout erases a fixed square from every image; it has the same mean area.")
        return ops.Cutout(min(round(math.sqrt(area)), *self._size), self._pixel(fill))

    def _pixel(self, value: Any) -> tuple[int, ...]:
        return tuple(np.broadcast_to(np.clip(np.round(value), 0, 255), self._channels).astype(int).tolist())

    def _finish_labels(self, batch_transform: Any) -> None:
        if batch_transform is None:
            self.label += [ops.ToTensor(), ops.Squeeze(1)]
        elif kind(batch_transform) == "MixUp" and batch_transform.num_classes:
            self.image.append(ops.ImageMixup(batch_transform.alpha, same_lambda=True))
            mixed = ops.LabelMixup(batch_transform.alpha, same_lambda=True)
            self.label += [mixed, ops.ToTensor(), ops.MixupToOneHot(batch_transform.num_classes)]
            self.notes.append("FFCV mixes uint8 pixels, before they are normalised.")
        else:
            raise unsupported(batch_transform)
        if self._device.type != "cpu":
            self.label.append(ops.ToDevice(self._device, non_blocking=True))

    def _finish_images(self) -> None:
        scaling = self._scaling
        if self._device.type == "cpu":
            self.image += [*([self._look_up(scaling)] if scaling else []), ops.ToTensor(), ops.ToTorchImage()]
            return
        # As in FFCV's examples: uint8 crosses to the GPU, where the look-up needs CuPy and torch does without.
        self.image += [ops.ToTensor(), ops.ToDevice(self._device, non_blocking=True), ops.ToTorchImage()]
        if scaling and self._channels == 3 and find_spec("cupy"):
            self.image.append(self._look_up(scaling))
        elif scaling:
            self.image += [ops.Convert(torch.float32), Normalize(scaling.mean, scaling.std)]

    def _look_up(self, scaling: Scaling) -> Any:
        operation = ops.NormalizeImage if self._channels == 3 else NormalizeChannels
        return operation(np.array(scaling.mean), np.array(scaling.std), np.float32)


def _floats(pair: Any) -> tuple[float, ...]:
    return tuple(float(value) for value in pair)


class NormalizeChannels(NormalizeImage):
    """`NormalizeImage` on the CPU for any number of channels; FFCV's own assumes three."""

    def generate_code_cpu(self) -> Callable[..., Any]:
        table, channels, each = self.lookup_table, self.lookup_table.shape[1], Compiler.get_iterator()

        def look_up(images: Any, result: Any) -> Any:
            for sample in each(images.shape[0]):
                pixels, values = images[sample].reshape(-1, channels), result[sample].reshape(-1, channels)
                for pixel in range(len(pixels)):
                    for channel in range(channels):
                        values[pixel, channel] = table[pixels[pixel, channel], channel]
            return result

        look_up.is_parallel = True  # type: ignore[attr-defined]
        return look_up
