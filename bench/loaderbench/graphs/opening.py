"""From a name or a folder to a graph."""

import filecmp
import os
import re
import shutil
from collections import defaultdict
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid

from loaderbench.data.listing import entries
from loaderbench.data.named import downloaded
from loaderbench.graphs.planetoid import PARTS, read_planetoid

NAMES = ("cora", "citeseer", "pubmed")
_DEPTH = 3  # reaches data/Planetoid/Cora/raw from data
_TIMEOUT = 60
# A browser adds .txt to a file that it takes for text.
_FILE = re.compile(rf"ind\.(.+?)\.({'|'.join(map(re.escape, PARTS))})(?:\.txt)?", re.IGNORECASE)

Files = dict[str, Path]


def open_graph(source: str | os.PathLike[str], name: str | None = None) -> Data:
    """A citation graph with its public split: `x`, `edge_index`, `y`, `train_mask`, `val_mask` and `test_mask`.

    Args:
        source: cora, citeseer or pubmed, which is downloaded once; or a folder that has Planetoid files in it or
            below it; or one of those files. Nothing is written there.
        name: which graph, where the folder has several.

    Example:
        ```python
        graph = lb.open_graph("cora")
        train_labels = graph.y[graph.train_mask]
        ```
    """
    name = None if name is None else name.lower()
    if isinstance(source, str) and source.lower() in NAMES:
        if name not in (None, source.lower()):
            raise ValueError(f"source is {source!r}, but name is {name!r}. Leave name out.")
        name = source.lower()
        return _open(downloaded(name, lambda folder: _download(name, folder), "or give open_graph a folder."), name)
    path = Path(source).expanduser()
    if not os.fspath(source) or not path.exists():
        raise FileNotFoundError(f"{os.fspath(source)!r} is not a folder, nor one of {', '.join(NAMES)}. Check it.")
    if path.is_dir():
        return _open(path, name)
    if not (match := _FILE.fullmatch(path.name) or re.fullmatch(r"ind\.(.+)\.x", path.name)):
        raise ValueError(f"{path} is not a Planetoid file such as ind.cora.graph. Give their folder, unpacked.")
    return _open(path.parent, name or match[1].lower())


def _open(folder: Path, name: str | None) -> Data:
    graphs = _find(folder, name)
    if not graphs:
        raise FileNotFoundError(
            f"{folder} has no Planetoid files, such as ind.cora.graph, within {_DEPTH} folders of it. Give their "
            f"folder, or one of {', '.join(NAMES)}. Files such as cora.content will not do: they lack the public split."
        )
    if name is None and len(graphs) == 1:
        (name,) = graphs
    if name not in graphs:
        raise ValueError(f"name is {name!r}, and {folder} has {', '.join(sorted(graphs))}. Give one of them as name.")
    whole = [files for files in graphs[name] if len(files) == len(PARTS)]
    if not whole:
        files = max(graphs[name], key=len)
        lacking = ", ".join(f"ind.{name}.{part}" for part in PARTS if part not in files)
        raise FileNotFoundError(f"{next(iter(files.values())).parent} lacks {lacking}. Copy them there.")
    for other in whole[1:]:
        if not all(filecmp.cmp(whole[0][part], other[part], shallow=False) for part in PARTS):
            raise ValueError(f"{whole[0]['y'].parent} and {other['y'].parent} both have {name}, and differ. Give one.")
    return read_planetoid(whole[0])


def _find(top: Path, wanted: str | None) -> dict[str, list[Files]]:
    """For each graph, its files in each folder that has any. A whole graph hides its namesakes further down."""
    graphs: dict[str, list[Files]] = defaultdict(list)
    level = [top]
    for _ in range(_DEPTH + 1):
        settled = {name for name, copies in graphs.items() if len(PARTS) in map(len, copies)}
        if wanted in settled:
            break
        folders = level
        level = []
        for folder in folders:
            if folder != top and not os.access(folder, os.R_OK | os.X_OK):
                continue
            below, files = entries(folder)
            level += [folder / child for child in below]
            here: dict[str, Files] = defaultdict(dict)
            for match in filter(None, map(_FILE.fullmatch, files)):
                here[match[1].lower()].setdefault(match[2].lower(), folder / match[0])
            for name in here.keys() - settled:
                graphs[name].append(here[name])
    return graphs


def _download(name: str, folder: Path) -> None:
    folder.mkdir()
    files = {part: folder / f"ind.{name}.{part}" for part in PARTS}
    try:
        for path in files.values():
            with urlopen(f"{Planetoid.url}/{path.name}", timeout=_TIMEOUT) as reply, path.open("wb") as file:
                shutil.copyfileobj(reply, file)
        read_planetoid(files)  # or a proxy's page, or half a file, would stay in the cache
    except (ValueError, HTTPException) as error:
        raise OSError("what came is not the dataset") from error
