"""Writing a batch: its ids as int64, and the rows that they pick from each attribute."""

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from loaderbench.graphs.kernels.prefetching import BYTES_AHEAD, prefetch_span
from loaderbench.graphs.kernels.subgraphs import EDGE_ID, SOURCE, TARGET
from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import address_of, copy_bytes, finish_stores, move_pixels, pixel_move, prefetch
from loaderbench.jit.vectors import STREAM_ALIGNMENT as LINE

STREAM_FROM = 4 << 20  # bytes; so large an attribute would only push the graph out of the cache
_UNCACHED_FROM = 128 << 20  # bytes; a row of so large an attribute has left the cache before it is read again
_STREAM_LINE = pixel_move(LINE, 1, "uint8", "uint8", streaming=True)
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


@register_jitable
def _copy_rows(source: int, stride: int, size: int, picks: np.ndarray, target: int, once: bool) -> None:
    count, ahead = len(picks), min(BYTES_AHEAD // size + 1, _ROWS_AHEAD)
    streams = size >= LINE and count * size >= STREAM_FROM and target % LINE == 0
    seam = np.empty(2 * LINE, np.uint8)  # the end of one row and the start of the next, which share a line
    alignment = source | stride | LINE
    skew = LINE - (alignment & -alignment)  # the furthest that a row starts into its line
    page = target + _PAGE - LINE
    for row in range(count):
        coming = source + picks[uint64(min(row + ahead, count - 1))] * stride
        prefetch_span(coming, size, skew, once)
        start, to = source + picks[row] * stride, target + row * size
        if not streams:
            copy_bytes(start, to, size)
            continue
        while page < to + size + BYTES_AHEAD:  # a streamed store to a page that the TLB lacks holds up all behind it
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
    """Each attribute has a layout (whether of edges, its stride, a row's bytes, its rows), a source and a target."""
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
            _copy_rows(source, stride, size, picks, target, layouts[field, 3] * size >= _UNCACHED_FROM)
