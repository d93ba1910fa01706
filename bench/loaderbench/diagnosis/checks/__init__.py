"""The correctness checks. Each reads one or both splits and yields findings."""
