"""Reading a packed file."""

import json
import mmap
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from loaderbench.data.image_file import MAX_PIXELS, photo_from_bytes
from loaderbench.data.jpeg.tiles import decode_box
from loaderbench.data.orientation import upright
from loaderbench.data.packed import layout
from loaderbench.data.packed.layout import FILE, FILE_LIKE_TORCHVISION, RAW, RECORD, TILED_JPEG, PackedFileError
from loaderbench.data.photos import Photo, PhotoDataset, UnreadableImageError
from loaderbench.data.splits import SPLITS, choose_split

_CURE = "Copy the file again, or pack it anew."


class PackedFile:
    """A mapped file whose index has been checked. A sample is checked when this process first reads it."""

    def __init__(self, path: str | os.PathLike[str], expected_checksum: int | None = None) -> None:
        self.path = Path(path).absolute()
        self._descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self._descriptor)
        state = os.fstat(self._descriptor)
        self._size, self._modified = state.st_size, state.st_mtime_ns
        self._index_offset, count, self.checksum = self._read_header()
        if expected_checksum not in (None, self.checksum):
            raise PackedFileError(f"{self.path} has been replaced since this data set was opened. Open it again.")
        self._map = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)
        self._bytes = np.frombuffer(self._map, np.uint8)
        self._read_index(count)
        self._checked = bytearray(count)

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedFile, (self.path, self.checksum)

    def _read_header(self) -> tuple[int, int, int]:
        header = os.read(self._descriptor, layout.HEADER.size)
        if not header.startswith(layout.MAGIC):
            raise PackedFileError(
                f"{self.path} is not a packed file, or its start is damaged. Give a folder, a .csv, an .npz, or a file "
                "made by `loaderbench pack`, which also reads tar shards."
            )
        if len(header) < layout.HEADER.size:
            raise PackedFileError(f"{self.path} is truncated: it has {len(header)} bytes. {_CURE}")
        _, version, size, index_offset, count, checksum = layout.HEADER.unpack(header)
        if version != layout.VERSION:
            raise PackedFileError(
                f"{self.path} has format version {version}, and this release reads {layout.VERSION}. "
                "Upgrade loaderbench; if that does not help, the file is damaged."
            )
        if size != self._size:
            problem = "truncated" if self._size < size else "damaged"
            raise PackedFileError(f"{self.path} is {problem}: it has {self._size:,} bytes, not {size:,}. {_CURE}")
        return index_offset, count, checksum

    def _read_index(self, count: int) -> None:
        # A copy, so that what was checked is what is used.
        self._index = self._map[self._index_offset :]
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
            raise PackedFileError(f"The index of {self.path} is damaged ({error}). {_CURE}") from error

    def photo(self, sample: int) -> Photo:
        # Touching a mapped page that has left the file would kill the process.
        state = os.fstat(self._descriptor)
        if state.st_size != self._size or state.st_mtime_ns != self._modified:
            self._notice_change(state)
        offset, checksum, size, checkpoints, height, width, kind, orientation = RECORD.unpack_from(
            self._index, sample * RECORD.size
        )
        end = offset + 8 * checkpoints + size
        data = self._bytes[offset:end]
        if not self._checked[sample]:
            possible = (
                end <= self._index_offset
                and 0 < height * width <= MAX_PIXELS
                and (kind != RAW or len(data) == height * width * 3)
            )
            if not possible or kind > FILE_LIKE_TORCHVISION or xxhash.xxh3_64_intdigest(data.data) != checksum:
                raise UnreadableImageError(f"Sample {sample} of {self.path} is damaged. {_CURE}")
            self._checked[sample] = True
        if kind == TILED_JPEG:
            photo = TiledPhoto(data, checkpoints, height, width, sample, self.path)
            return photo if orientation == 1 else upright(photo, orientation)
        if kind == RAW:
            return _RawPhoto(data.reshape(height, width, 3), height, width)
        return photo_from_bytes(data.tobytes(), f"Sample {sample} of {self.path}", like_torchvision=kind != FILE)

    def _notice_change(self, state: os.stat_result) -> None:
        if state.st_size != self._size:
            raise PackedFileError(f"{self.path} was truncated or overwritten while open. {_CURE}")
        self._checked = bytearray(len(self._checked))
        self._modified = state.st_mtime_ns

    def read_ahead(self, samples: np.ndarray) -> None:
        """Ask the system to start reading these samples into its cache."""
        for offset, size, checkpoints in self._records[samples].tolist():
            length = min(size + 8 * checkpoints, self._size - offset)
            if length <= 0:
                continue
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(self._descriptor, offset, length, os.POSIX_FADV_WILLNEED)
            elif hasattr(mmap, "MADV_WILLNEED"):
                self._map.madvise(mmap.MADV_WILLNEED, offset - offset % mmap.PAGESIZE, length + offset % mmap.PAGESIZE)


class TiledPhoto:
    """`data` is the checkpoints, then the JPEG."""

    __slots__ = ("_checkpoints", "_data", "_path", "_sample", "height", "width")

    def __init__(self, data: np.ndarray, checkpoints: int, height: int, width: int, sample: int, path: object) -> None:
        self._data, self._checkpoints, self._sample, self._path = data, checkpoints, sample, path
        self.height, self.width = height, width

    def decode(self, top: int, left: int, bottom: int, right: int) -> tuple[np.ndarray, int, int]:
        pixels = decode_box(self._data, self._checkpoints, self.height, self.width, top, left, bottom, right)
        if not len(pixels):
            raise UnreadableImageError(f"Sample {self._sample} of {self._path} is damaged. {_CURE}")
        return pixels, top, left - left % 2


class _RawPhoto:
    __slots__ = ("_pixels", "height", "width")

    def __init__(self, pixels: np.ndarray, height: int, width: int) -> None:
        self._pixels, self.height, self.width = pixels, height, width

    def decode(self, top: int, left: int, bottom: int, right: int) -> tuple[np.ndarray, int, int]:
        return self._pixels, 0, 0


class PackedDataset(PhotoDataset):
    """One split of a packed file."""

    def __init__(self, path: str | os.PathLike[str], split: str | None = None) -> None:
        self.file = PackedFile(path)
        self.split = choose_split(split, self.file.splits, path)
        self._samples = self.file.splits[self.split]
        self.classes = self.file.classes
        self.targets = self.file.targets[self._samples.start : self._samples.stop].copy()

    def photo(self, index: int) -> Photo:
        return self.file.photo(self._samples[index])

    def identity(self) -> str:
        return f"{self.file.checksum:016x}-{self.split}"

    def read_ahead(self, indices: np.ndarray) -> None:
        if self._samples:
            self.file.read_ahead(np.asarray(indices, np.int64) % len(self._samples) + self._samples.start)
