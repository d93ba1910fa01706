"""Moved. This only forwards until its importers have switched."""

from loaderbench.transforms.families.resize.kernel import BILINEAR  # noqa: F401
