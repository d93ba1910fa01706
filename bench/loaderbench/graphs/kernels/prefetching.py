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
def prefetch_span(start: int, size: int, skew: int, once: bool = False) -> None:
    """From both ends inwards. Lines that are asked for in order set the processor fetching beyond the span's end.

    `start` lies at most `skew` bytes into its line. Spans with one size and skew take the same branches.
    """
    size = min(size, BYTES_AHEAD)
    lines = (skew + size + LINE - 1) // LINE
    low = start
    high = start + size - 1
    for _ in range(lines // 2):
        _prefetch_line(low, once)
        _prefetch_line(high, once)
        low += LINE
        high -= LINE
    if lines % 2:
        _prefetch_line(low, once)
