"""The timings of a diagnosis."""
