"""FFCV's table look-up for images that are not RGB, written as its guide to custom operations advises."""

from collections.abc import Callable
from typing import Any

from ffcv.pipeline.compiler import Compiler
from ffcv.transforms import NormalizeImage


class NormalizeChannels(NormalizeImage):
    """`NormalizeImage` on the CPU for any number of channels; FFCV's own assumes three."""

    def generate_code_cpu(self) -> Callable[..., Any]:
        table, channels, each = self.lookup_table, self.lookup_table.shape[1], Compiler.get_iterator()

        def look_up(images: Any, result: Any) -> Any:
            for sample in each(images.shape[0]):
                pixels, values = images[sample].reshape(-1, channels), result[sample].reshape(-1, channels)
                for pixel in range(len(pixels)):
                    for channel in range(channels):
                        values[pixel, channel] = table[pixels[pixel, channel], channel]
            return result

        look_up.is_parallel = True  # type: ignore[attr-defined]
        return look_up
