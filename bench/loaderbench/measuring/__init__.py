"""Measuring a contender: alone, beside replay, and in memory."""
