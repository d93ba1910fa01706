"""The rules of `loaderbench check`. docs/benchmark.md states them."""
