"""A small graph that a GCN can learn, written in the Planetoid format."""

import pickle
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.sparse import csr_matrix


def write_planetoid(folder, name="cora", *, train=30, test=60, gaps=0, classes=3, features=24, seed=0, protocol=2):
    """Returns what a reader should find. `gaps` nodes among the test nodes have no features and no label."""
    random, known = np.random.default_rng(seed), train + 520
    count = known + test + gaps
    labels = np.arange(count) % classes
    x = (random.random((count, features)) < np.where(np.arange(features) % classes == labels[:, None], 0.4, 0.1)) * 1.0
    missing = known + 1 + random.permutation(test + gaps - 2)[:gaps]
    listed = random.permutation(np.setdiff1d(np.arange(known, count), missing))
    graph = defaultdict(list, {node: [] for node in range(count)})
    for node in range(count):
        for other in random.choice(np.flatnonzero(labels == labels[node]), 2).tolist():  # with loops and repeats
            graph[node].append(other)
            graph[other].append(node)
    one_hot = np.eye(classes, dtype=np.int32)[labels]
    parts = {"graph": graph}
    for prefix, rows in (("", slice(train)), ("all", slice(known)), ("t", listed)):
        parts |= {f"{prefix}x": csr_matrix(x[rows], dtype=np.float32), f"{prefix}y": one_hot[rows]}
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for part, content in parts.items():
        (folder / f"ind.{name}.{part}").write_bytes(pickle.dumps(content, protocol))
    (folder / f"ind.{name}.test.index").write_text("".join(f"{node}\n" for node in listed))
    x[missing], labels[missing] = 0, -1
    edges = {(node, other) for node, others in graph.items() for other in others if node != other}
    return SimpleNamespace(x=x, y=labels, edges=edges, train=train, test=sorted(listed))
