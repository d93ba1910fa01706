"""A CSV of paths and labels, as a program or a spreadsheet saves it."""

import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from loaderbench.data.labels import listed
from loaderbench.data.listing import IMAGE_SUFFIXES
from loaderbench.data.splits import split_named

_PATH = re.compile(r"(image|img|file|photo|picture)?(path|file|filename|name)?s?")
_LABEL = re.compile(r"(label|class|target|category|y)(name|id|idx|index)?(s|es)?")
_SPLIT = re.compile(r"split|set|subset|dataset|partition|phase|usage|isvalid")
_IS_VALID = {"true": "val", "1": "val", "false": "train", "0": "train"}  # fast.ai's column


class Row(NamedTuple):
    line: int
    path: str
    label: str
    split: str | None


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: list[str]  # empty if there is none
    first_line: int  # of the samples
    width: int
    path: int


def read_table(path: Path, root: Path | None = None, label_column: str | None = None) -> list[Row]:
    """The samples in a table. Relative paths start at `root`, which is the table's folder unless given."""
    match = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    if match is None:
        raise ValueError(f"{path} is not text in a known encoding. Save it as CSV UTF-8.")
    text = str(match)
    layout = _find_layout(text, path)
    split = next(iter(_headed(_SPLIT, layout.header)), None)
    label = _label_column(layout, split, label_column, path)
    is_valid = split is not None and _plain(layout.header[split]) == "isvalid"
    folder = os.fspath(root or path.parent)
    rows: list[Row] = []
    for line, cells in _rows(text, layout.delimiter, path):
        if line < layout.first_line or cells == layout.header:
            continue
        if len(cells) > layout.width:
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} cells, not {layout.width}. "
                f"Put quotes around any cell that holds {layout.delimiter!r}."
            )
        cells += [""] * (layout.width - len(cells))
        if "\n" in cells[layout.path] + cells[label]:
            raise ValueError(f"A path or a label of {path} runs on until line {line}. Close its quotes.")
        if not cells[layout.path]:
            raise ValueError(f"Line {line} of {path} has no path. Fill it in or remove the line.")
        part = None
        if split is not None:
            part = _IS_VALID.get(cells[split].lower()) if is_valid else split_named(cells[split])
            if part is None:
                raise ValueError(f"Line {line} of {path} has the split {cells[split]!r}. Use train, val or test.")
        file = os.path.join(folder, cells[layout.path].replace("\\", "/"))
        if rows and _names_image(rows[0].path) and not _names_image(file) and not os.path.isfile(file):
            raise ValueError(f"{cells[layout.path]!r} on line {line} of {path} is not an image. Remove the line.")
        rows.append(Row(line, file, cells[label], part))
    if not rows:
        raise ValueError(f"{path} lists no images. Add a line with a path and a label for each.")
    return rows


def _rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and trimmed cells, without empty rows, comments, or empty cells at the end of a row."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (cells[0].startswith("#") and not any(map(_names_image, cells))):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} of {path} is not CSV ({error}). Check its quotes.") from error


def _find_layout(text: str, path: Path) -> _Layout:
    """The delimiter that makes most sense of the first rows. Spaces are a last resort."""
    layouts = []
    for delimiter in ",;\t| ":
        rows = list(islice(_rows(text[:100_000], delimiter, path), 50))
        if (layout := _layout_of(rows, delimiter)) and layout.width >= 2:
            layouts.append(layout)
    if not layouts:
        raise ValueError(f"{path} has no column of image paths beside one of labels. Start it with `path,label`.")
    return min(layouts, key=lambda layout: (layout.delimiter == " ", not layout.header))


def _layout_of(rows: list[tuple[int, list[str]]], delimiter: str) -> _Layout | None:
    """The header is a row with a known heading above the first image, or else any full row just above it."""
    first = next((position for position, (_, cells) in enumerate(rows) if any(map(_names_image, cells))), len(rows))
    cells = rows[first][1] if first < len(rows) else []
    known = [row for row in rows[:first] if len(row[1]) >= 2 and _headed(_PATH, row[1]) + _headed(_LABEL, row[1])]
    full = [row for row in rows[:first][-1:] if len(row[1]) >= len(cells) >= 2]
    line, header = (known or full or [(0, [])])[0]
    images, named = [column for column, cell in enumerate(cells) if _names_image(cell)], _headed(_PATH, header)
    columns = [column for column in images if column in named] or images or named
    if not columns:
        return None
    if not header:
        return _Layout(delimiter, [], rows[first][0], max(len(cells), len(rows[first : first + 2][-1][1])), columns[0])
    column = min(columns, key=lambda column: "path" not in "".join(header[column : column + 1]).lower())
    return _Layout(delimiter, header, line + 1, len(header), column) if column < len(header) else None


def _headed(pattern: re.Pattern[str], cells: list[str]) -> list[int]:
    return [column for column, name in enumerate(map(_plain, cells)) if name and pattern.fullmatch(name)]


def _label_column(layout: _Layout, split: int | None, wanted: str | None, path: Path) -> int:
    names = [_plain(name) for name in layout.header]
    if wanted is not None:
        if wanted not in layout.header:
            raise ValueError(f"label_column={wanted!r} is not a column of {path} ({listed(layout.header)}).")
        return layout.header.index(wanted)
    others = [
        column for column in range(layout.width) if column not in (layout.path, split) and (not names or names[column])
    ]
    named = [column for column in _headed(_LABEL, layout.header) if column in others]
    for candidates in ([column for column in named if names[column] == "label"], named, others):
        if len(candidates) == 1:
            return candidates[0]
    raise ValueError(
        f"It is not clear which column of {path} holds the labels ({listed(layout.header) or 'it has no header'}). "
        "Head one `label`, or pass label_column=..."
    )


def _names_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
