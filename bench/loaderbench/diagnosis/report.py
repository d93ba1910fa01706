"""What a diagnosis and a comparison share: one text for the terminal and the notebook, and JSON."""

import json
import os
from abc import ABC, abstractmethod
from typing import Any

from loaderbench.markdown import Block, to_markdown, to_terminal
from loaderbench.system.atomic_files import atomic_path

JSON_VERSION = 1


class Report(ABC):
    @abstractmethod
    def blocks(self) -> list[Block]: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report as JSON, which is also written to `path` if one is given."""
        text = json.dumps({"version": JSON_VERSION, **self.to_dict()}, indent=2) + "\n"
        if path is not None:
            with atomic_path(path) as temporary:
                temporary.write_text(text, encoding="utf-8")
        return text

    def __repr__(self) -> str:
        return to_terminal(self.blocks()).rstrip()

    def _repr_markdown_(self) -> str:
        return to_markdown(self.blocks()).replace("$", r"\$")  # notebooks read dollars as mathematics
