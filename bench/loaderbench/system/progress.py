"""Where progress bars are drawn."""

import sys
from typing import TextIO


def progress_stream() -> TextIO:
    """stderr, except in a Jupyter kernel, where that is shown in red like a warning."""
    return sys.stdout if "ipykernel.zmqshell" in sys.modules else sys.stderr
