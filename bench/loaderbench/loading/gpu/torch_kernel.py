"""The fused kernel's work in torch operations, for where Triton cannot run. None of them waits for the device."""

import torch
from torch import Tensor

from loaderbench.loading.gpu.kernel_arguments import ERASED_NOISY, Blend, KernelArguments


def launch(
    images: Tensor,
    table: Tensor,
    first: int,
    out: Tensor,
    arguments: KernelArguments,
    constants: tuple[Tensor, Tensor, Tensor],
    blend: Blend | None,
) -> None:
    """Fill `out` from the lines of `table` that start at `first`."""
    numbers, quantiles, jumps = constants
    fill, scale, offset, blank, later_scale, later_offset = numbers[:, :, None, None]
    sample, top, left, flip_y, flip_x, *box = table[first : first + len(out)].T[:, :, None, None, None]
    c, y, x = (torch.arange(side, device=out.device) for side in out.shape[1:])
    c, y = c[:, None, None], y[:, None]

    row, column = top + torch.where(flip_y != 0, len(y) - 1 - y, y), left + torch.where(flip_x != 0, len(x) - 1 - x, x)
    near_row, near_column = (
        _extend(row, images.shape[2], arguments.border),
        _extend(column, images.shape[3], arguments.border),
    )
    value = images.permute(0, 2, 3, 1)[sample[:, 0], near_row[:, 0], near_column[:, 0]].permute(0, 3, 1, 2).float()
    if arguments.border == 0:
        value = torch.where((row == near_row) & (column == near_column), value, fill)
    value.mul_(scale).add_(offset)

    if box:
        down, across, tall, wide, seed = y - box[0], x - box[1], *box[2:]
        erased = ((down >= 0) & (down < tall)) & ((across >= 0) & (across < wide))
        if arguments.erasing == ERASED_NOISY:
            jump = jumps[((c * tall + down) * wide + across) * erased]
            blank = quantiles[(seed * jump[..., 0] + jump[..., 1]) >> 48 & 0xFFFF]
        value = torch.where(erased, blank, value).mul_(later_scale).add_(later_offset)

    if blend is not None:
        part = value[:, :, blend.top : blend.bottom, blend.left : blend.right]
        before = part.roll(1, 0).mul_(blend.other)
        part.mul_(blend.own).add_(before)
    out.copy_(value)


def _extend(at: Tensor, size: int, border: int) -> Tensor:
    """The pixel that stands at a place which may be outside the image."""
    if border >= 2:
        period = max(2 * size - 2 * (3 - border), 1)
        at = at % period
        at = torch.where(at < size, at, period - at - (border - 2))
    return at.clamp(0, size - 1)
