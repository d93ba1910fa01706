"""Moved. This only forwards until its importers have switched."""

from loaderbench.transforms.families.resize import Resize, ResizedCrop  # noqa: F401
