"""A graph's edges as CSR arrays, and the subgraphs that are cut from them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import xxhash
from torch_geometric import EdgeIndex

from loaderbench.graphs.kernels import subgraphs
from loaderbench.system.thread_pool import run_ahead

_NARROW_BELOW = 2**30  # nodes and edges. Half the bytes are half the cache misses
_HASHED_AT_ONCE = 4 << 20  # bytes, which outweigh starting a thread


class Cut:
    """One thread's working memory, and after a kernel has run, the subgraph that it chose."""

    def __init__(self, adjacency: "Adjacency") -> None:
        kind = adjacency.starts.dtype
        self.marks = np.zeros(adjacency.num_nodes, kind)
        self.taken = np.zeros(adjacency.most_neighbours, kind)
        self.nodes = np.empty(0, kind)
        self.edges = np.empty((3, 1024), kind)
        self.node_counts: list[int] = []
        self.edge_counts: list[int] = []
        self._base = 1
        self._highest = 2 ** (8 * kind.itemsize - 1) - 1

    def choose(self, seeds: np.ndarray, hops: int, kernel: Callable[[int, np.ndarray], int]) -> None:
        """Run `kernel(base, counts)`. It is a pure function, so it runs again if it was short of room."""
        counts = np.empty((2, hops + 1), np.int64)
        while True:
            most_nodes = len(seeds) + min(self.edges.shape[1], len(self.marks)) + 1
            if len(self.nodes) < most_nodes:
                self.nodes = np.empty(most_nodes, self.nodes.dtype)
            if self._base + most_nodes > self._highest:
                self.marks[:] = 0
                self.taken[:] = 0
                self._base = 1
            self._base += most_nodes
            outcome = kernel(self._base - most_nodes, counts)
            if outcome == subgraphs.DONE:
                self.node_counts, self.edge_counts = counts.tolist()
                return
            if outcome == subgraphs.BAD_SEED:
                raise out_of_range("A batch of ids", seeds, len(self.marks))
            self.edges = np.empty((3, 2 * outcome), self.edges.dtype)


class Adjacency:
    """The edges into each node: messages flow from `edge_index[0]` to `edge_index[1]`."""

    def __init__(self, edge_index: torch.Tensor, num_nodes: int) -> None:
        given = _as_array(edge_index)
        sources, targets = ends = given.astype(np.int64, copy=False)
        if ends.size and not 0 <= ends.min() <= ends.max() < num_nodes:
            raise out_of_range("graph.edge_index", ends, num_nodes)
        kind = np.int32 if max(num_nodes, len(sources)) < _NARROW_BELOW else np.int64
        starts = np.zeros(num_nodes + 2, kind)
        self.arcs = np.empty((len(sources), 2), kind)
        subgraphs.sort_by_target(sources, targets, starts, self.arcs)
        self.starts = starts[:-1]
        self.num_nodes = num_nodes
        self.most_neighbours = int(np.diff(self.starts).max(initial=0))
        self._digest = _digest(given, threads=0)
        self._spare: list[Cut] = []

    def describes(self, edge_index: torch.Tensor, num_nodes: int, threads: int) -> bool:
        """By content, since torch counts no change that is made in inference mode or through a NumPy view."""
        return num_nodes == self.num_nodes and _digest(_as_array(edge_index), threads) == self._digest

    def sample(self, seeds: np.ndarray, fanouts: np.ndarray, key: int) -> Cut:
        cut = self._lend()
        fixed = self.starts, self.arcs, seeds, fanouts, key >> 1, cut.marks, cut.taken
        cut.choose(seeds, len(fanouts), lambda base, out: subgraphs.sample(*fixed, base, cut.nodes, cut.edges, out))
        return cut

    def induce(self, nodes: np.ndarray) -> Cut:
        cut = self._lend()
        fixed = self.starts, self.arcs, nodes, cut.marks
        cut.choose(nodes, 0, lambda base, out: subgraphs.induce(*fixed, base, cut.nodes, cut.edges, out))
        return cut

    def give_back(self, cut: Cut) -> None:
        self._spare.append(cut)

    def _lend(self) -> Cut:
        try:
            return self._spare.pop()
        except IndexError:
            return Cut(self)


def out_of_range(what: str, ids: Any, num_nodes: int) -> IndexError:
    bad = int(ids.min() if ids.min() < 0 else ids.max())
    return IndexError(
        f"{what} has node {bad}, but the graph has {num_nodes} nodes. Number them from 0, and check graph.num_nodes."
    )


def _as_array(edge_index: torch.Tensor) -> np.ndarray:
    plain = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
    return plain.cpu().contiguous().numpy()


def _digest(ends: np.ndarray, threads: int) -> tuple[str, list[int]]:
    """In pieces, which threads share: each epoch's first batch waits for this."""
    pieces = np.array_split(ends.reshape(-1), max(ends.nbytes // _HASHED_AT_ONCE, 1))
    if min(threads, len(pieces)) < 2:
        return ends.dtype.str, list(map(_hash, pieces))
    return ends.dtype.str, [task.outcome() for _, task in run_ahead(_hash, iter(pieces), threads, len(pieces))]


def _hash(piece: np.ndarray) -> int:
    return xxhash.xxh3_64(piece.data).intdigest()  # unlike the one-call form, this always releases the GIL
