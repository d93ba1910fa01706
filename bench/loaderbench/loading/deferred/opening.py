"""Hooks on `Image.open` and `Image.fromarray`, and on the library's own datasets of photos."""

import io
import os
import sys
from abc import ABCMeta
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from loaderbench.data import photos
from loaderbench.data.integrity import surely_decodes
from loaderbench.data.photos import Photo, PhotoDataset
from loaderbench.loading.cache.opening import EncodedImage, open_encoded
from loaderbench.loading.deferred.call_stack import ASKS_CLASS, habits
from loaderbench.loading.deferred.computing import SMALL_PIXELS
from loaderbench.loading.deferred.images import DeferredImage, Disguised, deferred_image, is_untouched
from loaderbench.loading.deferred.pending import Pending, Source
from loaderbench.loading.deferred.recording import LOCAL, STARTING, Recording, unrecorded
from loaderbench.loading.deferred.steps import no_steps

InfoReader = Callable[[], dict[Any, Any]]
_CHANNELS = {"L": 1, "P": 1, "RGB": 3, "RGBA": 4}
_SUFFIXES = (".jpg", ".jpeg", ".png", ".jfif")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_LEAST_PALETTE_PIXELS = 2**19  # such a mask is read for each sample, and Pillow reads a smaller one sooner
_LEAST_BORROWED_BYTES = 2**20
_UINT8 = np.dtype(np.uint8)


class _DisguisedFile(Disguised, ABCMeta):
    """Pillow's ImageFile is an abstract class."""


class _Opened(DeferredImage, metaclass=_DisguisedFile):
    """A file that nothing has been done to. Pillow itself opens it if it has to become real."""

    file: EncodedImage
    filename: Any
    is_loaded = False
    is_sound = False  # it was found to decode

    def may_have(self, name: str) -> bool:
        return not name.startswith("__") and name != "tag_v2"  # `getexif` asks for that of a TIFF

    def needs_kernels(self) -> bool:
        return False

    def make_real(self) -> Image.Image:
        real = Image.open(io.BytesIO(self.file.read()))
        if self.is_loaded:
            real.load()
        return real

    def plain(self) -> Pending | None:
        """This is when Pillow would decode it."""
        if self.is_closed or not (self.is_loaded or self.is_sound or _can_wait(LOCAL.recording, self.file)):
            return None
        self.is_loaded = True
        return self.pending

    def converted(self, recording: Recording, mode: str | None) -> Pending | None:
        if mode == "RGB" != self.mode and self.plain() is not None:
            return _pending(recording, self.file, "RGB")
        return super().converted(recording, mode)


class _OpenedJpeg(_Opened, JpegImagePlugin.JpegImageFile):  # type: ignore[misc]
    real_class = JpegImagePlugin.JpegImageFile


class _OpenedPng(_Opened, PngImagePlugin.PngImageFile):  # type: ignore[misc]
    real_class = PngImagePlugin.PngImageFile


_OPENED = {"JPEG": _OpenedJpeg, "PNG": _OpenedPng}


def _open(original: Callable[..., Any], fp: Any, *args: Any, **kwargs: Any) -> Any:
    recording = LOCAL.recording
    if recording is None or args or kwargs or not is_untouched(original, "open"):
        return original(fp, *args, **kwargs)
    if not recording.may_defer(sys._getframe(1)):
        return original(fp)
    try:
        file = unrecorded(_encoded, fp, recording)
        pending = None if file is None else _pending(recording, file, file.mode)
    except (OSError, ValueError):  # Pillow has its own error
        return original(fp)
    if file is None or pending is None:
        return original(fp)
    is_checked = recording.catches()
    if is_checked and not _can_wait(recording, file):
        return original(fp)
    image = _OPENED[file.format](pending)
    image.is_sound = is_checked
    image.file = file
    image.filename = os.fspath(fp) if isinstance(fp, str | os.PathLike) else ""
    recording.add(image)
    return image


def _can_wait(recording: Recording | None, file: EncodedImage) -> bool:
    if recording is None or not recording.catches() or surely_decodes(file.read()):
        return True
    recording.note("it may catch a decoder's error, so files that are not plainly sound are decoded at once")
    return False


def _encoded(fp: Any, recording: Recording) -> EncodedImage | None:
    """The file, if it is of a kind that can wait."""
    if recording.batch.cache is not None and _is_named_file(fp):  # the cache may then spare the reading
        fp = fp.name
    if isinstance(fp, str | os.PathLike):
        path = os.fspath(fp)
        if not isinstance(path, str) or not (path.lower().endswith(_SUFFIXES) or "." not in path[-6:]):
            return None
        file = open_encoded(path, recording.batch.cache)
    elif isinstance(fp, io.BufferedIOBase | io.RawIOBase) and fp.seekable():
        fp.seek(0)
        if not (fp.read(4) or b"").startswith(_SIGNATURES):
            return None
        fp.seek(0)
        file = open_encoded(fp.read(), recording.batch.cache, str(getattr(fp, "name", "The image")))
    else:
        return None
    pixels = file.height * file.width
    if file.format not in _OPENED or file.mode not in _CHANNELS or pixels > (Image.MAX_IMAGE_PIXELS or pixels):
        return None
    return None if file.mode == "P" and pixels < _LEAST_PALETTE_PIXELS else file


