"""The lines of a parameters cell, whether written plainly or as Colab's form fields."""

import ast
import re
import typing
from dataclasses import dataclass
from typing import Any

TYPE_NAMES = {kind.__name__: kind for kind in (bool, int, float, str, list, dict)}
FIELD, LABEL = "# @param", "# @markdown"
OPEN_LIST = "or an import path"  # the label of a drop-down list that takes typed text, and is checked all the same


@dataclass(frozen=True)
class Parameter:
    default: Any
    kind: Any  # the annotation, or else what the default suggests
    choices: list[str]
    value: str  # the default, as it is written
    note: str  # what the comment says beside any choices
    lines: range  # those that it takes in the cell, with its label
    is_field: bool


def read_parameters(source: str) -> dict[str, Parameter]:
    lines, parameters = source.split("\n"), {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                kind = {bool: bool, int: int | float, float: float}.get(type(_literal(value)), Any)
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=ast.expr() as value):
                kind = _annotated_type(annotation)
            case _:
                continue
        start, stop = statement.lineno - 1, statement.end_lineno or 0
        comment = lines[stop - 1].encode()[statement.end_col_offset :].decode().strip()
        if is_field := comment.startswith(FIELD):
            label = re.match(rf"{LABEL} `{name}`: (.*)", lines[start - 1]) if start else None
            note, start = (label[1], start - 1) if label else ("", start)
            choices = _listed(comment) if "allow-input" not in comment or OPEN_LIST in note else []
            if '"raw"' in comment and kind in (bool, int, float, str) and ('"None"' in comment or "[" not in comment):
                kind |= None  # neither papermill nor Colab reads `int | None`, so the raw field says it
        else:
            while comment.endswith(",") and stop < len(lines) and lines[stop].startswith("#"):
                comment, stop = f"{comment} {lines[stop][1:].strip()}", stop + 1
            note, _, listed = comment.partition("# one of: ")
            note, choices = note.strip("# "), [choice.strip() for choice in listed.split(",")] if listed else []
        written = ast.get_source_segment(source, value) or ""
        parameters[name] = Parameter(_literal(value), kind, choices, written, note, range(start, stop), is_field)
    return parameters


def _listed(field: str) -> list[str]:
    """A drop-down list's entries. Those of a raw one are Python's literals."""
    listed = re.match(rf"{FIELD} (\[.*\])", field)
    entries = [str(entry) for entry in ast.literal_eval(listed[1])] if listed else []
    return [entry.strip("'\"") for entry in entries if entry != "None"] if '"raw"' in field else entries


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def _annotated_type(node: ast.expr) -> Any:
    """Built-in types and their unions; anything else is left for the notebook to judge."""
    match node:
        case ast.Constant(value=None):
            return None
        case ast.Name(id=name) | ast.Subscript(value=ast.Name(id=name)):
            return TYPE_NAMES.get(name, Any)
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return typing.Union[_annotated_type(left), _annotated_type(right)]  # noqa: UP007
    return Any
