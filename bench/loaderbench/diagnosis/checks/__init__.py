"""The correctness checks. Each takes evidence and yields findings."""
