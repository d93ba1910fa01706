"""Moved. This only forwards until its importers have switched."""

from loaderbench.transforms.families.window.kernel import _extend  # noqa: F401
