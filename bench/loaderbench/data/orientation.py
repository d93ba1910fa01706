"""Photos that the camera stored on their side."""

import numpy as np
from PIL import ExifTags, Image

from loaderbench.data.photos import Photo


class TurnedPhoto:
    """The upright view of a photo with an EXIF orientation from 2 to 8. Only the box is decoded and turned."""

    def __init__(self, stored: Photo, orientation: int) -> None:
        self._stored = stored
        self._transposed = orientation >= 5
        self._row_step = -1 if orientation in (3, 4, 6, 7) else 1
        self._column_step = -1 if orientation in (2, 3, 7, 8) else 1
        self.height, self.width = (stored.width, stored.height) if self._transposed else (stored.height, stored.width)

    def decode(self, top: int, left: int, bottom: int, right: int) -> tuple[np.ndarray, int, int]:
        y0, x0, y1, x1 = (left, top, right, bottom) if self._transposed else (top, left, bottom, right)
        if self._row_step < 0:
            y0, y1 = self._stored.height - y1, self._stored.height - y0
        if self._column_step < 0:
            x0, x1 = self._stored.width - x1, self._stored.width - x0
        pixels, y, x = self._stored.decode(y0, x0, y1, x1)
        # As one three-byte item a pixel, NumPy copies several times faster.
        box = pixels.view("V3")[y0 - y : y1 - y, x0 - x : x1 - x, 0][:: self._row_step, :: self._column_step]
        turned = (box.T if self._transposed else box).copy()
        return turned.view(np.uint8).reshape(bottom - top, right - left, 3), top, left


def orientation_of(image: Image.Image) -> int:
    """The turn that `ImageOps.exif_transpose` would make, or 0."""
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) and 2 <= orientation <= 8 else 0


def orientation_info(orientation: int) -> dict[str, bytes]:
    """The `info` of a PIL image that `orientation_of` gives this for."""
    if not orientation:
        return {}
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return {"exif": exif.tobytes()}


def upright(stored: Photo, orientation: object) -> Photo:
    return TurnedPhoto(stored, orientation) if isinstance(orientation, int) and 2 <= orientation <= 8 else stored
