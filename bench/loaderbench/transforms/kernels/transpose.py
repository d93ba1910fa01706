"""Moved. This only forwards until its importers have switched."""

from loaderbench.transforms.transpose import gather_columns  # noqa: F401
