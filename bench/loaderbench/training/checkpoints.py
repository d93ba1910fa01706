"""A checkpoint after every epoch, from which the same run, and no other, goes on."""

import io
import pickle
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from loaderbench.data.fingerprint import digest_of
from loaderbench.diagnosis.user_code import is_users_file
from loaderbench.parallel.collectives import from_first
from loaderbench.results.environment import PACKAGE, describe_hardware, package_versions
from loaderbench.results.record import Epoch
from loaderbench.system.atomic_files import atomic_path

VERSION = 1


def measuring_setup(parameters: Mapping[str, Any]) -> str:
    """A digest of what can move a timing: the parameters, our code and the user's, the libraries and the machine.

    The rank count is left out: each epoch keeps its own, so a run can go on with the ranks that are left.
    """
    settings = sorted((name, value) for name, value in parameters.items() if name != "ranks")
    imported = {Path(str(getattr(module, "__dict__", {}).get("__file__"))) for module in list(sys.modules.values())}
    own = {file for file in imported if is_users_file(str(file)) and file.is_file()}
    code = [*map(Path.read_bytes, sorted(PACKAGE.rglob("*.py"))), *sorted(map(Path.read_bytes, own))]
    return digest_of([settings, *code, package_versions(), describe_hardware()])


class Checkpoints:
    """Keeps `parts`, which have `state_dict()`, in a folder that is named for everything that decides the `run`.

    Every rank makes the same calls, and only rank 0 touches the disk.
    """

    def __init__(self, folder: str | Path, run: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        self.folder = Path(folder).expanduser() / digest_of(sorted(run.items()))
        self.latest = self.folder / "latest.pt"
        self._run, self._parts = dict(run), parts

    def save(self, epochs: Sequence[Epoch]) -> None:
        from_first(lambda: self._write(epochs))  # the others wait here, and not in their next step

    def _write(self, epochs: Sequence[Epoch]) -> None:
        state = {
            "version": VERSION,
            "run": self._run,
            "epochs": [epoch.model_dump() for epoch in epochs],
            "parts": {name: part.state_dict() for name, part in self._parts.items()},
        }
        content = io.BytesIO()  # torch's own writer would hide that the disk is full
        torch.save(state, content)
        with atomic_path(self.latest) as temporary:
            temporary.write_bytes(content.getbuffer())

    def restore(self) -> list[Epoch]:
        """Load an interrupted run into the parts, and return its finished epochs. There are none for a new run."""
        if (state := from_first(self._read)) is None:
            return []
        for name, part in self._parts.items():
            part.load_state_dict(state["parts"][name])
        return [Epoch(**epoch) for epoch in state["epochs"]]

    def _read(self) -> dict[str, Any] | None:
        if not self.latest.exists():
            return None
        try:
            state = torch.load(self.latest, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise ValueError(f"{self.latest} is damaged. Remove it, or pass resume=False, to start again.") from error
        if state["version"] != VERSION:
            raise ValueError(f"{self.latest} has version {state['version']}. Upgrade loaderbench to go on from it.")
        return state

    def finish(self) -> Path:
        """Keep the last checkpoint as `final.pt`. Running again then trains again, and reports no old timing."""
        return from_first(self._keep_as_final)

    def _keep_as_final(self) -> Path:
        final = self.folder / "final.pt"
        return final if final.exists() and not self.latest.exists() else self.latest.replace(final)
