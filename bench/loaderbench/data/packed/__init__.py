"""The packed store: a whole data set in one memory-mapped file. docs/packed-format.md describes the bytes."""
