"""Sending a notebook's cells to its ranks, and showing what rank 0 answers."""

import atexit
import io
import pickle
import sys
from pathlib import PurePath
from typing import Any

from IPython.display import clear_output, publish_display_data

from loaderbench.parallel.kernels import RankError, RankKernels

_RUN = "_run_on_ranks"
_PARAMETER_TYPES = (type(None), int, float, str, list, tuple, dict, PurePath)


def relay_cells(shell: Any, ranks: int, setup: str) -> None:
    """Start the ranks with the shell's parameters and `setup`. From then on, the shell runs each cell on them."""
    parameters = {
        name: value
        for name, value in shell.user_ns.items()
        if isinstance(value, _PARAMETER_TYPES) and not name.startswith("_") and name not in shell.user_ns_hidden
    }
    for name, value in parameters.items():
        _require_portable(name, value)
    first = f"globals().update(__import__('pickle').loads({pickle.dumps(parameters)!r}))\n{setup}"
    kernels = RankKernels(ranks)
    atexit.register(kernels.stop)

    def redirect(lines: list[str]) -> list[str]:
        return [f"{_RUN}({''.join(lines)!r})\n"]

    def run(code: str) -> None:
        try:
            kernels.execute(code, _show)
        except RankError as error:
            print(error.details, file=sys.stderr)
            raise error.with_traceback(None) from None
        finally:
            if kernels.stopped and redirect in shell.input_transformers_post:
                shell.input_transformers_post.remove(redirect)  # so that running the notebook again starts new ranks

    try:
        run(first)
    except BaseException:
        kernels.stop()
        raise
    shell.push({_RUN: run}, interactive=False)
    shell.input_transformers_post.append(redirect)


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError("the ranks do not have what this notebook has defined")
        return NotImplemented


def _require_portable(name: str, value: object) -> None:
    try:
        _PortablePickler(io.BytesIO()).dump(value)
    except Exception:  # an object's own __reduce__ may raise anything
        raise RuntimeError(
            f"The variable {name} cannot be sent to the ranks. If an earlier run left it, restart the kernel and run "
            "all cells. Otherwise make it in a cell after use_ranks."
        ) from None


def _show(kind: str, content: dict[str, Any]) -> None:
    if kind == "stream":
        print(content["text"], end="", file=getattr(sys, content["name"]), flush=True)
    elif kind in ("display_data", "execute_result"):
        publish_display_data(content["data"], content["metadata"])
    elif kind == "clear_output":
        clear_output(content["wait"])
