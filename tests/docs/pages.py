"""The fenced blocks of the README, the manual and the docstrings.

A comment on the line above a block changes what the tests do with it:

    <!-- needs: cuda -->       it runs only with a GPU; any other name is a module that must be installed
    <!-- file: job.py -->      it is saved under that name, and Python is imported
    <!-- not run: REASON -->   it is only compiled
"""

import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^(?: *<!-- ([a-z ]+): (.+) -->\n)? *```(\w*)\n((?:.*\n)*?) *```$", re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str
    line: int
    marker: str | None
    argument: str | None


def blocks_of(page):
    return blocks_in(page.read_text(encoding="utf-8"))


def blocks_in(text):
    return [
        Block(found[3], dedent(found[4]), text.count("\n", 0, found.start(4)) + 1, found[1], found[2])
        for found in _BLOCK.finditer(text)
    ]


def api_names():
    """The import paths that the API reference is made from."""
    return re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.MULTILINE)
