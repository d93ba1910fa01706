"""Rows as Markdown and CSV."""
