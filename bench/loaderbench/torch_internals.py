"""All the private API of torch and torchvision that the package uses. Each name has a test that fails if it changes.

torchvision is imported only on use, since the loaders of ids and graphs do without it.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only, tree_unflatten
from torch.utils.data import DataLoader
from torch.utils.data._utils import collate as collate_module
from torch.utils.data._utils import worker
from torch.utils.data._utils.pin_memory import pin_memory

from loaderbench.system.process_group import has_group

__all__ = ["collate_module", "pin_memory", "tree_flatten", "tree_leaves", "tree_map", "tree_map_only", "tree_unflatten"]

# DataLoader

DATASET_KIND = "_dataset_kind"  # an attribute that its constructor sets
PERSISTENT_ITERATOR = "_iterator"  # the attribute that holds persistent workers, and None before their first epoch


def index_sampler(loader: DataLoader[Any]) -> Any:
    """What yields the indices of each step: the batch sampler, or the sampler if there is none."""
    return loader._index_sampler


ExceptionWrapper = torch._utils.ExceptionWrapper  # carries the error being handled to another process
ManagerWatchdog = worker.ManagerWatchdog  # in a worker, `is_alive()` tells whether the process that started it is


def become_worker(number: int, count: int, seed: int, dataset: Any) -> None:
    """Give this process the `get_worker_info()` and the signal handlers of one of DataLoader's workers."""
    torch._C._set_worker_signal_handlers()
    worker._worker_info = worker.WorkerInfo(id=number, num_workers=count, seed=seed, dataset=dataset)


def collate_into(allocate: Callable[[int], torch.UntypedStorage]) -> None:
    """From now on, what `default_collate` stacks in this worker lies in storage from `allocate(bytes)`."""
    original = torch.UntypedStorage._new_shared

    def new_shared(size: int, *, device: Any = "cpu") -> Any:
        return allocate(size) if torch.device(device).type == "cpu" else original(size, device=device)

    torch.UntypedStorage._new_shared = staticmethod(new_shared)  # type: ignore[method-assign]


# Tensors and modules

without_subclass_dispatch = torch._C.DisableTorchFunctionSubclass  # a context in which `__torch_function__` is skipped
COMPILED_CALL = "_compiled_call_impl"  # where `Module.compile()` keeps its result
MODULE_CALL = "_call_impl"  # the method between `Module.__call__` and `forward`
FORWARD_HOOKS = ("_forward_hooks", "_forward_pre_hooks")  # a module's dicts of hooks
GLOBAL_FORWARD_HOOKS = [getattr(torch.nn.modules.module, f"_global{name}") for name in FORWARD_HOOKS]


def tensor_without_memory(kind: Any, shape: tuple[int, ...], dtype: torch.dtype) -> Any:
    """Of a subclass with `__torch_dispatch__`. Compiled code that asks it for memory to write gets an error."""
    tensor = torch.Tensor._make_wrapper_subclass(kind, shape, dtype=dtype, device=torch.device("cpu"))
    torch._C._set_throw_on_mutable_data_ptr(tensor)
    return tensor


def swap_contents(first: torch.Tensor, second: torch.Tensor) -> None:
    """Their memory, shapes and dtypes. The public `swap_tensors` refuses a tensor that has a weak reference."""
    torch._C._swap_tensor_impl(first, second)


def sparse_values(tensor: torch.Tensor) -> torch.Tensor:
    """The memory of a sparse COO tensor's values. The public `values()` refuses one that is not coalesced."""
    return tensor._values()


def generator_address(generator: torch.Generator) -> int:
    """Of the C++ object that holds its state."""
    return generator._cdata  # type: ignore[attr-defined]


# Process groups


def default_store() -> Any:
    """The default group's key-value store. The stub of its class lacks some methods."""
    return dist.distributed_c10d._get_default_store()


def collectives_run() -> int:
    """How many collectives this rank has begun in the default group: a clock on which the ranks agree."""
    if has_group():
        group: Any = dist.group.WORLD
        with suppress(RuntimeError):  # a back end need not count them
            return group._get_sequence_number_for_group()
    return 0


# torchvision


def registered_kernels(functional: Callable[..., Any]) -> dict[type, Callable[..., Any]]:
    """The live table of a v2 functional's kernels, by the type of input. It is empty for any other function."""
    from torchvision.transforms.v2.functional._utils import _KERNEL_REGISTRY

    return _KERNEL_REGISTRY.get(functional, {})


def transform_announcers() -> list[tuple[Any, str]]:
    """Each module and name through which the constructors of transforms call a function with the new transform."""
    from torchvision.transforms import transforms
    from torchvision.transforms.v2 import _transform

    name = "_log_api_usage_once"
    return [(module, name) for module in (transforms, _transform) if hasattr(module, name)]


def finds_labels_by_default(mix: Any) -> bool:
    """Whether a MixUp or CutMix has the default `labels_getter`."""
    from torchvision.transforms.v2._utils import _find_labels_default_heuristic

    return mix._labels_getter is _find_labels_default_heuristic


def augmentation_levels(policy: Any, bins: int, height: int, width: int) -> dict[str, torch.Tensor | None]:
    """The magnitudes of each operation of one of torchvision's policies, of either version, for one size."""
    if hasattr(policy, "_AUGMENTATION_SPACE"):
        return {name: levels(bins, height, width) for name, (levels, _) in policy._AUGMENTATION_SPACE.items()}
    size = [] if type(policy).__name__ == "TrivialAugmentWide" else [(height, width)]
    return {name: levels for name, (levels, _) in policy._augmentation_space(bins, *size).items()}


def sub_policies(auto_augment: Any) -> list[Any]:
    """Each has an operation's name, its probability and the bin of its magnitude, for each step."""
    return list(auto_augment._policies if hasattr(auto_augment, "_policies") else auto_augment.policies)


def imagenette_archive(size: str) -> tuple[str, str]:
    """The address and the MD5 sum of an Imagenette download."""
    from torchvision.datasets import Imagenette

    return Imagenette._ARCHIVES[size]
