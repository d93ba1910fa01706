"""A report as plain blocks of text, so that every output format shows the same thing."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

EMPTY = "-"


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # leading columns that hold text; the others hold figures


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


Block = Heading | Table | Bullets | str


def table_of(rows: Sequence[dict[str, str]], labels: int = 1) -> Table:
    """A table from rows that map column names to cells."""
    return Table(list(rows[0]) if rows else [], [list(row.values()) for row in rows], labels)


def shown_columns(table: Table) -> list[int]:
    """Those that hold anything."""
    return [index for index in range(len(table.header)) if any(row[index] != EMPTY for row in table.rows)]


def to_markdown(blocks: Iterable[Block]) -> str:
    return _render(blocks, _escape)


def to_terminal(blocks: Iterable[Block]) -> str:
    return _render(blocks, one_line)


def one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def _escape(text: str) -> str:
    # An underscore inside a word has no meaning in Markdown.
    text = re.sub(r"([\\`*|<>\[\]&~#$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", one_line(text))
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+] |--))", r"\1\\", text)  # or it would start a list


def _render(blocks: Iterable[Block], escape: Callable[[str], str]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"{'#' * block.level} {escape(block.text)}")
        elif isinstance(block, Table):
            parts.append(_table(block, escape))
        elif isinstance(block, Bullets):
            parts.append("\n".join(f"- {escape(item)}" for item in block.items))
        else:
            parts.append(escape(block))
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(table: Table, escape: Callable[[str], str]) -> str:
    if not table.rows:
        return ""
    columns = []
    for index in shown_columns(table):
        texts = [escape(row[index]) for row in (table.header, *table.rows)]
        width = max(3, *map(len, texts))
        is_label = index < table.labels
        cells = [text.ljust(width) if is_label else text.rjust(width) for text in texts]
        columns.append([cells[0], "-" * (width - 1) + ("-" if is_label else ":"), *cells[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
