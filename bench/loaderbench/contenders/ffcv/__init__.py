"""FFCV as a contender. Only `contender` can be imported where FFCV is not installed."""
