"""Reading a packed file."""

import json
import os
import threading
import time
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from loaderbench.data.image_file import MAX_PIXELS, photo_from_bytes
from loaderbench.data.jpeg.conformance import tiles_match_pillow
from loaderbench.data.jpeg.tiles import decode_box
from loaderbench.data.labels import UNLABELLED
from loaderbench.data.orientation import orientation_info, upright
from loaderbench.data.packed import layout
from loaderbench.data.packed.layout import FILE, FILE_LIKE_TORCHVISION, RAW, RECORD, TILED_JPEG, PackedFileError
from loaderbench.data.photos import Photo, PhotoDataset, UnreadableImageError
from loaderbench.data.splits import SPLITS, choose_split, refuse_unlabelled_validation

_FIX = "Copy the file again, or pack it anew."
_SETTLED_NANOSECONDS = 2 * 10**9  # the coarsest step of a file's times: a write within it may leave them as they are
_Stamp = tuple[int, int, int]
_SEEKING = threading.Lock()


def _seek_and_read(descriptor: int, size: int, offset: int) -> bytes:
    with _SEEKING:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)


_read_at = getattr(os, "pread", _seek_and_read)  # Windows has no pread


class PackedFile:
    """An open file whose index has been checked.

    Another program may write to it at any moment, so it is never mapped: touching a page that has left the file would
    kill the process. A sample's first read copies all of it and checks the copy. Later ones copy only what is needed,
    for as long as the file's size and times show that nothing has written to it.
    """

    def __init__(self, path: str | os.PathLike[str], expected_checksum: int | None = None) -> None:
        self.path = Path(path).absolute()
        self._descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self._descriptor)
        self._size = os.fstat(self._descriptor).st_size
        self._header = self._read(0, layout.HEADER.size)
        self._index_offset, count, self.checksum = self._check_header(self._header)
        if expected_checksum not in (None, self.checksum):
            raise PackedFileError(f"{self.path} has been replaced since this dataset was opened. Open it again.")
        self._read_index(count)
        self._checked: tuple[_Stamp | None, bytearray] = None, bytearray(count)  # one object, for other threads' sake

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedFile, (self.path, self.checksum)

    def _read(self, offset: int, size: int) -> bytes:
        """Fewer bytes only where the file ends."""
        try:
            data = _read_at(self._descriptor, size, offset)
            while 0 < len(data) < size and (more := _read_at(self._descriptor, size - len(data), offset + len(data))):
                data += more
        except OSError as error:
            raise PackedFileError(f"{self.path} cannot be read ({error.strerror}). Open it again.") from error
        return data

    def _check_header(self, header: bytes) -> tuple[int, int, int]:
        if not header.startswith(layout.MAGIC):
            raise PackedFileError(
                f"{self.path} is not a packed file, or its start is damaged. Give a folder, a .csv, an .npz, or a file "
                "made by `loaderbench pack`, which also reads tar shards."
            )
        if len(header) < layout.HEADER.size:
            raise PackedFileError(f"{self.path} is truncated: it has {len(header)} bytes. {_FIX}")
        _, version, size, index_offset, count, checksum = layout.HEADER.unpack(header)
        if version != layout.VERSION:
            raise PackedFileError(
                f"{self.path} has format version {version}, and this release reads {layout.VERSION}. "
                "Upgrade loaderbench; if that does not help, the file is damaged."
            )
        if size != self._size:
            problem = "truncated" if self._size < size else "damaged"
            raise PackedFileError(f"{self.path} is {problem}: it has {self._size:,} bytes, not {size:,}. {_FIX}")
        return index_offset, count, checksum

    def _read_index(self, count: int) -> None:
        start = min(self._index_offset, self._size)
        self._index = self._read(start, self._size - start)
        try:
            if xxhash.xxh3_64_intdigest(self._index, seed=count) != self.checksum:
                raise ValueError("its checksum differs")
            description = json.loads(self._index[count * (RECORD.size + 8) :])
            self._records = np.frombuffer(self._index, layout.RECORD_FIELDS, count)
            label_type = {"int64": "<i8", "float64": "<f8"}[description["labels"]]
            self.targets = np.frombuffer(self._index, label_type, count, count * RECORD.size)
            self.classes: list[str] = description["classes"]
            if not isinstance(self.classes, list) or not all(isinstance(name, str) for name in self.classes):
                raise ValueError("its classes are not names")
            self.splits = {name: range(start, stop) for name, (start, stop) in description["splits"].items()}
            self.settings: dict[str, Any] = description["settings"]
            if not self.splits or not all(
                name in SPLITS and 0 <= part.start <= part.stop <= count for name, part in self.splits.items()
            ):
                raise ValueError("its splits are impossible")
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise PackedFileError(f"The index of {self.path} is damaged ({error}). {_FIX}") from error

    def photo(self, sample: int) -> Photo:
        record = RECORD.unpack_from(self._index, sample * RECORD.size)
        offset, checksum, size, checkpoints, height, width, kind, orientation, _ = record
        size += 8 * checkpoints
        possible = (
            offset + size <= self._index_offset
            and 0 < height * width <= MAX_PIXELS
            and kind <= FILE_LIKE_TORCHVISION
            and (kind != RAW or size == height * width * 3)
        )
        if not possible:
            raise _damaged(sample, self.path)

        if kind == RAW:
            return _RawPhoto(self, sample, offset, size, checksum, checkpoints, height, width)
        if kind == TILED_JPEG:
            unread = UnreadTiledPhoto(self, sample, offset, size, checksum, checkpoints, height, width)
            return upright(unread, orientation)
        data = self.read_sample(sample, offset, size, checksum, 0, size)
        return photo_from_bytes(data, f"Sample {sample} of {self.path}", like_torchvision=kind != FILE)

    def unapplied_orientation(self, sample: int) -> int:
        """The EXIF orientation that the source left to its transform, or 0."""
        return RECORD.unpack_from(self._index, sample * RECORD.size)[-1]

    def read_sample(self, sample: int, offset: int, size: int, checksum: int, start: int, stop: int) -> bytes:
        """The bytes from `start` to `stop` of a sample, which are known to be those that were packed."""
        stamp, checked = self._checked
        if checked[sample]:
            data = self._read(offset + start, stop - start)
            if self._stamp() == stamp:  # after the read: a write changes the stamp before the bytes
                return data
        if checked[sample] or stamp is None:
            stamp, checked = self._renew_stamp()
        data = self._read(offset, size)
        if xxhash.xxh3_64_intdigest(data) == checksum:
            checked[sample] = stamp is not None
            return data[start:stop]
        resized = len(data) < size or os.fstat(self._descriptor).st_size != self._size
        if resized or self._read(0, layout.HEADER.size) != self._header:
            raise PackedFileError(
                f"{self.path} was truncated or overwritten while open. Open it again once it is complete. To replace "
                "a file that is in use, rename the new one over it."
            )
        raise _damaged(sample, self.path)

    def _stamp(self) -> _Stamp:
        state = os.fstat(self._descriptor)
        return state.st_size, state.st_mtime_ns, state.st_ctime_ns

    def _renew_stamp(self) -> tuple[_Stamp | None, bytearray]:
        """A stamp that any later write would change, if there is one, and no sample checked under it yet."""
        stamp = self._stamp()
        is_telling = os.name == "posix" and time.time_ns() - stamp[2] > _SETTLED_NANOSECONDS  # Windows updates it late
        if is_telling or self._checked[0] is not None:
            self._checked = stamp if is_telling else None, bytearray(len(self.targets))
        return self._checked

    def read_ahead(self, samples: np.ndarray) -> None:
        """Ask the system to start reading these samples into its cache."""
        if not hasattr(os, "posix_fadvise"):
            return
        for offset, size, checkpoints in self._records[samples].tolist():
            length = min(size + 8 * checkpoints, self._size - offset)
            if length > 0:
                os.posix_fadvise(self._descriptor, offset, length, os.POSIX_FADV_WILLNEED)


