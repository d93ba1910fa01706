"""`EncodedDataset`: image files that the user's own code reads, from wherever they are kept."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from loaderbench.arguments import whole_number
from loaderbench.data.fingerprint import digest_of
from loaderbench.data.image_file import photo_from_bytes
from loaderbench.data.labels import UNLABELLED, number_labels, numbered_classes
from loaderbench.data.photos import Photo, PhotoDataset, UnreadableImageError


class EncodedDataset(PhotoDataset):
    """A base class for image files (JPEG, PNG and so on) that lie in a database, an archive or a list.

    A subclass passes its labels to this constructor and defines `read`. `TensorizedLoader` then decodes only what the
    transform keeps, on several threads, and `pack` copies the bytes. Under `DataLoader` it is an ordinary dataset of
    `(image, label)`. The transform receives an upright RGB image, as from `open_dataset`.

    **`read` runs on the loader's threads**, a few batches ahead of your loop, though only one call runs at a time.
    Make files and connections in `open`, not in `__init__`, and use them as `self.handle`. Each worker process then
    gets its own, and the dataset can be pickled.

    Args:
        labels: one number for each image, or one name if `classes` is given.
        length: the number of images, in place of `labels`. Each then has the label -1.
        classes: the class names, in the order of their numbers.
        transform: called with each PIL image.
        target_transform: called with each label.

    Attributes:
        thread_safe: set it to True in a subclass whose `read` may run on several threads at once.

    Example:
        ```python
        import zipfile

        import loaderbench as lb


        class ZippedImages(lb.EncodedDataset):
            def __init__(self, path, classes, transform=None):
                self.path = path
                with zipfile.ZipFile(path) as archive:
                    self.names = [name for name in archive.namelist() if name.endswith(".jpg")]
                super().__init__([name.split("/")[0] for name in self.names], classes=classes, transform=transform)

            def open(self):
                return zipfile.ZipFile(self.path)

            def read(self, index):
                return self.handle.read(self.names[index])
        ```
    """

    thread_safe = False

    def __init__(
        self,
        labels: ArrayLike | None = None,
        *,
        length: int | None = None,
        classes: Sequence[str] | None = None,
        transform: Callable[[Image.Image], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
    ) -> None:
        name = type(self).__name__
        if (labels is None) == (length is None):
            raise TypeError(f"{name} needs either labels or length=. Pass one of them to super().__init__().")
        self.targets = np.full(whole_number("length", length, 0), UNLABELLED) if labels is None else np.array(labels)
        if self.targets.ndim != 1:
            raise ValueError(f"The labels of {name} have shape {self.targets.shape}. Give one number or name an image.")
        if self.targets.dtype.kind in "OSU":
            if classes is None:  # each split would number the names that it happens to hold
                raise ValueError(f"The labels of {name} are names. Pass classes=[...], the same for every split.")
            numbered, classes = number_labels({"train": self.targets}, classes, name)
            self.targets = numbered["train"]
        self.classes = numbered_classes(self.targets) if classes is None else list(classes)
        self.transform = transform
        self.target_transform = target_transform
        vars(self).setdefault("_key", _Key())

    @abstractmethod
    def read(self, index: int) -> bytes | bytearray | memoryview:
        """The content of one image file, which must be the same on each call.

        Args:
            index: from 0 to `len(self) - 1`.

        Raises:
            OSError: for an image that is missing or damaged, which `skip_bad=True` then leaves out.
        """

    def open(self) -> Any:
        """Make what `handle` gives. It is called once in each process, or for `sqlite3` once in each thread."""
        raise NotImplementedError("Define open() to return the file or connection that read() uses.")

    @property
    def handle(self) -> Any:
        """What `open` returned. It lasts as long as the dataset, and is never pickled."""
        with _lock:
            key = vars(self).setdefault("_key", _Key())
            held = _handles.get(key) or _handles.setdefault(key, _Handle())
            if held.shared is not None:
                return held.shared
            if hasattr(held.by_thread, "value"):
                return held.by_thread.value
            try:
                handle = self.open()
            except OSError as error:  # skip_bad would take it for each image's own fault, and skip them all
                raise RuntimeError(f"{type(self).__name__}.open() failed: {error}") from error
            if any(kind.__module__ == "sqlite3" for kind in type(handle).__mro__):  # it refuses other threads
                held.by_thread.value = handle
            else:
                held.shared = handle
            return handle

    def image_bytes(self, index: int) -> bytes:
        """A call of `read` that is safe on any thread."""
        index = range(len(self))[index]
        with nullcontext() if self.thread_safe else _lock:
            try:
                data = self.read(index)
            except OSError as error:
                raise UnreadableImageError(f"{self.image_name(index)} cannot be read ({error}).") from error
            if isinstance(data, bytes | bytearray | memoryview | np.ndarray):
                return bytes(data)  # a buffer may be reused by the next call
        raise TypeError(f"{type(self).__name__}.read({index}) gave a {type(data).__name__}. Return a file's bytes.")

    def photo(self, index: int) -> Photo:
        return photo_from_bytes(self.image_bytes(index), self.image_name(index))

    def identity(self) -> str:
        return digest_of([np.asarray(self.targets).tolist(), self.classes])

    def image_name(self, index: int) -> str:
        return f"Image {index} of {type(self).__name__}"


class _Key:
    """Finds a dataset's handles. A shallow copy of the dataset shares it, and a pickled one has a new one."""


@dataclass
class _Handle:
    shared: Any = None
    by_thread: threading.local = field(default_factory=threading.local)


_handles: WeakKeyDictionary[_Key, _Handle] = WeakKeyDictionary()
_inherited: list[threading.local] = []
_lock = threading.RLock()  # one for all datasets, since several may read one file object


def _after_fork() -> None:
    """LMDB opens again only once the parent's handle is dropped, but SQLite forbids a child to close its parent's."""
    global _lock
    _lock = threading.RLock()  # a thread that held it did not survive
    _inherited.extend(held.by_thread for held in _handles.values())
    _handles.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
