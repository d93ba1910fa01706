"""Plain parameters rewritten as lines that both Colab and papermill read."""

import json
import typing
from collections.abc import Collection

from loaderbench.suites.parameters import FIELD, LABEL, OPEN_LIST, TYPE_NAMES, Parameter, read_parameters

HEADING = ["# @title Parameters", "# fmt: off"]  # a formatter would part a long field from its name
WIDGETS: dict[type | None, str] = {bool: "boolean", int: "integer", float: "number", str: "string"}


def as_form(source: str, importable: Collection[str] = ()) -> str:
    """Lines that are fields already stay as they are. The lists of `importable` parameters also take typed text."""
    lines = source.split("\n")
    for name, parameter in reversed(read_parameters(source).items()):
        if not parameter.is_field:
            lines[parameter.lines.start : parameter.lines.stop] = _field(name, parameter, name in importable)
    return "\n".join(HEADING + [line for line in lines if line not in HEADING])


def _field(name: str, parameter: Parameter, importable: bool) -> list[str]:
    if "\n" in parameter.value or "=" in parameter.value:
        raise ValueError(f"papermill cannot read the default of {name}. Write it on one line, without an equals sign.")
    kinds = set(typing.get_args(parameter.kind) or [parameter.kind])
    optional = type(None) in kinds or "None" in (parameter.value, *parameter.choices)
    kinds.discard(type(None))
    kind = kinds.pop() if len(kinds) == 1 and kinds <= set(TYPE_NAMES.values()) else None
    widget = "raw" if optional else WIDGETS.get(kind, "raw")
    note, options, listed = parameter.note, f'type: "{widget}"', ""
    if choices := parameter.choices:
        if widget != "string":
            literals = [repr(each) if kind in (str, None) else each for each in choices if each != "None"]
            choices, options = ["None"] * optional + literals, 'type: "raw"'
        if importable:
            note = "; ".join(filter(None, [note, f"one of these, {OPEN_LIST}"]))
            options += ", allow-input: true"
        listed = f" {json.dumps(choices)}"
    target = f"{name}: {kind.__name__}" if kind else name
    return [f"{LABEL} `{name}`: {note}"] * bool(note) + [f"{target} = {parameter.value}  {FIELD}{listed} {{{options}}}"]
