"""Moved. This only forwards until its importers have switched."""

from loaderbench.transforms.families.window import Border, Scale, Window  # noqa: F401


class _HasCrop(type):
    def __instancecheck__(cls, step: object) -> bool:
        return isinstance(step, Window) and bool(step.crops)


class Crop(metaclass=_HasCrop):
    """Stands for `step.writes and step.crops`."""
