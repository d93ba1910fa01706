"""Moved. This only forwards until its importers have switched."""

from loaderbench.transforms.families.mix import Mix, soft_labels  # noqa: F401
