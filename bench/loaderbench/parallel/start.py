"""The one call with which a notebook takes a rank count."""

import os

from loaderbench.arguments import whole_number
from loaderbench.system.machine import local_ranks

MOST_LOCAL_RANKS = 256


def use_ranks(ranks: int, device: str = "auto") -> None:
    """Run every later cell on `ranks` processes. Call it last in a cell between the parameters and the imports.

    A process that torchrun started joins the others. Any other notebook has torchrun start them on this machine, and
    shows the output of rank 0.

    Args:
        ranks: The number of processes over all machines. With 1 the call does nothing.
        device: "cpu" keeps the ranks off the GPUs, and anything else gives each its own if there are any.

    Example:
        ```python
        use_ranks(1, "cpu")
        ```
    """
    ranks = whole_number("ranks", ranks)
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        _join(ranks, device)
    elif ranks > 1:
        _start(ranks, device)


def _start(ranks: int, device: str) -> None:
    from IPython import get_ipython

    from loaderbench.parallel.relay import relay_cells

    if ranks > MOST_LOCAL_RANKS:
        raise ValueError(f"ranks is {ranks}, and one machine runs {MOST_LOCAL_RANKS} at most. Use several machines.")
    if (shell := get_ipython()) is None:
        raise RuntimeError(f"ranks is {ranks}, outside a notebook. Start it with `torchrun --nproc-per-node {ranks}`.")
    relay_cells(shell, ranks, f"__import__('loaderbench.parallel').parallel.use_ranks({ranks}, {str(device)!r})")


def _join(ranks: int, device: str) -> None:
    if (started := int(os.environ["WORLD_SIZE"])) != ranks:
        raise ValueError(
            f"ranks is {ranks}, but torchrun has started {started}. Set ranks to the total over all machines, "
            "or restart the kernel to change it."
        )
    if ranks == 1:
        return
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or ignite would give each rank a GPU
    import ignite.distributed as idist
    import torch

    if torch.distributed.is_initialized():
        return
    gpus, here = torch.cuda.device_count(), local_ranks()
    if 0 < gpus < here:
        raise ValueError(f"ranks puts {here} on a machine with {gpus} GPUs. Use one rank a GPU, or set device to cpu.")
    idist.initialize("nccl" if gpus else "gloo")
