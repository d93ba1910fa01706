"""Objects that stand in for a loader, and that a library takes for a DataLoader."""

from collections.abc import Callable
from typing import Any

from torch.utils.data import DataLoader


class LoaderWrapper(DataLoader[Any]):
    """Has the attributes of the loaders that it wraps."""

    def __init__(self, *wrapped: Any) -> None:
        self._wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        for loader in vars(self).get("_wrapped", ()) if not name.startswith("__") else ():
            if hasattr(loader, name):
                return getattr(loader, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __len__(self) -> int:
        return len(self._wrapped[0])


class MappedLoader(LoaderWrapper):
    """A loader's batches, each passed through a function."""

    def __init__(self, loader: Any, function: Callable[[Any], Any]) -> None:
        super().__init__(loader)
        self.loader = loader
        self.function = function

    def __iter__(self) -> Any:
        return map(self.function, self.loader)
