"""Records as JSON files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from loaderbench.results.record import VERSION, Frozen
from loaderbench.system.atomic_files import atomic_path

Stored = TypeVar("Stored", bound=Frozen)


def write_json(value: Frozen, path: Path) -> None:
    write_fields(json.loads(value.model_dump_json(exclude_defaults=True)), path)


def write_fields(fields: Mapping[str, object], path: Path) -> None:
    """One line a field, and one a list item: small, and still readable in a diff."""
    lines = []
    for name, field in fields.items():
        text = "[\n" + ",\n".join(f"  {_compact(item)}" for item in field) + "\n ]" if type(field) is list else None
        lines.append(f' "{name}": {text or _compact(field)}')
    write_text("{\n" + ",\n".join(lines) + "\n}\n", path)


def write_text(text: str, path: Path) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def read_json(kind: type[Stored], path: Path) -> Stored:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"] == ("version",) and isinstance(problem["input"], int) and problem["input"] > VERSION:
                raise ValueError(
                    f"{path} has format version {problem['input']}, and this release reads up to {VERSION}. "
                    "Upgrade loaderbench."
                ) from None
        raise ValueError(
            f"{path} is not a loaderbench {kind.__name__.lower()} ({first_problem(error)}). "
            "Move it away, or restore it."
        ) from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
