"""Noticing, within microseconds, that something which a plan was made from has changed."""

import re
from collections.abc import Callable, Hashable
from functools import partial
from operator import call, is_
from typing import Any

import numpy as np
import torch

# A module's hooks that no forward call runs. Left uncopied, they compare by identity and are never fetched from memory.
_UNREAD = {name for name in vars(torch.nn.Module()) if re.search("backward|state_dict|_hooks_", name)}
_FUNCTION = 3  # the kind of entry whose key holds its name


class Guard:
    """Holds what was seen beside the means to see it again. A check is four comparisons, all of which loop in C."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, tuple[int, Any, Any]] = {}
        # Containers; readers of values; readers of objects; the owners of functions.
        self._watched: tuple[list[Any], ...] = ([], [], [], [])
        self._seen: tuple[list[Any], ...] = ([], [], [], [])
        self._function_names: list[str] = []

    def changed(self) -> bool:
        containers, value_readers, object_readers, owners = self._watched
        copies, values, objects, functions = self._seen
        try:
            return not (
                all(map(is_, map(call, object_readers), objects))
                and containers == copies
                and list(map(call, value_readers)) == values
                and list(map(getattr, owners, self._function_names)) == functions
            )
        except Exception:  # an attribute is gone, or has become an array, which is neither equal nor unequal
            return True

    def watch_contents(self, container: dict[Any, Any] | list[Any]) -> None:
        """A small dict or list, with the dicts, lists and arrays in it."""
        self._add(id(container), 0, container, self._copied(container))

    def watch_value(self, read: Callable[..., Any], *arguments: Any) -> None:
        """What `read(*arguments)` gives, which must be quick to compare."""
        self._add((read, *map(id, arguments)), 1, partial(read, *arguments), read(*arguments))

    def watch_function(self, owner: object, name: str) -> None:
        """One of a class or module. A plan rests on dozens, so none has a reader of its own to fetch from memory."""
        self._add((id(owner), name), _FUNCTION, owner, getattr(owner, name))

    def watch_object(self, read: Callable[..., Any], owner: object, key: Hashable) -> Any:
        """Which object `read(owner, key)` gives, whatever that holds. Returns it."""
        value = read(owner, key)
        self._add((id(owner), key, read), 2, partial(read, owner, key), value)
        return value

    def watch_attribute(self, owner: object, name: str) -> Any:
        return self.watch_object(getattr, owner, name)

    def include(self, other: "Guard") -> None:
        for key, entry in other.entries.items():
            self._add(key, *entry)

    def _add(self, key: Any, kind: int, watched: Any, seen: Any) -> None:
        if key not in self.entries:
            self.entries[key] = kind, watched, seen
            self._watched[kind].append(watched)
            self._seen[kind].append(seen)
            if kind == _FUNCTION:
                self._function_names.append(key[1])

    def _copied(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: entry if key in _UNREAD else self._copied(entry) for key, entry in value.items()}
        if type(value) is list:
            return [self._copied(entry) for entry in value]
        if type(value) is tuple:
            return tuple(map(self._copied, value)) if list in map(type, value) else value
        if isinstance(value, np.ndarray | torch.Tensor):
            self.watch_value(type(value).tolist, value)
        return value
