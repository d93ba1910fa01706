"""Checking the arguments that users pass."""

from numbers import Integral


def whole_number(name: str, value: object, least: int = 1, most: int | None = None, *, otherwise: str = "") -> int:
    """The argument as an `int`. NumPy's integers count; `True` and `2.0` do not.

    `otherwise` names what else the argument may be, such as "None for all", for the error's message.
    """
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    allowed = f", {least} or more" if most is None else f" from {least} to {most}"
    alternative = f", or {otherwise}" if otherwise else ""
    raise ValueError(f"{name} is {value!r}. Give a whole number{allowed}{alternative}.")
