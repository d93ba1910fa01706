"""The rows and the header of a list of images, as a program or a spreadsheet saves it."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from loaderbench.data.labels import NUMBER
from loaderbench.data.listing import names_image

LABEL_HEADING = re.compile(r"(label|class|target|category|y)(name|id|idx|index)?(s|es)?")
_PATH_HEADING = re.compile(r"(image|img|file|photo|picture)?(path|file|filename|name)?s?")
_ID_HEADING = re.compile(r"(image|img|file|photo|picture)?id(code|s)?")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that can decode the file is its encoding


class TableRow(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    header: list[str]  # empty if there is none
    first_line: int  # of the samples
    width: int
    path: int
    found: bool  # whether the first image exists


def read_text(path: Path) -> str:
    matches = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=10)
    for encoding in _ENCODINGS:
        for match in matches:
            if encoding in match.could_be_from_charset:
                return _as_csv(str(match), path) if path.suffix.lower() == ".jsonl" else str(match)
    raise ValueError(f"{path} is not text in a known encoding. Save it as CSV UTF-8.")


def _as_csv(text: str, path: Path) -> str:
    """JSON Lines, with one object a sample."""
    try:
        records = [dict(json.loads(line)) for line in text.split("\n") if line.strip()]
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not JSON Lines ({error}). Write one object on each line.") from error
    keys = {key: None for record in records for key in record}
    nested = {key for record in records for key, value in record.items() if isinstance(value, list | dict)}
    table = io.StringIO()
    writer = csv.DictWriter(table, [key for key in keys if key not in nested], extrasaction="ignore")
    writer.writeheader()
    writer.writerows(records)
    return table.getvalue()


def find_layout(text: str, path: Path, exists: Callable[[str], bool]) -> TableLayout:
    """The delimiter that makes most sense of the first rows. Spaces are a last resort."""
    layouts = []
    for delimiter in ",;\t| ":
        rows = list(islice(_rows(text[:100_000], delimiter, path), 50))
        if layout := _layout_of(rows, delimiter, exists):
            layouts.append(layout)
    if not layouts:
        raise ValueError(
            f"{path} has no column of image paths. Start it with `path,label`, and pass root=... with the folder of "
            "the images if they are elsewhere."
        )
    return min(layouts, key=lambda one: (not one.found, one.width < 2, one.delimiter == " ", not one.header))


def sample_rows(text: str, layout: TableLayout, path: Path) -> Iterator[TableRow]:
    """The rows below the header, each as wide as the layout."""
    for line, cells in _rows(text, layout.delimiter, path):
        if line < layout.first_line or cells == layout.header:
            continue
        if len(cells) > layout.width:
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} cells, not {layout.width}. "
                f"Put quotes around any cell that holds {layout.delimiter!r}."
            )
        yield TableRow(line, cells + [""] * (layout.width - len(cells)))


def headed(pattern: re.Pattern[str], header: list[str]) -> list[int]:
    """The columns with such a heading."""
    return [column for column, name in enumerate(map(plain, header)) if name and pattern.fullmatch(name)]


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _rows(text: str, delimiter: str, path: Path) -> Iterator[TableRow]:
    """Trimmed cells, without empty rows, comments, or empty cells at the end of a row."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (cells[0].startswith("#") and not any(map(names_image, cells))):
                yield TableRow(reader.line_num, cells)
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} of {path} is not CSV ({error}). Check its quotes.") from error


def _layout_of(rows: list[TableRow], delimiter: str, exists: Callable[[str], bool]) -> TableLayout | None:
    numbered_header = len(rows) > 1 and _numbers_columns(rows[0]) and any(map(names_image, rows[1].cells))
    candidates = range(int(numbered_header), len(rows))
    first = next((at for at in candidates if any(names_image(c) or exists(c) for c in rows[at].cells)), len(rows))
    cells = rows[first].cells if first < len(rows) else []
    header = _header(rows[:first], rows[first:])
    headings = header.cells if header else []
    named = headed(_PATH_HEADING, headings) + headed(_ID_HEADING, headings)
    named.sort(key=lambda column: "path" not in headings[column].lower())
    images = [column for column, cell in enumerate(cells) if names_image(cell)]
    images = images or [column for column, cell in enumerate(cells) if exists(cell)]
    labels = headed(LABEL_HEADING, headings)
    images = [column for column in images if column not in labels and headings[column : column + 1] != [""]]
    columns = [column for column in named if column in images] or images or named
    if not columns:
        return None
    found = any(exists(cell) for row in rows[first:] for cell in row.cells[columns[0] : columns[0] + 1])
    if header:
        inside = columns[0] < len(headings)
        return TableLayout(delimiter, headings, header.line + 1, len(headings), columns[0], found) if inside else None
    start = next(row for row in rows if row is rows[first] or _is_like(row, rows[first:]))
    width = max(len(row.cells) for row in rows[first : first + 2])
    return TableLayout(delimiter, [], start.line, width, columns[0], found)


def _header(above: list[TableRow], samples: list[TableRow]) -> TableRow | None:
    """A row with a known heading above the first image, or else a full row just above it that is no sample."""
    width = len(samples[0].cells) if samples else 2
    for row in above:
        known = any(headed(pattern, row.cells) for pattern in (_PATH_HEADING, _ID_HEADING, LABEL_HEADING))
        if known and len(row.cells) >= min(width, 2):
            return row
    if above and samples and len(above[-1].cells) >= width >= 2 and not _is_like(above[-1], samples):
        return above[-1]
    return None


def _numbers_columns(row: TableRow) -> bool:
    """As pandas heads columns that have no names."""
    return row.cells == [str(column) for column in range(len(row.cells))]


def _is_like(row: TableRow, samples: list[TableRow]) -> bool:
    """Whether a row that names no image is a sample all the same: one whose file is missing."""
    if len(row.cells) != len(samples[0].cells) or len(row.cells) < 2 or _numbers_columns(row):
        return False
    if any(cell == other for sample in samples for cell, other in zip(row.cells, sample.cells, strict=False) if cell):
        return True
    return any(NUMBER.fullmatch(a) and NUMBER.fullmatch(b) for a, b in zip(row.cells, samples[0].cells, strict=True))
