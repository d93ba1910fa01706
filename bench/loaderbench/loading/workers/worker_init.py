"""Telling a `worker_init_fn` that only seeds from one that needs real workers.

Each sample is seeded anyway, so the first kind changes nothing. It is read and never called, since a call may have
effects. Whatever is not plainly of that kind gets processes.
"""

import dis
import inspect
import os
import random
import sys
from functools import partial
from numbers import Number
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_HARMLESS = (
    *(
        int,
        str,
        abs,
        hash,
        min,
        max,
        os.getpid,
        random.seed,
        np.random.seed,
        np.random.get_state,
        np.random.SeedSequence,
    ),
    *(np.uint32, torch.manual_seed, torch.initial_seed, torch.seed, torch.cuda.manual_seed, torch.cuda.manual_seed_all),
    torch.utils.data.get_worker_info,
)
_HARMLESS_NAMES = {
    "lightning.fabric.utilities.seed.pl_worker_init_function",
    "lightning_fabric.utilities.seed.pl_worker_init_function",
    "transformers.trainer_utils.seed_worker",
    "torch.distributed.distributed_c10d.get_rank",
    "torch.distributed.distributed_c10d.is_initialized",
    "torch.distributed.is_available",
    "time.time",
}
_READINGS = {"id", "seed", "num_workers", "rank", "base_seed", "generate_state", "item"}  # of arguments and results
_CUDNN_FLAGS = {"deterministic", "benchmark"}  # a worker's own, which no sample depends on
_EFFECTS = ("STORE_GLOBAL", "STORE_DEREF", "STORE_SLICE", "DELETE_", "IMPORT_FROM", "MAKE_FUNCTION", "RAISE", "YIELD")
_UNKNOWN = object()


def only_seeds(function: Any, depth: int = 4) -> bool:
    if any(function is harmless for harmless in _HARMLESS):
        return True
    if f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}" in _HARMLESS_NAMES:
        return True
    if isinstance(function, partial):
        return not _holds_code([*function.args, *function.keywords.values()]) and only_seeds(function.func, depth)
    if isinstance(function, MethodType):
        return only_seeds(function.__func__, depth)
    if not isinstance(function, FunctionType):
        method = inspect.getattr_static(type(function), "__call__", None)
        return isinstance(method, FunctionType) and only_seeds(method, depth)
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return depth > 0 and not _holds_code(defaults) and _body_only_seeds(function, depth - 1)


def _holds_code(values: list[Any]) -> bool:
    return any(map(callable, values))


def _body_only_seeds(function: FunctionType, depth: int) -> bool:
    """Follow each dotted name to its object. All that can be called must be harmless, and nothing may be stored."""
    try:
        names = vars(sys.modules["builtins"]) | function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    except ValueError:  # a variable that is not set yet
        return False
    imported: dict[str, Any] = {}
    value = previous = _UNKNOWN
    for instruction in dis.get_instructions(function):
        operation = instruction.opname
        argument = instruction.argval
        if operation in ("LOAD_ATTR", "LOAD_METHOD"):
            if value is _UNKNOWN and argument not in _READINGS:
                return False
            value = value if value is _UNKNOWN else getattr(value, argument, _UNKNOWN)
            continue
        if callable(value) and not only_seeds(value, depth):
            return False
        if operation.startswith(_EFFECTS) or (operation == "STORE_SUBSCR" and previous != "PYTHONHASHSEED"):
            return False
        if operation == "STORE_ATTR" and not (value is torch.backends.cudnn and argument in _CUDNN_FLAGS):
            return False
        if operation == "STORE_FAST" and isinstance(value, ModuleType):
            imported[argument] = value
        elif operation != "STORE_ATTR" and not _is_inert(value):
            return False
        previous = argument
        if operation in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = names.get(argument, _UNKNOWN)
        elif operation == "IMPORT_NAME":
            if argument not in ("random", "numpy", "torch", "os"):
                return False
            value = sys.modules[argument]
        else:
            value = imported.get(argument, _UNKNOWN) if operation.startswith("LOAD_FAST") else _UNKNOWN
    return True


def _is_inert(value: Any) -> bool:
    """Whether no operator can change it. What can be called has been looked at already."""
    if type(value) in (dict, tuple):  # of options; storing into one is refused anyway
        return not _holds_code(list(value.values() if type(value) is dict else value))
    return (
        value is _UNKNOWN or value is None or value is os.environ or callable(value) or isinstance(value, Number | str)
    )
