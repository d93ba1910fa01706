"""Reading Planetoid's pickles without running anything that they name.

Even NumPy's and SciPy's own classes trust what a pickle hands them. So each name stands for a class that only keeps its
arguments, and the arrays are built from those afterwards.
"""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

MOST_VALUES = 1 << 30  # in one dense matrix


class _Kept:
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Kept):
    def build(self) -> np.ndarray:
        if self.state is None:  # as protocol 5 stores it
            content, dtype, shape, order = self.arguments
        else:
            _, shape, dtype, fortran, content = self.state
            order = "F" if fortran else "C"
        kind = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
        if kind.kind not in "biuf":
            raise pickle.UnpicklingError(f"it holds {kind} values, not numbers")
        content = content.encode("latin1") if isinstance(content, str) else content
        return np.frombuffer(content, kind).reshape(shape, order=order)


class _Sparse(_Kept):
    def build(self) -> np.ndarray:
        rows, columns = map(int, self.state["_shape"])
        if rows * columns > MOST_VALUES:
            raise pickle.UnpicklingError(f"its {rows:,} x {columns:,} values are over the limit of {MOST_VALUES:,}")
        values, indices, starts = (self.state[part].build() for part in ("data", "indices", "indptr"))
        matrix = csr_array((values.astype(np.float32), indices, starts), (rows, columns))
        matrix.check_format(full_check=True)
        return matrix.toarray()


_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "_reconstruct"): _Array,
    ("numpy", "_frombuffer"): _Array,
    ("numpy", "ndarray"): _Kept,
    ("numpy", "dtype"): _Kept,
    ("scipy", "csr_matrix"): _Sparse,
    ("scipy", "csr_array"): _Sparse,
    ("collections", "defaultdict"): lambda *_: {},
    ("__builtin__", "list"): _Kept,
    ("builtins", "list"): _Kept,
    ("_codecs", "encode"): lambda *arguments: arguments[0],
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (stand_in := _STAND_INS.get((module.partition(".")[0], name))) is None:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which no Planetoid file needs")
        return stand_in


def unpickle(path: Path) -> Any:
    """A dense array for a matrix of either kind, and otherwise plain Python values."""
    with path.open("rb") as file:
        try:
            content = _Unpickler(file, encoding="latin1").load()
            return content.build() if isinstance(content, _Array | _Sparse) else content
        except Exception as error:  # a damaged pickle raises nearly anything
            raise ValueError(
                f"{path} is not a Planetoid file: {error}. Download it again, as the raw file and not as a web page."
            ) from error