def _damaged(sample: int, path: object) -> UnreadableImageError:
    return UnreadableImageError(f"Sample {sample} of {path} is damaged. {_FIX}")


@dataclass(slots=True)
class _UnreadPhoto:
    """Read just before the decode, so that a batch holds one sample's bytes, and those in the processor's cache."""

    file: PackedFile
    sample: int
    offset: int
    size: int
    checksum: int
    checkpoints: int
    height: int
    width: int

    def read(self, start: int, stop: int) -> np.ndarray:
        data = self.file.read_sample(self.sample, self.offset, self.size, self.checksum, start, stop)
        return np.frombuffer(data, np.uint8)


class _RawPhoto(_UnreadPhoto):
    def decode(self, top: int, left: int, bottom: int, right: int) -> tuple[np.ndarray, int, int]:
        row = 3 * self.width
        return self.read(top * row, bottom * row).reshape(bottom - top, self.width, 3), top, 0


class UnreadTiledPhoto(_UnreadPhoto):
    def decode(self, top: int, left: int, bottom: int, right: int) -> tuple[np.ndarray, int, int]:
        photo: Photo
        if tiles_match_pillow():
            data = self.read(0, self.size)
            photo = TiledPhoto(data, self.checkpoints, self.height, self.width, self.sample, self.file.path)
        else:
            jpeg = self.read(8 * self.checkpoints, self.size).tobytes()
            photo = photo_from_bytes(jpeg, f"Sample {self.sample} of {self.file.path}", like_torchvision=True)
        return photo.decode(top, left, bottom, right)


@dataclass(slots=True)
class TiledPhoto:
    data: np.ndarray  # the checkpoints, then the JPEG
    checkpoints: int
    height: int
    width: int
    sample: int
    path: object

    def decode(self, top: int, left: int, bottom: int, right: int) -> tuple[np.ndarray, int, int]:
        pixels = decode_box(self.data, self.checkpoints, self.height, self.width, top, left, bottom, right)
        if not len(pixels):
            raise _damaged(self.sample, self.path)
        return pixels, top, left - left % 2


class PackedDataset(PhotoDataset):
    """One split of a packed file."""

    def __init__(self, path: str | os.PathLike[str], split: str | None = None) -> None:
        self.file = PackedFile(path)
        self.split = choose_split(split, self.file.splits, path)
        self._samples = self.file.splits[self.split]
        self.classes = self.file.classes
        self.targets = self.file.targets[self._samples.start : self._samples.stop].copy()
        if self.split == "test" and (self.targets == UNLABELLED).all():
            refuse_unlabelled_validation(split, path)

    def photo(self, index: int) -> Photo:
        return self.file.photo(self._samples[index])

    def info(self, index: int) -> dict[str, bytes]:
        return orientation_info(self.file.unapplied_orientation(self._samples[index]))

    def identity(self) -> str:
        return f"{self.file.checksum:016x}-{self.split}"

    def read_ahead(self, indices: np.ndarray) -> None:
        if self._samples:
            self.file.read_ahead(np.asarray(indices, np.int64) % len(self._samples) + self._samples.start)
