"""Writing FFCV's file with FFCV's own writer."""

import pickle
import tempfile
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ffcv.fields import IntField, NDArrayField, RGBImageField
from ffcv.fields.rgb_image import encode_jpeg, resizer
from ffcv.writer import DatasetWriter

from loaderbench.contenders.contender import UnsupportedError
from loaderbench.system.atomic_files import atomic_path
from loaderbench.system.machine import cores
from loaderbench.system.progress import progress_stream

PAGE = 1 << 23


@dataclass(frozen=True)
class BetonLayout:
    """`shape` is that of an array's images, and None for photos. Without a `quality`, pixels are stored raw."""

    shape: tuple[int, int, int] | None
    max_side: int | None = None
    quality: int | None = None
    shuffled: bool = False  # quasi-random order mixes the classes only if the file does

    @property
    def field(self) -> Any:
        if self.shape is not None and self.shape[2] != 3:
            return NDArrayField(np.dtype("uint8"), self.shape)  # the image field takes only RGB
        if self.quality is None:
            return RGBImageField("raw", max_resolution=self.max_side)
        return RGBImageField("jpg", max_resolution=self.max_side, jpeg_quality=self.quality)


def write_beton(dataset: Any, layout: BetonLayout, path: Path) -> None:
    """Write a dataset of PIL images. The first sample that cannot be written is raised as an error."""
    order = np.random.default_rng(0).permutation(len(dataset)) if layout.shuffled else np.arange(len(dataset))
    writer = DatasetWriter(str(path), {"image": layout.field, "label": IntField()}, PAGE, num_workers=cores())
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(progress_stream()):
        fault = Path(folder, "fault")
        writer.from_indexed_dataset(_Guarded(dataset, layout, fault), order.tolist())
        if fault.exists():
            raise pickle.loads(fault.read_bytes())


@dataclass(frozen=True)
class _Guarded:
    """The writer hangs when a worker raises, so a worker leaves its error in a file and writes a blank."""

    dataset: Any
    layout: BetonLayout
    fault: Path

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        try:
            image, label = self.dataset[index]
            return self._checked(np.atleast_3d(image)), int(label)
        except Exception as error:
            if not self.fault.exists():
                kind = UnsupportedError if isinstance(error, UnsupportedError) else ValueError
                with atomic_path(self.fault) as path:
                    path.write_bytes(pickle.dumps(kind(f"Sample {index} cannot be written for FFCV: {error}")))
            return np.zeros(self.layout.shape or (8, 8, 3), np.uint8), 0

    def _checked(self, pixels: np.ndarray) -> np.ndarray:
        layout = self.layout
        if pixels.dtype != np.uint8 or pixels.shape != (layout.shape or (*pixels.shape[:2], 3)):
            raise UnsupportedError(f"it is {pixels.dtype} with shape {pixels.shape}, unlike the first sample.")
        longest = max(pixels.shape[:2])
        shrink = min(1.0, (layout.max_side or longest) / longest)
        if min(pixels.shape[:2]) * shrink < 1:
            raise ValueError("max_side leaves it less than a pixel wide. Raise max_side.")
        if pixels.nbytes * shrink**2 > PAGE and self._stored_bytes(pixels) > PAGE:
            raise ValueError(f"it is larger than FFCV's page of {PAGE >> 20} MiB. Set a smaller max_side.")
        return pixels

    def _stored_bytes(self, pixels: np.ndarray) -> int:
        pixels = resizer(pixels, self.layout.max_side)
        return (pixels if self.layout.quality is None else encode_jpeg(pixels, self.layout.quality)).nbytes
