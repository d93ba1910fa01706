"""Reads a report as its reader does: from the written text, and not from the objects that made it."""

import re
from xml.etree import ElementTree

from loaderbench.reporting.page.page import suite_page, to_html
from loaderbench.reporting.tables.report import report_files


def tables(markdown):
    """Each as a list of rows by column name, with the heading that it stands under as "experiment"."""
    found, heading = [], ""
    for block in markdown.split("\n\n"):
        if block.startswith("#"):
            heading = _unescaped(block.lstrip("# "))
        elif block.startswith("|"):
            header, _, *rows = (
                [_unescaped(cell.strip()) for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in block.splitlines()
            )
            found.append([dict(zip(header, row, strict=True)) | {"experiment": heading} for row in rows])
    return found


def rows_with(made, column):
    return [row for table in tables(report_files(made)["report.md"]) for row in table if column in row]


def svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter() if element.tag.endswith("text")]


def number(cell):
    return float(re.match(r"[\d,.]+", cell)[0].replace(",", ""))


def both(made):
    """The Markdown and the page."""
    return _unescaped(report_files(made)["report.md"]), to_html("Test", [suite_page("test", made)])


def section(made, title):
    return next(each for each in suite_page("test", made).sections if each.title == title)


def _unescaped(text):
    return re.sub(r"\\(.)", r"\1", text)
