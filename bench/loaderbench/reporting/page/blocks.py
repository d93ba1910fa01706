"""What a page holds beyond the blocks of the Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from loaderbench.markdown import Block


@dataclass(frozen=True)
class Chart:
    """Titles and legends are HTML, so that they wrap on a narrow screen."""

    title: str
    subtitle: str
    svg: str
    legend: Mapping[str, str] = field(default_factory=dict)  # name -> colour
    note: str = ""
    level: str = ""  # what the dashed line is


@dataclass(frozen=True)
class Folded:
    """Blocks that stay closed until they are asked for."""

    summary: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Section:
    title: str
    intro: str
    charts: Sequence[Chart] = ()
    blocks: Sequence[Block | Folded] = ()
