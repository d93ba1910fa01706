"""Compiling kernels with Numba, the memory that they write, and the threads that share them."""
