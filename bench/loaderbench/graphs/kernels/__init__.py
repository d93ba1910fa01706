"""Compiled loops over CSR arrays. They check no bounds but those of the seeds."""
