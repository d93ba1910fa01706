"""The Planetoid format: eight files that hold a graph and its public split.

PyTorch Geometric's reader is not used, because it opens them with `pickle.load`.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from charset_normalizer import from_path
from torch_geometric.data import Data
from torch_geometric.io.planetoid import edge_index_from_dict
from torch_geometric.utils import index_to_mask

from loaderbench.graphs.unpickling import MOST_VALUES, unpickle

PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")  # the eighth, x, repeats the first rows of allx
VALIDATION_NODES = 500
NO_LABEL = -1


def read_planetoid(files: Mapping[str, Path]) -> Data:
    """`files` has a path for each of PARTS. `allx` and `ally` are the first nodes; `tx` and `ty` the listed ones."""
    y, allx, ally, tx, ty = (_matrix(files[part]) for part in PARTS[:5])
    neighbours = _neighbours(files["graph"])
    test = _test_nodes(files["test.index"])
    for first, second, agree in [
        ("allx", "ally", len(allx) == len(ally)),
        ("allx", "tx", allx.shape[1] == tx.shape[1]),
        ("ally", "ty", ally.shape[1] == ty.shape[1]),
        ("ally", "y", np.array_equal(ally[: len(y)], y)),
        ("tx", "ty", len(tx) == len(ty)),
        ("tx", "test.index", len(tx) == len(test)),
        ("allx", "test.index", test.min() >= len(allx)),
        ("graph", "test.index", test.max() < len(neighbours)),
    ]:
        if not agree:
            raise ValueError(f"{files[first]} and {files[second].name} do not fit together. Download both again.")
    count = len(neighbours)
    if count * max(allx.shape[1], 1) > MOST_VALUES:
        raise ValueError(f"{files['allx']} makes over {MOST_VALUES:,} features in all. Build the Data yourself.")

    features = np.zeros((count, allx.shape[1]), np.float32)
    labels = np.full(count, NO_LABEL, np.int64)
    for nodes, rows, one_hot in ((slice(len(allx)), allx, ally), (test, tx, ty)):
        features[nodes] = rows
        labels[nodes] = np.where(one_hot.any(1), one_hot.argmax(1), NO_LABEL)
    validation = torch.arange(len(y), min(len(y) + VALIDATION_NODES, len(allx)))
    has_edges = any(neighbours.values())
    return Data(
        x=torch.from_numpy(features),
        edge_index=edge_index_from_dict(neighbours, count) if has_edges else torch.empty(2, 0, dtype=torch.int64),
        y=torch.from_numpy(labels),
        train_mask=index_to_mask(torch.arange(len(y)), count),
        val_mask=index_to_mask(validation, count),
        test_mask=index_to_mask(torch.from_numpy(test), count),
    )


def _matrix(path: Path) -> np.ndarray:
    matrix = unpickle(path)
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"{path} does not hold a matrix of finite numbers. Download it again.")
    return matrix


def _neighbours(path: Path) -> dict[int, list[int]]:
    graph = unpickle(path)
    if not (
        isinstance(graph, dict)
        and all(isinstance(row, list) for row in graph.values())
        and sum(map(len, graph.values())) <= path.stat().st_size  # a pickle can repeat one long list for a few bytes
        and all(type(node) is int and 0 <= node < len(graph) for row in (graph, *graph.values()) for node in row)
    ):
        raise ValueError(f"{path} does not list the neighbours of each node, counted from 0. Download it again.")
    return graph


def _test_nodes(path: Path) -> np.ndarray:
    try:
        nodes = np.array(str(from_path(path).best()).split(), np.int64)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path} must hold one node's number a line ({error}). Download it again.") from None
    if not 0 < len(np.unique(nodes)) == len(nodes):
        raise ValueError(f"{path} must list each test node once. Download it again.")
    return nodes
