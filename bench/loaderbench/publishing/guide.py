"""A notebook's tagged cells as one contribution to pytorch-ignite/examples, not yet executed."""

import ast
import datetime
import io
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from ruamel.yaml import YAML

from loaderbench.bookkeeping import MODULES
from loaderbench.publishing.cells import PARAMETERS, SETUP, tagged
from loaderbench.publishing.colab import BADGE
from loaderbench.publishing.inlining import Import, Inliner, import_lines, imports_of, names_bound, names_read
from loaderbench.publishing.installing import FFCV_DEBIAN
from loaderbench.publishing.outputs import WRITES
from loaderbench.suites.parameters import read_parameters

KEPT = "export"
FENCED = "export-fenced"
ON_PYPI = {"ignite": "pytorch-ignite", "PIL": "pillow"}
OPENING = re.compile(r'lb\.open_dataset\(data, split="(train|val)"')
HELPER = re.compile(r"\bbk\.(\w+)")
DOWNLOAD = 'CIFAR10("data", download=True, train={}'
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def build_guide(source: NotebookNode, overrides: Mapping[str, Any], date: datetime.date) -> NotebookNode:
    """docs/contributing.md gives the rules."""
    cells = _kept(source)
    imports = [Import("torchvision.datasets", "CIFAR10")]
    for cell in source.cells:
        if cell.cell_type == "code" and not tagged(cell, SETUP, PARAMETERS, KEPT):
            imports += _split_imports(cell.source)[0]
    for cell in cells:
        if tagged(cell, FENCED):
            found, cell.source = _split_imports(cell.source)
            imports += found
        imports += [Import(MODULES[name], name) for name in HELPER.findall(cell.source)]
        cell.source = HELPER.sub(r"\1", cell.source)
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    own = set().union(*map(names_bound, code))
    settings = _settings(source, set().union(*map(names_read, code)) - own, overrides)
    own |= names_bound(settings)

    inliner = Inliner(own)
    body = []
    for cell in cells:
        if cell.cell_type == "code":
            wanted = names_read(cell.source) - own
            helpers = [text for each in imports if each.bound in wanted for text in inliner.require(each)]
            body += [new_code_cell("\n\n\n".join(helpers))] * bool(helpers)
        body.append(cell)
    in_place = [each for text in code for each in _split_imports(text)[0]]

    first_section = next((at for at, cell in enumerate(body) if cell.source.startswith("## ")), 0)
    opening = [
        new_markdown_cell("## Required Dependencies"),
        new_code_cell(_installation([*inliner.imports, *in_place]), metadata={"tags": [SETUP]}),
        new_code_cell(import_lines(inliner.imports)),
        *[new_code_cell(settings, metadata={"tags": [PARAMETERS]})] * bool(settings),
    ]
    title = new_markdown_cell(_front_matter(source.metadata.contribution, date))
    metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    return new_notebook(cells=[title, *body[:first_section], *opening, *body[first_section:]], metadata=metadata)


def _kept(source: NotebookNode) -> list[NotebookNode]:
    cells = []
    for cell in source.cells:
        if tagged(cell, FENCED):
            blocks = re.findall(r"^```python\n(.*?)\n```$", cell.source, re.MULTILINE | re.DOTALL)
            cells += [new_code_cell(block, metadata={"tags": [FENCED]}) for block in blocks]
        elif tagged(cell, KEPT) and cell.cell_type == "code":
            cells.append(new_code_cell(OPENING.sub(lambda call: DOWNLOAD.format(call[1] == "train"), cell.source)))
        elif tagged(cell, KEPT):
            parts = [part for part in cell.source.split("\n\n") if not part.startswith(("# ", BADGE, WRITES))]
            cells.append(new_markdown_cell("\n\n".join(parts)))
    return cells


def _split_imports(code: str) -> tuple[list[Import], str]:
    """The imports with which the code starts, and the rest of it."""
    imports: list[Import] = []
    end = 0
    for statement in ast.parse(code).body:
        if not (found := imports_of(statement)):
            break
        imports, end = imports + found, statement.end_lineno or 0
    return imports, "\n".join(code.split("\n")[end:]).strip()


def _settings(source: NotebookNode, used: set[str], overrides: Mapping[str, Any]) -> str:
    lines = []
    for cell in source.cells:
        for name, parameter in read_parameters(cell.source).items() if tagged(cell, PARAMETERS) else ():
            value = repr(overrides[name]) if name in overrides else parameter.value
            lines += [f"{name} = {value}" + (f"  # {parameter.note}" if parameter.note else "")] * (name in used)
    return "\n".join(lines)


def _installation(imports: list[Import]) -> str:
    packages = {each.package for each in imports} - sys.stdlib_module_names
    native = f"!apt-get update -qq && apt-get install -qq {' '.join(FFCV_DEBIAN)}\n" * ("ffcv" in packages)
    return f"{native}!pip install -q {' '.join(sorted(ON_PYPI.get(name, name) for name in packages))}"


def _front_matter(contribution: NotebookNode, date: datetime.date) -> str:
    weight = int(Path(contribution.path).name.partition("-")[0])
    fields = {"title": contribution.title, "date": date, "weight": weight, "downloads": True, "sidebar": True}
    yaml = YAML()
    text = io.StringIO()
    yaml.width = sys.maxsize
    yaml.indent(sequence=4, offset=2)
    yaml.dump(fields | {"summary": contribution.summary, "tags": list(contribution.tags)}, text)
    return f"<!-- ---\n{text.getvalue()}--- -->\n# {contribution.title}"
