"""Moved. This only forwards until its importers have switched."""

from loaderbench.transforms.families.erase import NOISE_FACTOR, NOISE_TERM  # noqa: F401
