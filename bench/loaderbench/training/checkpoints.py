"""A checkpoint after every epoch, from which the same run, and no other, goes on."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from loaderbench.data.atomic import atomic_path
from loaderbench.data.fingerprint import digest_of
from loaderbench.results.environment import PACKAGE, describe_hardware, package_versions
from loaderbench.results.record import Epoch

VERSION = 1


def measuring_setup(parameters: Mapping[str, Any]) -> str:
    """A digest of what can move a timing: all the parameters, this package's code, the libraries and the machine."""
    code = map(Path.read_bytes, sorted(PACKAGE.rglob("*.py")))
    return digest_of([sorted(parameters.items()), *code, package_versions(), describe_hardware()])


class Checkpoints:
    """Keeps `parts`, which have `state_dict()`, in a folder that is named for everything that decides the `run`."""

    def __init__(self, folder: str | Path, run: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        self.folder = Path(folder).expanduser() / digest_of(sorted(run.items()))
        self.latest = self.folder / "latest.pt"
        self._run, self._parts = dict(run), parts

    def save(self, epochs: Sequence[Epoch]) -> None:
        state = {
            "version": VERSION,
            "run": self._run,
            "epochs": [epoch.model_dump() for epoch in epochs],
            "parts": {name: part.state_dict() for name, part in self._parts.items()},
        }
        with atomic_path(self.latest) as temporary:
            torch.save(state, temporary)

    def restore(self) -> list[Epoch]:
        """Load an interrupted run into the parts, and return its finished epochs. There are none for a new run."""
        if not self.latest.exists():
            return []
        try:
            state = torch.load(self.latest, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise ValueError(f"{self.latest} is damaged. Remove it, or pass resume=False, to start again.") from error
        if state["version"] != VERSION:
            raise ValueError(f"{self.latest} has version {state['version']}. Upgrade loaderbench to go on from it.")
        for name, part in self._parts.items():
            part.load_state_dict(state["parts"][name])
        return [Epoch(**epoch) for epoch in state["epochs"]]

    def finish(self) -> Path:
        """Keep the last checkpoint as `final.pt`. Running again then trains again, and reports no old timing."""
        return self.latest.replace(self.folder / "final.pt")
