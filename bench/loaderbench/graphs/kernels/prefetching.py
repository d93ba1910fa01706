"""Asking for a short stretch of memory before it is read."""

from numba.extending import register_jitable

from loaderbench.jit.simd import prefetch, prefetch_once
from loaderbench.jit.vectors import STREAM_ALIGNMENT as LINE

BYTES_AHEAD = 10_240  # what memory gives one core while a read is under way, with some to spare


@register_jitable(inline="always")
def _prefetch_line(address: int, once: bool) -> None:
    if once:
        prefetch_once(address)
    else:
        prefetch(address)


@register_jitable(inline="always")
def prefetch_span(start: int, size: int, once: bool = False) -> None:
    """From both ends inwards. Lines that are asked for in order set the processor fetching beyond the span's end."""
    low = start & -LINE
    high = (start + min(size, BYTES_AHEAD) - 1) & -LINE
    while low < high:
        _prefetch_line(low, once)
        _prefetch_line(high, once)
        low += LINE
        high -= LINE
    if low == high:
        _prefetch_line(low, once)
