"""Writing a batch: its ids as int64, and the rows that they pick from each attribute."""

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from loaderbench.graphs.kernels.subgraphs import EDGE_ID, SOURCE, TARGET
from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import address_of, copy_bytes, finish_stores, move_pixels, pixel_move, prefetch
from loaderbench.jit.vectors import STREAM_ALIGNMENT as LINE

STREAM_FROM = 4 << 20  # bytes; so large an attribute would only push the graph out of the cache
_STREAM_LINE = pixel_move(LINE, 1, "uint8", "uint8", streaming=True)
_BYTES_AHEAD = 10_240  # what memory gives one core while a read is under way, with some to spare
_ROWS_AHEAD = 96
_PAGE = 4096


@register_jitable
def _widen(narrow: np.ndarray, wide: np.ndarray) -> None:
    for at in range(uint64(len(wide))):
        wide[at] = narrow[at]


@register_jitable(inline="always")
def _copy_scalars(source: int, stride: int, size: int, picks: np.ndarray, target: int) -> None:
    """With a constant `size`, each copy is one instruction."""
    for row in range(len(picks)):
        prefetch(source + picks[uint64(min(row + _ROWS_AHEAD, len(picks) - 1))] * stride)
        copy_bytes(source + picks[row] * stride, target + row * size, size)


@register_jitable(inline="always")
def _prefetch_row(start: int, size: int) -> None:
    """From both ends inwards. Lines that are asked for in order set the processor fetching beyond the row's end."""
    low = start & -LINE
    high = (start + size - 1) & -LINE
    while low < high:
        prefetch(low)
        prefetch(high)
        low += LINE
        high -= LINE
    if low == high:
        prefetch(low)


@register_jitable
def _copy_rows(source: int, stride: int, size: int, picks: np.ndarray, target: int) -> None:
    count, ahead = len(picks), min(_BYTES_AHEAD // size + 1, _ROWS_AHEAD)
    streams = size >= LINE and count * size >= STREAM_FROM and target % LINE == 0
    seam = np.empty(2 * LINE, np.uint8)  # the end of one row and the start of the next, which share a line
    page = target + _PAGE - LINE
    for row in range(count):
        coming = source + picks[uint64(min(row + ahead, count - 1))] * stride
        _prefetch_row(coming, min(size, _BYTES_AHEAD))
        start, to = source + picks[row] * stride, target + row * size
        if not streams:
            copy_bytes(start, to, size)
            continue
        while page < to + size + _BYTES_AHEAD:  # a streamed store to a page that the TLB lacks holds up all behind it
            prefetch(page)
            page += _PAGE
        head = -to % LINE
        if head:
            copy_bytes(start, address_of(seam) + LINE, LINE)
            move_pixels(_STREAM_LINE, 0, address_of(seam) + head, 0, to + head - LINE, 0, 0, 0, 0)
        for offset in range(head, size - LINE + 1, LINE):
            move_pixels(_STREAM_LINE, 0, start + offset, 0, to + offset, 0, 0, 0, 0)
        copy_bytes(start + size - LINE, address_of(seam), LINE)
    if streams:
        tail = count * size % LINE
        copy_bytes(address_of(seam) + LINE - tail, target + count * size - tail, tail)
        finish_stores()
    seam[0] = 0  # it must outlive its address


@compiled
def write(
    nodes: np.ndarray,
    edges: np.ndarray,
    n_id: np.ndarray,
    edge_index: np.ndarray,
    e_id: np.ndarray,
    layouts: np.ndarray,
    addresses: np.ndarray,
) -> None:
    """Each attribute has a layout (whether it is of edges, its stride and a row's bytes), a source and a target."""
    _widen(nodes, n_id)
    _widen(edges[SOURCE], edge_index[0])
    _widen(edges[TARGET], edge_index[1])
    _widen(edges[EDGE_ID], e_id)
    for field in range(len(layouts)):
        picks, stride, size = e_id if layouts[field, 0] else n_id, layouts[field, 1], layouts[field, 2]
        source, target = addresses[2 * field], addresses[2 * field + 1]
        if size == 1:
            _copy_scalars(source, stride, 1, picks, target)
        elif size == 4:
            _copy_scalars(source, stride, 4, picks, target)
        elif size == 8:
            _copy_scalars(source, stride, 8, picks, target)
        else:
            _copy_rows(source, stride, size, picks, target)
