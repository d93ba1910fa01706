"""Checking the options that count something."""

from numbers import Integral


def check_counts(**counts: object) -> None:
    for name, value in counts.items():
        if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
            raise ValueError(f"{name} is {value!r}. Give a whole number, 1 or more.")
