"""TrivialAugmentWide and RandAugment. One round is three stages that share a draw; a sample uses one of the three."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from loaderbench.jit.compiler import compiled
from loaderbench.jit.work_queue import Part, parallel, samples, whole
from loaderbench.randomness import Draws, below, derive
from loaderbench.torch_internals import augmentation_levels
from loaderbench.transforms.conformance import Call, agrees, once, require, sample
from loaderbench.transforms.families import colour
from loaderbench.transforms.families.colour import FACTORS, Colour, blend, blend_rounding, check_colour
from loaderbench.transforms.families.warp import Motion, warp_by
from loaderbench.transforms.image_spec import ImageSpec, need
from loaderbench.transforms.reading import is_v2
from loaderbench.transforms.stage import Size, Stage, table
from loaderbench.transforms.translate import Translation, reads

SHARPNESS, POSTERIZE, SOLARIZE, AUTOCONTRAST, EQUALIZE = range(1, 6)
f32, u8, u16 = np.float32, np.uint8, np.uint16
_MOTIONS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_COLOURS = {"Brightness": colour.BRIGHTNESS, "Color": colour.SATURATION, "Contrast": colour.CONTRAST}
_TONES = dict(Sharpness=SHARPNESS, Posterize=POSTERIZE, Solarize=SOLARIZE, AutoContrast=AUTOCONTRAST, Equalize=EQUALIZE)
OPERATIONS = ("Identity", *_MOTIONS, *_COLOURS, *_TONES)


def _per_operation(values: dict[str, Any]) -> np.ndarray:
    return np.array([values.get(name, 0) for name in OPERATIONS])


_SIGNED = _per_operation(dict.fromkeys((*_MOTIONS, *_COLOURS, "Sharpness"), 1))
_FACTORS = _per_operation(dict.fromkeys((*_COLOURS, "Sharpness"), 1))


@dataclass(frozen=True)
class Round:
    """One operation at one magnitude. The magnitudes come from the user's own transform."""

    stream: int
    magnitudes: Callable[[int, int], np.ndarray]  # height and width -> operations x bins
    bin: int | None  # None for a random one

    def pick(self, draws: Draws, height: Size = 1, width: Size = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's place in OPERATIONS, and its signed magnitude. Only a translation's depends on the size."""
        which, strength, sign = draws.uniform(self.stream, 3)
        operation, known = below(len(OPERATIONS), which), self.magnitudes(1, 1)
        bins = below(known.shape[1], strength) if self.bin is None else np.full(len(draws), self.bin)
        if np.ndim(height) == np.ndim(width) == 0:
            magnitude = self.magnitudes(int(height), int(width))[operation, bins]
        else:
            magnitude, sizes = known[operation, bins], table(len(draws), height, width)
            for at in np.flatnonzero(np.char.startswith(np.array(OPERATIONS), "Translate")[operation]):
                magnitude[at] = self.magnitudes(*sizes[at].tolist())[operation[at], bins[at]]
        return operation, np.where((sign < 0.5) & (_SIGNED[operation] == 1), -magnitude, magnitude)

    def motion(self, draws: Draws, height: Size, width: Size) -> Motion:
        operation, magnitude = self.pick(draws, height, width)
        shear_x, shear_y, across, down, turn = (magnitude * (operation == OPERATIONS.index(name)) for name in _MOTIONS)
        about_middle = (shear_x == 0) & (shear_y == 0)
        return Motion(
            angle=-turn,
            shift=(np.trunc(across), np.trunc(down)),
            shear=(np.degrees(np.arctan(shear_x)), np.degrees(np.arctan(shear_y))),
            centre=(about_middle * width * 0.5, about_middle * height * 0.5),
            moves=shear_x + shear_y + across + down + turn != 0,
        )

    def steps(self, draws: Draws, codes: dict[str, int]) -> np.ndarray:
        operation, magnitude = self.pick(draws)
        steps = table(len(draws), _per_operation(codes)[operation], magnitude + _FACTORS[operation], dtype=np.float64)
        return steps.reshape(-1, 1, 2)


@dataclass
class PolicyColour(Colour):
    round: Round

    def check(self, spec: ImageSpec) -> None:
        for operation in _COLOURS.values():
            check_colour(operation, spec)

    def steps(self, draws: Draws) -> np.ndarray:
        return self.round.steps(draws, _COLOURS)


@dataclass
class PolicyTone(PolicyColour):
    def check(self, spec: ImageSpec) -> None:
        require(_tones_match(spec), "tone adjustments", spec)

    def steps(self, draws: Draws) -> np.ndarray:
        return self.round.steps(draws, _TONES)

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return _adjust_tones(images, parameters, self.pil, self.rounding)


@reads("TrivialAugmentWide", "RandAugment")
def _policy(t: Any, spec: ImageSpec, stream: int) -> Translation:
    need(spec.dtype == "uint8" and spec.channels != 4, "its kernels take uint8 images of 1 or 3 channels")
    bins = t.num_magnitude_bins
    strength = getattr(t, "magnitude", None)

    @lru_cache(maxsize=4096)
    def magnitudes(height: int, width: int) -> np.ndarray:
        levels: dict[str, Any] = augmentation_levels(t, height, width)
        rows = np.array([np.broadcast_to(0 if levels[name] is None else levels[name], bins) for name in OPERATIONS])
        rows = rows.astype(np.float64)
        rows[OPERATIONS.index("Solarize")] *= 255 if is_v2(t) else 1
        return rows if spec.pil else rows.astype(np.float32).astype(np.float64)  # torch compares thresholds in float32

    need(set(augmentation_levels(t, 1, 1)) == set(OPERATIONS), "its operations are not the usual ones")
    need(strength is None or 0 <= strength < bins, "its magnitude is not one of its bins")
    stages: list[Stage] = []
    for at in range(getattr(t, "num_ops", 1)):
        one = Round(derive(stream, at), magnitudes, strength)
        stages += [warp_by(one.motion, t, spec), PolicyColour(spec.pil, one), PolicyTone(spec.pil, one)]
    return stages, spec


def _adjust_tones(images: np.ndarray, steps: np.ndarray, pil: bool, rounding: float) -> np.ndarray:
    part = whole(len(images), 8 * images.nbytes)
    _tone_kernel(part, images.reshape(*images.shape[:2], -1), images.shape[3], steps, pil, rounding)
    return images


@once
def _tones_match(spec: ImageSpec) -> bool:
    images = sample(spec, 29, 31)  # equalising leaves an image of under 256 pixels alone
    probes = [(SHARPNESS, factor, Call("adjust_sharpness", factor)) for factor in FACTORS]
    probes += [(POSTERIZE, 3, Call("posterize", 3)), (SOLARIZE, 100, Call("solarize", 100))]
    probes += [(AUTOCONTRAST, 0, Call("autocontrast")), (EQUALIZE, 0, Call("equalize"))]
    for operation, amount, call in probes:
        steps = np.array([[[operation, amount]]], np.float64)
        if not agrees(_adjust_tones(images.copy(), steps, spec.pil, blend_rounding(spec.pil)), call, images, spec):
            return False
    return True


@compiled
def _sharpen(plane: Any, width: int, factor: Any, rounding: Any, smooth: Any) -> None:
    """Blend with a 3 x 3 smoothing. The plane is filtered as one long row, and the frame put back afterwards."""
    inner = len(plane) - 2 * width - 2
    up, level, down, result = plane, plane[width:], plane[2 * width :], smooth[width + 1 :]
    for k in range(inner):
        ring = u16(up[k] + up[k + 1] + up[k + 2] + level[k] + level[k + 2] + down[k] + down[k + 1] + down[k + 2])
        result[k] = f32(u16(ring + u16(5) * level[k + 1])) * f32(1 / 13) + f32(0.5)
    for k in range(width, len(plane), width):
        smooth[k - 1], smooth[k] = plane[k - 1], plane[k]
    middle = plane[width + 1 :]
    for k in range(inner):
        middle[k] = blend(f32(result[k]), middle[k], factor, f32(255), rounding)


@compiled
def _stretch(plane: Any, pil: bool, levels: Any) -> None:
    low, high = u8(255), u8(0)
    for k in range(len(plane)):
        low, high = min(low, plane[k]), max(high, plane[k])
    if high > low:
        scale = 255.0 / (high - low)
        for level in range(low, high + 1):
            levels[level] = min(level * scale - low * scale if pil else (level - np.int64(low)) * scale + 1e-6, 255.0)
        for k in range(len(plane)):
            plane[k] = levels[plane[k]]


@compiled
def _equalize(plane: Any, levels: Any, counts: Any) -> None:
    counts[:] = 0
    for k in range(len(plane)):
        counts[plane[k]] += 1
    last = 255
    while counts[last] == 0:
        last -= 1
    step = (len(plane) - counts[last]) // 255
    if step:
        darker, share = step // 2 + 0.5, 1.0 / step
        for level in range(256):
            levels[level] = min(darker * share, 255.0)
            darker += counts[level]
        for k in range(len(plane)):
            plane[k] = levels[plane[k]]


@parallel
def _tone_kernel(part: Part, images: Any, width: int, programs: Any, pil: bool, rounding: float) -> None:
    """Run each image's one step, in place, on uint8. Images are N x C x pixels."""
    _, channels, pixels = images.shape
    smooth, levels, counts = np.empty(pixels, np.uint8), np.empty(256, np.uint8), np.empty(256, np.int64)
    for i in samples(part):
        operation, amount = int(programs[i, 0, colour.OPERATION]), programs[i, 0, colour.AMOUNT]
        for c in range(0 if operation == colour.NOTHING else channels):
            plane = images[i, c]
            if operation == SHARPNESS and width > 2 and pixels > 2 * width:
                _sharpen(plane, width, f32(amount), f32(rounding), smooth)
            elif operation == POSTERIZE:
                mask = u8(256 - (256 >> int(amount)))
                for k in range(pixels):
                    plane[k] &= mask
            elif operation == SOLARIZE:
                threshold = u8(np.ceil(amount))
                for k in range(pixels):
                    plane[k] = u8(~plane[k]) if plane[k] >= threshold else plane[k]
            elif operation == AUTOCONTRAST:
                _stretch(plane, pil, levels)
            elif operation == EQUALIZE:
                _equalize(plane, levels, counts)
