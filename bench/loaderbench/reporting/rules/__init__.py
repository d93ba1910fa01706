"""The rules of `loaderbench check`. docs/suites.md states them."""
