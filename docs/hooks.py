"""MkDocs hook: the site has no README, so its results take the place of the link to them."""

import re
from pathlib import Path

_LINK = "The headline tables are in the [README](../README.md#results)."


def on_page_markdown(markdown: str, **_: object) -> str:
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    results = readme.split("\n## Results\n")[1].split("\n## ")[0]
    return markdown.replace(_LINK, re.sub(r"\[report\]\((.+?)\)", r"`\1`", results))
