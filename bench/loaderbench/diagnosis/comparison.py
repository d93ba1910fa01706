"""The result of `compare`, with its picture."""

import base64
import io
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from loaderbench.diagnosis.report import Report
from loaderbench.markdown import Block, Bullets, Heading, Table

PAIRS = 12  # in the picture
_COLUMNS = 4
_TILE = 96
_GAP = 16
_WORDS = {True: "same", False: "DIFFERENT", None: "not judged"}


@dataclass(frozen=True)
class Aspect:
    """One respect in which two loaders were compared. `same` is None where it could not be judged."""

    name: str
    same: bool | None
    message: str


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """What `compare` returns. It is true if no difference was found.

    Attributes:
        aspects: the verdicts on format, coverage, labels, and pixels or distributions.
        notes: what was read, and what could not be put back.
        picture: pairs of samples, a's on the left and b's on the right. None if the inputs are not images.
    """

    aspects: list[Aspect]
    notes: list[str]
    picture: Image.Image | None

    @property
    def differences(self) -> list[str]:
        """The names of the aspects that differ."""
        return [aspect.name for aspect in self.aspects if aspect.same is False]

    @property
    def same(self) -> bool:
        """Whether no difference was found."""
        return not self.differences

    def __bool__(self) -> bool:
        return self.same

    def to_dict(self) -> dict[str, Any]:
        return {"same": self.same, "aspects": [asdict(aspect) for aspect in self.aspects], "notes": self.notes}

    def blocks(self) -> list[Block]:
        title = "No difference was found" if self.same else f"The loaders differ in {', '.join(self.differences)}"
        rows = [[aspect.name, _WORDS[aspect.same], aspect.message] for aspect in self.aspects]
        return [Heading(title, 3), Table(["Aspect", "Verdict", "Evidence"], rows, labels=3), Bullets(self.notes)]

    def _repr_markdown_(self) -> str:
        text = super()._repr_markdown_()
        if self.picture is None:
            return text
        self.picture.save(file := io.BytesIO(), "PNG")
        source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return f"{text}\nIn each pair, a is on the left and b on the right.\n\n![pairs of samples]({source})\n"


def side_by_side(pairs: list[tuple[np.ndarray, np.ndarray]]) -> Image.Image:
    """All the C x H x W images share one scale of brightness, so that a difference in normalisation shows."""
    values = np.concatenate([np.nan_to_num(image.astype(float)).ravel() for pair in pairs for image in pair])
    low = values.min()
    span = np.ptp(values) or 1
    width = 2 * _TILE + 2 + _GAP
    height = _TILE + _GAP
    grid = Image.new("RGB", (_COLUMNS * width - _GAP, -(-len(pairs) // _COLUMNS) * height - _GAP), "white")
    for place, pair in enumerate(pairs):
        for side, image in enumerate(pair):
            planes = image[:3] if len(image) >= 3 else image[[0, 0, 0]]
            levels = (np.nan_to_num(planes.astype(float)) - low) * (255 / span)
            tile = Image.fromarray(levels.round().astype(np.uint8).transpose(1, 2, 0))
            corner = place % _COLUMNS * width + side * (_TILE + 2), place // _COLUMNS * height
            grid.paste(ImageOps.contain(tile, (_TILE, _TILE), Image.Resampling.NEAREST), corner)
    return grid
