"""A copy of the memory behind tensors, arrays and images, from which changes are seen and undone."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

IN_MEMORY_BYTES = 2**30  # a larger backup moves to a temporary file
_CHUNK_BYTES = 2**24


class _Chunk(NamedTuple):
    memory: torch.Tensor
    offset: int  # in the backup


class _SavedImage(NamedTuple):
    image: Image.Image
    attributes: dict[str, Any]  # its size, mode and pixel store, which `thumbnail` and the like replace
    offset: int
    size: int


class Backup:
    """Holds each block of memory once, however many views of it there are."""

    def __init__(self, on_exit: ExitStack) -> None:
        self._file = on_exit.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES))  # noqa: SIM115
        self._chunks: list[_Chunk] = []
        self._images: list[_SavedImage] = []
        self._blocks: set[tuple[torch.device, int, int]] = set()
        self._size = 0

    def add(self, memory: torch.Tensor) -> None:
        """Save a flat uint8 tensor."""
        block = (memory.device, memory.data_ptr(), len(memory))
        if block in self._blocks or not len(memory):
            return
        self._blocks.add(block)
        self._check_space(len(memory))
        for part in memory.split(_CHUNK_BYTES) if len(memory) > _CHUNK_BYTES else [memory]:
            self._chunks.append(_Chunk(part, self._size))
            self._size += self._file.write(part.cpu().numpy().data)

    def add_image(self, image: Image.Image) -> None:
        """Save a PIL image, whose memory Pillow does not share."""
        pixels = image.tobytes()
        self._check_space(len(pixels))
        self._images.append(_SavedImage(image, dict(vars(image)), self._size, len(pixels)))
        self._size += self._file.write(pixels)

    def restore(self) -> None:
        """Write back only what has changed, since some memory is read-only without saying so."""
        for memory, saved in self._changes():
            memory.copy_(torch.from_numpy(saved.copy()))
        for image, attributes, offset, size in self._images:
            vars(image).update(attributes)
            if image.tobytes() != (pixels := self._read(offset, size)):
                image.frombytes(pixels)

    def changed(self) -> bool:
        return self._images_changed() or any(True for _ in self._changes())

    def changed_values(self) -> bool:
        """Whether the changes are more than a shuffle."""
        counts = np.zeros(256, np.int64)
        for memory, saved in self._changes():
            counts += np.bincount(memory.cpu().numpy(), minlength=256) - np.bincount(saved, minlength=256)
        return bool(counts.any()) or self._images_changed()

    def _images_changed(self) -> bool:
        return any(image.tobytes() != self._read(offset, size) for image, _, offset, size in self._images)

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _changes(self) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
        for memory, offset in self._chunks:
            saved = np.frombuffer(self._read(offset, len(memory)), np.uint8)
            if not np.array_equal(memory.cpu().numpy(), saved):
                yield memory, saved

    def _check_space(self, size: int) -> None:
        if self._size + size <= IN_MEMORY_BYTES:
            return
        folder = tempfile.gettempdir()
        needed = size + self._size * (self._size <= IN_MEMORY_BYTES)
        if needed > shutil.disk_usage(folder).free:
            raise OSError(
                f"{folder} has no room for a backup of your data, which takes {(self._size + size) / 1e9:.1f} GB or "
                "more. Set TMPDIR to a larger disk, or make the arrays read-only."
            )


def storage_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """All the memory that a tensor is a view of. Writing to it leaves autograd's version counters alone."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def base_array(array: np.ndarray) -> np.ndarray:
    """The array that this one is a view of, or itself."""
    base = array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            array = base
        base = getattr(base, "base", None)
    return array
