"""What every training step does once it has the loss."""

from collections.abc import Sequence

from torch import GradScaler, Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


def optimizer_step(
    loss: Tensor,
    optimizers: Sequence[Optimizer],
    scaler: GradScaler,
    schedulers: Sequence[LRScheduler] = (),
    clip_norm: float | None = None,
) -> None:
    """Backward pass, then a step of each optimiser and scheduler.

    `clip_norm` bounds the norm of all the optimisers' gradients together. It is applied after the loss scale has been
    taken out, so it means the same at every precision.
    """
    for optimizer in optimizers:
        optimizer.zero_grad()
    scaler.scale(loss).backward()
    if clip_norm is not None:
        for optimizer in optimizers:
            scaler.unscale_(optimizer)
        groups = (group for optimizer in optimizers for group in optimizer.param_groups)
        clip_grad_norm_([parameter for group in groups for parameter in group["params"]], clip_norm)
    for optimizer in optimizers:
        scaler.step(optimizer)
    scaler.update()
    for scheduler in schedulers:
        scheduler.step()
