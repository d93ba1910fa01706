"""Batches on a GPU, from the same plan and the same random parameters as on the CPU."""
