"""Small generated images for the data tests."""

import io

import numpy as np
from PIL import Image


def picture(height=40, width=56, seed=0):
    """Smooth colour with noise on it, so that every block and every channel differs."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (height // 8 + 2, width // 8 + 2, 3), dtype=np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return Image.fromarray((smooth + rng.normal(0, 12, smooth.shape)).clip(0, 255).astype(np.uint8))


def encoded(image, kind="JPEG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def tree(root, *names):
    """A different JPEG at each name. Returns the root."""
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encoded(picture(seed=seed)))
    return root


def box_of(photo, top=0, left=0, bottom=None, right=None):
    """The pixels of a box, after checking the promises of `Photo.decode`."""
    bottom, right = bottom or photo.height, right or photo.width
    pixels, row, column = photo.decode(top, left, bottom, right)
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous and row <= top and column <= left
    box = pixels[top - row : bottom - row, left - column : right - column]
    assert box.shape == (bottom - top, right - left, 3)
    return box


def random_boxes(height, width, count, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        top, bottom = sorted(rng.choice(height + 1, 2, replace=False).tolist())
        left, right = sorted(rng.choice(width + 1, 2, replace=False).tolist())
        yield top, left, bottom, right
