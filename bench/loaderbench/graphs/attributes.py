"""From a subgraph to the `Data` that holds its share of each of the graph's attributes."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.typing import TensorFrame
from torch_geometric.utils import select

from loaderbench.graphs.adjacency import Cut
from loaderbench.graphs.kernels import rows
from loaderbench.jit.buffers import Buffers

_POOLED_FROM = 1 << 16  # bytes; malloc recycles smaller blocks by itself, and sooner
_NEVER_OF_THE_GRAPH = ("x", "y", "edge_attr", "edge_weight")  # unless they have a single row
_IDS = "_ids"  # they pick the rows even where the graph has an n_id or e_id of its own
_INT64 = np.dtype(np.int64)
_BITS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
_NUMPY = {getattr(torch, name): np.dtype(name) for name in ("bool", "int32", "int64", "float32", "float64")}


class AttributeBuffers:
    """A pool for each attribute, so that holding on to a batch's labels does not hold its features."""

    def __init__(self) -> None:
        self._pools: dict[str, Buffers] = defaultdict(Buffers)
        self.spares = 3

    def array(self, key: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if math.prod(shape) * dtype.itemsize < _POOLED_FROM:
            return np.empty(shape, dtype)
        pool = self._pools[key]
        pool.spares = self.spares
        return pool.array(shape, dtype)


@dataclass(slots=True)
class _Rows:
    """An attribute that the kernel copies."""

    key: str
    values: torch.Tensor
    of_edges: bool
    row_shape: tuple[int, ...]
    stored_as: np.dtype
    viewed_as: torch.dtype | None  # where NumPy holds only its bits


class Attributes:
    """The attributes that a graph has now. As in PyG, one belongs to the nodes or the edges by its length."""

    def __init__(self, graph: Data, buffers: AttributeBuffers) -> None:
        self._template = copy.copy(graph)
        self._buffers = buffers
        self._device = graph.edge_index.device
        self._has_num_nodes = "num_nodes" in graph
        self._rows: list[_Rows] = []
        self._others: list[tuple[str, Any, bool, int]] = []
        layouts = []
        for key, value, of_edges, dim in _per_node_or_edge(graph):
            if dim == 0 and _has_plain_rows(value):
                shape = tuple(value.shape[1:])
                size = value.itemsize
                stored, view = (_NUMPY[value.dtype], None) if value.dtype in _NUMPY else (_BITS[size], value.dtype)
                self._rows.append(_Rows(key, value.detach(), of_edges, shape, stored, view))
                layouts.append((of_edges, value.stride(0) * size, math.prod(shape) * size, len(value)))
            else:
                self._others.append((key, value, of_edges, dim))
        self._layouts = np.array(layouts, np.int64).reshape(-1, 4)

    def gather(self, cut: Cut) -> dict[str, Any]:
        """The part that may run on any thread."""
        counts = (sum(cut.node_counts), sum(cut.edge_counts))
        array = self._buffers.array
        n_id = array("n_id", counts[:1], _INT64)
        e_id = array("e_id", counts[1:], _INT64)
        edge_index = array("edge_index", (2, counts[1]), _INT64)
        ids = torch.from_numpy(n_id), torch.from_numpy(e_id)
        fields = {"edge_index": torch.from_numpy(edge_index), "n_id": ids[0], "e_id": ids[1], _IDS: ids}
        addresses: list[int] = []
        for one in self._rows:
            tensor = torch.from_numpy(array(one.key, (counts[one.of_edges], *one.row_shape), one.stored_as))
            fields[one.key] = tensor.view(one.viewed_as) if one.viewed_as else tensor
            addresses += one.values.data_ptr(), tensor.data_ptr()
        rows.write(cut.nodes, cut.edges, n_id, edge_index, e_id, self._layouts, np.array(addresses, np.int64))
        return fields

    def assemble(self, fields: dict[str, Any]) -> Data:
        """The part for the caller's thread, which has the caller's CUDA stream and autograd mode."""
        ids = fields.pop(_IDS)
        for key, value, of_edges, dim in self._others:
            if isinstance(value, np.ndarray):
                fields[key] = value.take(ids[of_edges].numpy(), dim)
            else:
                fields[key] = select(value, ids[of_edges].to(getattr(value, "device", "cpu")), dim)
        if self._device.type != "cpu":
            fields["edge_index"] = fields["edge_index"].to(self._device)
        if self._has_num_nodes:
            fields["num_nodes"] = len(ids[0])
        batch = copy.copy(self._template)
        batch._store._mapping.update(fields)  # setting them one by one takes longer than sampling a small batch
        return batch


def _per_node_or_edge(graph: Data) -> Iterator[tuple[str, Any, bool, int]]:
    """Not `is_node_attr`: it remembers its answers, for all copies of a graph and whatever has changed since."""
    nodes = graph.num_nodes
    edges = graph.edge_index.shape[1]
    for key, value in graph:
        if key == "edge_index" or not isinstance(dim := graph.__cat_dim__(key, value), int):
            continue
        if isinstance(value, torch.Tensor | np.ndarray) and value.ndim:
            length = value.shape[dim]
        elif isinstance(value, list | tuple | TensorFrame):
            length = len(value)
        else:
            continue
        if length in (nodes, edges):
            yield key, value, length == edges and (nodes != edges or "edge" in key), dim
        elif length != 1 and (key in _NEVER_OF_THE_GRAPH or key.endswith("_mask")):
            raise ValueError(
                f"graph.{key} has {length} rows, but the graph has {nodes} nodes and {edges} edges. Make them agree."
            )


def _has_plain_rows(value: Any) -> bool:
    if type(value) is not torch.Tensor or value.layout != torch.strided or not value.is_cpu or value.requires_grad:
        return False
    if value.is_complex() or value.is_quantized or value.is_neg() or not value.numel():
        return False
    return value.is_contiguous() or value[0].is_contiguous()
