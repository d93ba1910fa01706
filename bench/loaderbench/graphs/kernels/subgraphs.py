"""Choosing a batch's nodes and edges.

The edges into node `v` are rows `starts[v]` to `starts[v + 1]` of `arcs`. A row holds the edge's source and its id, so
that one cache miss brings both. `marks[v] - base` is the node's number in the batch, or negative if it has none: each
batch has a higher `base` than the last, and so nothing is cleared in between.

Indices are unsigned wherever it counts, which spares Numba's test for negative ones.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, uint64
from numba.extending import register_jitable

from loaderbench.graphs.kernels.prefetching import prefetch_span
from loaderbench.jit.compiler import compiled
from loaderbench.jit.intrinsics import intrinsic
from loaderbench.jit.simd import address_of, prefetch
from loaderbench.jit.vectors import STREAM_ALIGNMENT as LINE
from loaderbench.randomness import FIRST, GOLDEN, SECOND, scrambled

DONE, BAD_SEED = 0, -1  # anything above is the room for edges that is needed to go on
SOURCE, TARGET, EDGE_ID = range(3)  # the rows of `edges`
_STRIDE = 64  # edges between asking for memory and reading it
_STRETCH = 512  # edges of a cluster that are read before any is looked at
_NODES_AHEAD = 16
_MULTIPLIER = np.uint64(6364136223846793005)  # Knuth's. A node's few draws are the high bits of a congruential stream


@compiled
def sort_by_target(sources: np.ndarray, targets: np.ndarray, starts: np.ndarray, arcs: np.ndarray) -> None:
    """A stable counting sort. `starts` comes as zeros, with one spare entry at its end."""
    for edge in range(len(targets)):
        starts[uint64(targets[edge] + 2)] += 1
    for node in range(2, len(starts)):
        starts[node] += starts[node - 1]
    for edge in range(len(targets)):
        if edge + _NODES_AHEAD < len(targets):
            prefetch(address_of(arcs) + starts[uint64(targets[edge + _NODES_AHEAD] + 1)] * arcs.strides[0])
        slot = uint64(targets[edge] + 1)
        row = uint64(starts[slot])
        arcs[row, 0], arcs[row, 1] = sources[edge], edge
        starts[slot] += 1


@intrinsic
def _below(_: Any, count: Any, bits: Any) -> Any:
    """A whole number under `count` from 64 random bits: the high half of their product."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return int64(int64, uint64), generate


@register_jitable
def _enter(seeds: np.ndarray, marks: np.ndarray, base: int, nodes: np.ndarray) -> bool:
    """A seed that is repeated keeps each of its places, and edges leave from the first."""
    for place in range(len(seeds) - 1, -1, -1):
        if not 0 <= seeds[place] < len(marks):
            return False
        nodes[place], marks[seeds[place]] = seeds[place], base + place
    return True


