"""Batches that change after they were handed over."""

from collections.abc import Iterator

from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.split_reader import SplitReader


def check_buffers(*splits: SplitReader) -> Iterator[Finding]:
    if names := [split.adapter.name for split in splits if split.loaded.overwritten]:
        yield Finding(
            "reused-buffers",
            f"A batch kept from {' and '.join(names)} changed while later ones were read: its memory is reused.",
            "Clone whatever outlives its step, such as labels collected for a metric, or have the loader yield copies. "
            "A loop that keeps nothing is not affected.",
            {"loaders": names},
        )
