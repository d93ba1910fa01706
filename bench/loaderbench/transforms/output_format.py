"""The type and memory format of a batch's images."""

from dataclasses import dataclass
from typing import Any

import torch

from loaderbench.torch_internals import tree_flatten, tree_unflatten

DTYPES = {torch.uint8: "uint8", torch.float32: "float32", torch.float16: "float16", torch.bfloat16: "bfloat16"}
_TORCH_DTYPES = {name: dtype for dtype, name in DTYPES.items()}


@dataclass(frozen=True)
class Format:
    """What the user asked for. With no dtype, images keep the one that their transform gives."""

    dtype: str | None = None
    channels_last: bool = False

    def dtype_for(self, natural: str) -> str:
        if self.dtype == "uint8" != natural:
            raise ValueError(
                f"dtype=torch.uint8 would destroy these {natural} images. "
                "End the transform with PILToTensor() or ToImage(), and leave out ToTensor and Normalize."
            )
        return self.dtype or natural

    def convert(self, batch: Any) -> Any:
        """Bring a collated batch to this format. Its images are its first 4-D tensor, or else its first tensor."""
        if self.dtype is None and not self.channels_last:
            return batch
        if type(batch) is list and batch and type(batch[0]) is torch.Tensor and batch[0].ndim == 4:
            return [self._convert_images(batch[0]), *batch[1:]]
        leaves, structure = tree_flatten(batch)
        tensors = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        if not tensors:
            raise TypeError("The batch has no tensor for dtype or channels_last to change. Leave these arguments out.")
        at = next((at for at in tensors if leaves[at].ndim == 4), tensors[0])
        leaves[at] = self._convert_images(leaves[at])
        return tree_unflatten(leaves, structure)

    def _convert_images(self, images: torch.Tensor) -> torch.Tensor:
        if self.dtype is not None:
            images = images.to(_TORCH_DTYPES[self.dtype_for(str(images.dtype).removeprefix("torch."))])
        if self.channels_last and images.ndim == 4:
            images = images.contiguous(memory_format=torch.channels_last)
        return images
