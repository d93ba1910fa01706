"""The packed store: a whole dataset in one memory-mapped file. docs/packed-format.md describes the bytes."""
