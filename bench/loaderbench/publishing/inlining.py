"""Copying the package's small helpers, and what they refer to, out of its source. Nothing is imported."""

import ast
import symtable
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
MOST_LINES = 150


@dataclass(frozen=True, order=True)
class Import:
    """`from module import name`, or `import module` if there is no name."""

    module: str
    name: str = ""
    alias: str = ""

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def bound(self) -> str:
        return self.alias or self.name or self.package


def imports_of(statement: ast.stmt) -> list[Import]:
    match statement:
        case ast.Import(names=names):
            return [Import(each.name, alias=each.asname or "") for each in names]
        case ast.ImportFrom(module=str(module), names=names):
            return [Import(module, each.name, each.asname or "") for each in names]
    return []


def import_lines(imports: Iterable[Import]) -> str:
    """In the order of isort: the standard library first, and in each group plain imports first."""
    groups: dict[bool, list[str]] = {True: [], False: []}
    members = defaultdict(list)
    for each in sorted(set(imports), key=lambda each: (each.module.lower(), each)):
        alias = f" as {each.alias}" if each.alias else ""
        if each.name:
            members[each.package in sys.stdlib_module_names, each.module].append(each.name + alias)
        else:
            groups[each.package in sys.stdlib_module_names].append(f"import {each.module}{alias}")
    for (standard, module), names in members.items():
        groups[standard].append(f"from {module} import {', '.join(names)}")
    return "\n\n".join("\n".join(lines) for lines in groups.values() if lines)


def names_read(code: str) -> set[str]:
    """The global names that the code reads, at any depth."""
    names, tables = set(), [symtable.symtable(code, "<cell>", "exec")]
    for table in tables:
        tables += table.get_children()
        names |= {each.get_name() for each in table.get_symbols() if each.is_referenced() and each.is_global()}
    return names


def names_bound(code: str) -> set[str]:
    symbols = symtable.symtable(code, "<cell>", "exec").get_symbols()
    return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}


class Inliner:
    """Hands out each helper's source once, and gathers in `imports` what the helpers need of other packages.

    `taken` are the notebook's own global names, with which the helpers will share a namespace.
    """

    def __init__(self, taken: Iterable[str] = (), package: Path = PACKAGE) -> None:
        self.imports: set[Import] = set()
        self._package = package
        self._meanings: dict[str, object] = dict.fromkeys(taken, "the notebook")
        self._lines = 0

    def require(self, wanted: Import) -> list[str]:
        """The definitions that are still lacking for this import, each after those that it refers to."""
        if wanted.package != self._package.name:
            self._claim(wanted.bound, wanted)
            self.imports.add(wanted)
            return []
        if not wanted.name or wanted.alias:
            raise ValueError(f"{wanted.bound} cannot be inlined. Import a helper from its module, by its own name.")
        return self._definitions(wanted.module, wanted.name, required=True)

    def _definitions(self, module: str, name: str, required: bool = False) -> list[str]:
        path = self._package.joinpath(*module.split(".")[1:])
        source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
        lines = source.split("\n")
        for statement in ast.parse(source).body:
            if imported := [each for each in imports_of(statement) if each.bound == name]:
                return [text for each in imported for text in self.require(each)]
            start = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
            text = "\n".join(lines[start - 1 : statement.end_lineno])
            if imports_of(statement) or name not in (bound := names_bound(text)):
                continue
            if not [each for each in bound if self._claim(each, Import(module, each))]:
                return []
            self._lines += text.count("\n") + 1
            if self._lines > MOST_LINES:
                raise ValueError(f"With {module}.{name}, the helpers pass {MOST_LINES} lines. Use smaller ones.")
            return [*(needed for each in sorted(names_read(text)) for needed in self._definitions(module, each)), text]
        if required:
            raise ValueError(f"{module} defines no {name}. Import it from the module that does.")
        return []  # a built-in

    def _claim(self, name: str, meaning: Import) -> bool:
        """Whether the name is new."""
        known = self._meanings.get(name)
        same = known == meaning or (isinstance(known, Import) and known.package == meaning.package == name)
        if known is not None and not same:
            other = known.module if isinstance(known, Import) else known
            raise ValueError(f"{name} means one thing in {meaning.module} and another in {other}. Rename one.")
        self._meanings[name] = meaning
        return known is None
