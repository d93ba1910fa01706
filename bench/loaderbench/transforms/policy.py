"""TrivialAugmentWide and RandAugment. One round is three stages that share a draw; a sample uses one of the three."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from loaderbench.jit.work_queue import whole
from loaderbench.randomness import Draws, below
from loaderbench.transforms.colour import FACTORS, Colour, blend_rounding, check_colour
from loaderbench.transforms.conformance import Call, agrees, once, require, sample
from loaderbench.transforms.image_spec import ImageSpec
from loaderbench.transforms.kernels import colour, tone
from loaderbench.transforms.stage import Size, table
from loaderbench.transforms.warp import Motion, Warp

_MOTIONS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_COLOURS = {"Brightness": colour.BRIGHTNESS, "Color": colour.SATURATION, "Contrast": colour.CONTRAST}
_TONES = {
    "Sharpness": tone.SHARPNESS,
    "Posterize": tone.POSTERIZE,
    "Solarize": tone.SOLARIZE,
    "AutoContrast": tone.AUTOCONTRAST,
    "Equalize": tone.EQUALIZE,
}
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

    def steps(self, draws: Draws, codes: dict[str, int]) -> np.ndarray:
        operation, magnitude = self.pick(draws)
        steps = table(len(draws), _per_operation(codes)[operation], magnitude + _FACTORS[operation], dtype=np.float64)
        return steps.reshape(-1, 1, 2)


def magnitudes_of(
    space: Callable[[int, int], dict[str, Any]], bins: int, full: float, pil: bool
) -> Callable[[int, int], Any]:
    """Tabulate a transform's augmentation space. `full` is white, on the scale of its Solarize thresholds."""

    @lru_cache(maxsize=4096)
    def magnitudes(height: int, width: int) -> np.ndarray:
        levels = space(height, width)
        rows = np.array([np.broadcast_to(0 if levels[name] is None else levels[name], bins) for name in OPERATIONS])
        rows = rows.astype(np.float64)
        rows[OPERATIONS.index("Solarize")] *= 255 / full
        return rows if pil else rows.astype(np.float32).astype(np.float64)  # torch compares thresholds in float32

    return magnitudes


@dataclass(frozen=True, kw_only=True)
class PolicyWarp(Warp):
    round: Round

    def motion(self, draws: Draws, height: Size, width: Size) -> Motion:
        operation, magnitude = self.round.pick(draws, height, width)
        shear_x, shear_y, across, down, turn = (magnitude * (operation == OPERATIONS.index(name)) for name in _MOTIONS)
        about_middle = (shear_x == 0) & (shear_y == 0)
        return Motion(
            angle=-turn,
            shift=(np.trunc(across), np.trunc(down)),
            shear=(np.degrees(np.arctan(shear_x)), np.degrees(np.arctan(shear_y))),
            centre=(about_middle * width * 0.5, about_middle * height * 0.5),
            moves=shear_x + shear_y + across + down + turn != 0,
        )


@dataclass(frozen=True)
class PolicyColour(Colour):
    round: Round

    def check(self, form: ImageSpec) -> None:
        for operation in _COLOURS.values():
            check_colour(operation, form)

    def steps(self, draws: Draws) -> np.ndarray:
        return self.round.steps(draws, _COLOURS)


@dataclass(frozen=True)
class PolicyTone(PolicyColour):
    def check(self, form: ImageSpec) -> None:
        require(_tones_match(form), "tone adjustments", form)

    def steps(self, draws: Draws) -> np.ndarray:
        return self.round.steps(draws, _TONES)

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return _adjust_tones(images, parameters, self.pil, self.rounding)


def _adjust_tones(images: np.ndarray, steps: np.ndarray, pil: bool, rounding: float) -> np.ndarray:
    part = whole(len(images), 8 * images.nbytes)
    tone.adjust_tones(part, images.reshape(*images.shape[:2], -1), images.shape[3], steps, pil, rounding)
    return images


@once
def _tones_match(form: ImageSpec) -> bool:
    images = sample(form, 29, 31)  # equalising leaves an image of under 256 pixels alone
    probes = [(tone.SHARPNESS, factor, Call("adjust_sharpness", factor)) for factor in FACTORS]
    probes += [(tone.POSTERIZE, 3, Call("posterize", 3)), (tone.SOLARIZE, 100, Call("solarize", 100))]
    probes += [(tone.AUTOCONTRAST, 0, Call("autocontrast")), (tone.EQUALIZE, 0, Call("equalize"))]
    for operation, amount, call in probes:
        steps = np.array([[[operation, amount]]], np.float64)
        if not agrees(_adjust_tones(images.copy(), steps, form.pil, blend_rounding(form.pil)), call, images, form):
            return False
    return True
