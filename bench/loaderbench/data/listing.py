"""Which files under a folder are data, and which are images."""

import os
from collections.abc import Iterator

from PIL import Image

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".heic", ".heif"),
)
_LITTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}


def is_litter(name: str) -> bool:
    """Whether an operating system or a tool left this file or folder behind."""
    return name.startswith(".") or name.lower() in _LITTER


def entries(folder: str | os.PathLike[str]) -> tuple[list[str], list[str]]:
    """The sorted names of the folders and of the files directly in `folder`, without litter."""
    folders: list[str] = []
    files: list[str] = []
    with os.scandir(folder) as found:
        for entry in found:
            if not is_litter(entry.name):
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders), sorted(files)


def files_under(folder: str | os.PathLike[str]) -> Iterator[str]:
    """Every file at any depth, in sorted order. Links are followed, except back to a folder that holds them."""
    return _walk(os.fspath(folder), ())


def _walk(folder: str, above: tuple[str, ...]) -> Iterator[str]:
    real = os.path.join(os.path.realpath(folder), "")
    if any(outer.startswith(real) for outer in above):
        return
    folders, files = entries(folder)
    prefix = os.path.join(folder, "")
    yield from (prefix + name for name in files)
    for name in folders:
        yield from _walk(prefix + name, (*above, real))


def is_image(path: str) -> bool:
    """By its suffix, so that a damaged image is reported and not passed over; by its content if it has no suffix."""
    if path.lower().endswith(IMAGE_SUFFIXES):
        return True
    if os.path.splitext(path)[1] or not os.path.isfile(path):
        return False
    try:
        Image.open(path).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True