@compiled
def sample(
    starts: np.ndarray,
    arcs: np.ndarray,
    seeds: np.ndarray,
    fanouts: np.ndarray,
    key: int,
    marks: np.ndarray,
    taken: np.ndarray,
    base: int,
    nodes: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Draw `fanouts[hop]` edges into each node that the hop before reached first, or all where there are no more.

    `counts` gets the nodes and the edges that each hop adds. Nearly every read here misses the cache, so the edges go
    through three steps, each a stride behind the last: one is drawn, its source is read, and the source is numbered.
    """
    if not _enter(seeds, marks, base, nodes):
        return BAD_SEED
    sources, targets, ids = edges[SOURCE], edges[TARGET], edges[EDGE_ID]
    starts_at, arcs_at, marks_at = address_of(starts), address_of(arcs), address_of(marks)
    width = np.iinfo(marks.dtype).bits // 8  # unlike itemsize, a constant
    place, found, drawn = 0, len(seeds), 0
    counts[0, 0], counts[1, 0] = found, 0
    for hop in range(len(fanouts)):
        fanout, frontier_end, hop_start = fanouts[hop], found, drawn
        read = numbered = drawn
        while place < frontier_end or numbered < drawn:
            to_read, to_number = drawn, read
            while place < frontier_end and drawn < to_read + _STRIDE:
                prefetch(starts_at + nodes[uint64(min(place + _NODES_AHEAD, frontier_end - 1))] * width)
                node = uint64(nodes[uint64(place)])
                first = np.int64(starts[node])
                degree = starts[node + uint64(1)] - first
                if drawn + min(degree, fanout) > len(ids):
                    return drawn + min(degree, fanout)
                # Floyd's algorithm: every subset is as likely, and no draw is thrown away.
                state = scrambled(uint64(key) + node * uint64(FIRST) + uint64(place) * uint64(SECOND))
                if degree <= fanout:
                    for row in range(first, first + degree):
                        prefetch(arcs_at + row * 2 * width)
                        ids[uint64(drawn)], targets[uint64(drawn)] = row, place
                        drawn += 1
                elif degree <= 64:  # what is taken fits in a register
                    bits = 0
                    for last in range(degree - fanout, degree):
                        state = state * _MULTIPLIER + uint64(GOLDEN)
                        pick = _below(last + 1, state)
                        pick ^= (pick ^ last) & -(bits >> pick & 1)
                        bits |= 1 << pick
                        prefetch(arcs_at + (first + pick) * 2 * width)
                        ids[uint64(drawn)], targets[uint64(drawn)] = first + pick, place
                        drawn += 1
                else:
                    for last in range(degree - fanout, degree):
                        state = state * _MULTIPLIER + uint64(GOLDEN)
                        pick = _below(last + 1, state)
                        pick = last if taken[uint64(pick)] == base + place else pick
                        taken[uint64(pick)] = base + place
                        prefetch(arcs_at + (first + pick) * 2 * width)
                        ids[uint64(drawn)], targets[uint64(drawn)] = first + pick, place
                        drawn += 1
                place += 1
            for edge in range(uint64(read), uint64(to_read)):
                arc = uint64(ids[edge])
                source = arcs[arc, 0]
                prefetch(marks_at + source * width)
                sources[edge], ids[edge] = source, arcs[arc, 1]
            for edge in range(uint64(numbered), uint64(to_number)):  # no branch, since none could be predicted
                source = sources[edge]
                known = marks[uint64(source)] - base
                new = known >> 63
                number = known ^ (known ^ found) & new
                marks[uint64(source)], nodes[uint64(found)], sources[edge] = base + number, source, number
                found -= new
            read, numbered = to_read, to_number
        counts[0, hop + 1], counts[1, hop + 1] = found - frontier_end, drawn - hop_start
    return DONE


@compiled
def induce(
    starts: np.ndarray,
    arcs: np.ndarray,
    seeds: np.ndarray,
    marks: np.ndarray,
    base: int,
    nodes: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Every edge between the seeds. Edges are read a stretch at a time, and then those from other nodes are dropped."""
    if not _enter(seeds, marks, base, nodes):
        return BAD_SEED
    sources, targets, ids = edges[SOURCE], edges[TARGET], edges[EDGE_ID]
    width = np.iinfo(marks.dtype).bits // 8
    last = len(seeds) - 1
    kept = read = 0
    for place in range(len(seeds)):
        prefetch(address_of(starts) + seeds[min(place + 2 * _NODES_AHEAD, last)] * width)
        coming = seeds[min(place + _NODES_AHEAD, last)]
        coming_at = address_of(arcs) + starts[coming] * 2 * width
        prefetch_span(coming_at, (starts[coming + 1] - starts[coming]) * 2 * width, coming_at % LINE)
        first, end = starts[seeds[place]], starts[seeds[place] + 1]
        if read + end - first > len(ids):
            return read + end - first
        for row in range(uint64(first), uint64(end)):
            source = arcs[row, 0]
            prefetch(address_of(marks) + source * width)
            sources[uint64(read)], targets[uint64(read)], ids[uint64(read)] = source, place, arcs[row, 1]
            read += 1
        if read > kept + _STRETCH or place == last:
            for edge in range(uint64(kept), uint64(read)):
                number = marks[uint64(sources[edge])] - base
                sources[uint64(kept)], targets[uint64(kept)], ids[uint64(kept)] = number, targets[edge], ids[edge]
                kept += number >= 0
            read = kept
    counts[0, 0], counts[1, 0] = len(seeds), kept
    return DONE
