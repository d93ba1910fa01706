"""Adapting the training libraries that rebuild a loader, as soon as both they and a loader are in use."""

import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from loaderbench.loading.frameworks.patching import caller_module

_ADAPTERS = {"accelerate": "accelerate", "ignite.engine.deterministic": "ignite"}


@cache
def _adapter(name: str) -> ModuleType:
    adapter = import_module(f"{__package__}.{name}")
    adapter.install()
    return adapter


class _WatchedAttribute:
    """An ordinary attribute, whose use adapts the libraries that have been imported by then."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, loader: object, owner: type | None = None) -> Any:
        if loader is None:
            return self
        self._adapt()
        if caller_module() == "accelerate.data_loader":
            raise RuntimeError(
                "Accelerate is rebuilding this TensorizedLoader as a plain DataLoader, without its seed and options. "
                "Pass the loader through accelerator.prepare() first."
            )
        if self._name not in vars(loader):
            raise AttributeError(f"{type(loader).__name__!r} object has no attribute {self._name!r}")
        return vars(loader)[self._name]

    def __set__(self, loader: object, value: object) -> None:
        self._adapt()
        vars(loader)[self._name] = value

    def _adapt(self) -> None:
        for library, name in _ADAPTERS.items():
            if library in sys.modules:
                _adapter(name)


class FrameworkHooks:
    """DataLoader's constructor sets some of these attributes, and a library reads one before it rebuilds a loader.

    The private names are here since they must exist before their library is imported. Its adapter's test checks them.
    """

    prefetch_factor: Any = _WatchedAttribute()
    _dataset_kind: Any = _WatchedAttribute()
    _is_accelerate_prepared: Any = _WatchedAttribute()

    def with_epoch_end(self, batches: Iterator[Any]) -> Iterator[Any]:
        """An epoch's iterator, which tells Accelerate of its last batch where that needs to know."""
        return _adapter("accelerate").with_epoch_end(self, batches) if "accelerate" in sys.modules else batches
