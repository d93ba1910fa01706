"""A notebook on several ranks. Importing this package imports no torch."""

from loaderbench.parallel.start import use_ranks

__all__ = ["use_ranks"]