def _is_named_file(fp: Any) -> bool:
    """Whether it is an open file, and its name still leads to it."""
    if type(fp) is not io.BufferedReader or type(fp.raw) is not io.FileIO or not isinstance(fp.name, str | os.PathLike):
        return False
    return os.path.samestat(os.fstat(fp.fileno()), os.stat(fp.name))


def _pending(recording: Recording, file: EncodedImage, mode: str) -> Pending:
    size = file.height, file.width
    header = partial(_header, file, mode)
    photo = unrecorded(file.photo, mode)
    source = Source(recording.batch, recording.place, None, photo, size, header, mode == "P")
    return recording.start(source, Image.Image, "uint8", _CHANNELS[mode])


def _header(file: EncodedImage, mode: str) -> Image.Image:
    """A PNG's metadata may follow its pixels, and its transparency changes with its mode."""
    image = Image.open(io.BytesIO(file.read()))
    if file.format == "JPEG":
        return image
    if mode != "P" or b"Xt" in file.read() or b"eXIf" in file.read():
        image.load()
    return image if mode == file.mode else image.convert(mode)


def is_borrowed(pixels: np.ndarray) -> bool:
    """Whether a copy of them would take longer than computing a patch by itself."""
    return pixels.nbytes >= _LEAST_BORROWED_BYTES and pixels.flags.c_contiguous


def from_array(recording: Recording, array: Any, borrows: bool = False) -> Pending | None:
    """The pixels that `Image.fromarray` would make of it. A caller that `borrows` must have the result `detached`."""
    if type(array) not in (np.ndarray, np.memmap) or array.dtype is not _UINT8:
        return None
    shape = array.shape
    if len(shape) == 2:
        array = array[..., None]
    elif len(shape) != 3 or shape[2] not in (3, 4):
        return None
    if 0 in shape:
        return None
    is_planar = array.strides[1] == 1 and shape[0] * shape[1] <= SMALL_PIXELS  # as CIFAR's: it is slow to interleave
    borrows = borrows and is_borrowed(array)
    pixels = np.asarray(array) if borrows else np.array(array, order="K" if is_planar else "C")
    source = Source(recording.batch, recording.place, pixels, None, shape[:2], is_borrowed=borrows)
    return recording.start(source, Image.Image, "uint8", pixels.shape[2])


def _fromarray(original: Callable[..., Any], obj: Any, mode: str | None = None) -> Any:
    recording = LOCAL.recording
    if recording is None or not is_untouched(original, "fromarray") or _is_shared_by_pillow(obj):
        return original(obj, mode)
    pending = from_array(recording, obj)
    if pending is None or (mode and _CHANNELS.get(mode) != pending.steps.spec.channels):
        return original(obj, mode)
    caller = sys._getframe(1).f_back  # the only one that is looked at: the whole stack costs a tenth of a small sample
    if mode == "P" or (caller is not None and habits(caller, caller.f_back) & ASKS_CLASS):
        return original(obj, mode)
    return deferred_image(recording, pending)


def _is_shared_by_pillow(array: Any) -> bool:
    """Pillow copies no gray or RGBA array, so a patch of a large one costs it next to nothing."""
    return isinstance(array, np.ndarray) and is_borrowed(array) and array.shape[2:] != (3,)


def deferred_pixels(recording: Recording, pixels: np.ndarray, info: InfoReader | None) -> DeferredImage:
    """Of an H x W x C array that nothing else will use."""
    source = Source(
        recording.batch, recording.place, pixels, None, pixels.shape[:2], info and partial(_with_info, info)
    )
    return deferred_image(recording, Pending(source, no_steps(Image.Image, "uint8", pixels.shape[2]), source.size))


def deferred_photo(recording: Recording, photo: Photo, info: InfoReader | None) -> DeferredImage:
    size = photo.height, photo.width
    source = Source(recording.batch, recording.place, None, photo, size, info and partial(_with_info, info))
    return deferred_image(recording, recording.start(source, Image.Image, "uint8", 3))


def _with_info(info: InfoReader) -> Image.Image:
    header = Image.Image()
    header.info.update(info())
    return header


def _dataset_image(original: Callable[..., Any], dataset: PhotoDataset, index: int) -> Any:
    recording = LOCAL.recording
    if recording is None or recording.catches() or not recording.may_defer(sys._getframe(1)):
        return unrecorded(original, dataset, index)
    return deferred_photo(recording, unrecorded(dataset.photo, index), partial(dataset.info, index))


STARTING.add(Image, "open", _open)
STARTING.add(Image, "fromarray", _fromarray)
STARTING.add(photos, "pil_image", _dataset_image)
