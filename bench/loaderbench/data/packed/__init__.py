"""The packed store: a whole dataset in one file. docs/formats.md describes the bytes."""
