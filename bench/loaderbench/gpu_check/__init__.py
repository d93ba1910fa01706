"""`loaderbench gpu`: every CUDA path checked against the CPU, and timed. It needs only the library's dependencies."""
