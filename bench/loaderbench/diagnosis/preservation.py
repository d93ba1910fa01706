"""Putting back, in place, whatever running a step or reading a loader changes."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import IOBase
from threading import Thread
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, Sampler

from loaderbench.diagnosis.ownership import is_users_file, is_users_module

LARGEST_DATA_BYTES = 2**26  # a larger array outside a model or optimiser is taken to be data, which is only read
LONGEST_SEARCHED = 5_000  # a longer container is put back, but its items are not searched
_ATOMS = (str, bytes, int, float, type(None), Thread, IOBase)
_LIBRARIES = ("torchvision.", "ignite.", "ffcv.loader.", "ffcv.traversal_order.", "loaderbench.")
_PLUMBING = tuple(f"loaderbench.{name}" for name in ("loading.buffers", "loading.processes", "diagnosis."))


@contextmanager
def preserved(*roots: Any) -> Iterator["Snapshot"]:
    """On leaving, restore all that `roots` refer to, the global random generators and torch's thread count."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices), ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        yield Snapshot(roots, undo)


class Snapshot:
    """Follows attributes, containers, closures and the globals that functions name, and registers how to undo each.

    `restored` names the models, optimisers and the like that it reached, and `beyond` what it cannot put back.
    """

    def __init__(self, roots: Iterable[Any], undo: ExitStack) -> None:
        self.restored: list[str] = []
        self.beyond: list[str] = []
        self._later = undo.callback
        seen: dict[tuple[int, bool], Any] = {}
        waiting = [(root, False) for root in roots]
        while waiting:
            value, in_model = waiting.pop()
            if isinstance(value, _ATOMS) or (id(value), in_model) in seen or (id(value), True) in seen:
                continue
            seen[id(value), in_model] = value
            stateful = not isinstance(value, type | DataLoader) and hasattr(type(value), "state_dict")
            outermost = stateful and not in_model and not type(value).__module__.startswith("torchvision.transforms")
            if outermost or isinstance(value, torch.optim.Optimizer):
                self.restored.append(type(value).__name__)
            in_model = (in_model or stateful) and not isinstance(value, Dataset | DataLoader)
            waiting += [(part, in_model) for part in self._save(value, in_model)]

    def _save(self, value: Any, in_model: bool) -> Iterable[Any]:
        """Register the undoing of one object, and return those that it refers to."""
        if isinstance(value, torch.Tensor):
            return self._tensor(value, in_model)
        if isinstance(value, np.ndarray):
            if value.flags.writeable and value.nbytes <= LARGEST_DATA_BYTES and not isinstance(value, np.memmap):
                self._later(np.copyto, value, value.copy())
        elif isinstance(value, torch.Generator | np.random.RandomState):
            self._later(value.set_state, value.get_state())  # type: ignore[arg-type]
        elif isinstance(value, np.random.Generator):
            self._later(setattr, value.bit_generator, "state", value.bit_generator.state)
        elif isinstance(value, random.Random):
            with suppress(NotImplementedError):  # SystemRandom has no state
                self._later(value.setstate, value.getstate())
        elif isinstance(value, dict | list | set | deque | tuple):
            return self._container(value, in_model)
        elif isinstance(value, FunctionType):
            return self._function(value)
        elif isinstance(value, MethodType):
            return value.__self__, value.__func__
        elif isinstance(value, partial):
            return value.func, value.args, value.keywords
        elif isinstance(value, CellType):
            with suppress(ValueError):  # not yet assigned
                self._later(setattr, value, "cell_contents", value.cell_contents)
                return [value.cell_contents]
        elif isinstance(value, type):
            own = [kind for kind in value.__mro__ if is_users_module(kind.__module__)]
            return [part for kind in own for name, part in vars(kind).items() if name != "__annotations__"]
        elif isinstance(value, Iterator):
            self.beyond.append(f"the position of an iterator ({type(value).__name__})")
        elif _holds_state(value):
            slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
            held = {name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)}
            for name, part in held.items():
                self._later(object.__setattr__, value, name, part)
            return getattr(value, "__dict__", None), type(value), *held.values()
        return ()

    def _tensor(self, tensor: torch.Tensor, in_model: bool) -> Iterable[Any]:
        if nn.parameter.is_lazy(tensor):
            raise ValueError(
                "The model has a lazy module, which could not be put back. Run one batch through it first."
            )
        plain = tensor.layout == torch.strided and not tensor.is_meta and not tensor.is_inference()
        if plain and (in_model or tensor.requires_grad or tensor.nbytes <= LARGEST_DATA_BYTES):
            self._later(_put_values, tensor, tensor.data, tensor.detach().to("cpu", copy=True))
        if not (tensor.is_leaf and tensor.requires_grad):
            return ()
        self._later(setattr, tensor, "grad", tensor.grad)
        return [tensor.grad]

    def _container(self, container: Any, in_model: bool) -> Iterable[Any]:
        items = list(container.values() if isinstance(container, dict) else container)
        if not isinstance(container, tuple):
            self._later(_put_items, container, list(container), items)
        searched = len(items) <= LONGEST_SEARCHED or (in_model and isinstance(container, dict))
        return items if searched else ()

    def _function(self, function: FunctionType) -> Iterable[Any]:
        parts = [*(function.__closure__ or ()), function.__defaults__, function.__kwdefaults__]
        if is_users_file(function.__code__.co_filename):
            names = set(_names(function.__code__))
            spaces = [function.__globals__]
            modules = [part for name in names if isinstance(part := spaces[0].get(name), ModuleType)]
            for space in spaces + [vars(module) for module in modules if is_users_module(module.__name__)]:
                for name in names & space.keys():
                    self._later(space.__setitem__, name, space[name])
                    parts.append(space[name])
        return parts


def _holds_state(value: Any) -> bool:
    """Whether an object's attributes are training state. Those of loggers, sockets and the like are left alone."""
    module = type(value).__module__
    if module.startswith(_PLUMBING):
        return False
    known = isinstance(value, Dataset | Sampler | DataLoader | SimpleNamespace) or hasattr(type(value), "state_dict")
    return known or module.startswith(_LIBRARIES) or is_users_module(module)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _put_values(tensor: torch.Tensor, memory: torch.Tensor, values: torch.Tensor) -> None:
    if not torch.equal(memory.cpu(), values) and 0 not in memory.stride():
        memory.copy_(values)
    tensor.data = memory


def _put_items(container: Any, keys: list[Any], items: list[Any]) -> None:
    mapping = isinstance(container, dict)
    now = list(container.values() if mapping else container)
    if len(now) == len(items) and all(one is other for one, other in zip(now, items, strict=True)):
        return
    container.clear()
    fill: Callable[[Any], None] = container.extend if isinstance(container, list | deque) else container.update
    fill(dict(zip(keys, items, strict=True)) if mapping else items)
