"""The tensorized loader."""
