"""Moved. This only forwards until its importers have switched."""

from loaderbench.transforms.families.erase import Erase, normal_quantiles  # noqa: F401
