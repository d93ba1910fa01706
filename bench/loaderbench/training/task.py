"""What the trainer asks of the data."""

from collections.abc import Mapping
from typing import Any, Protocol

from torch import Tensor, nn


class Task(Protocol):
    """Batches are anything with a length that yields tensors, or tuples or dicts of them. Each rank gets its own."""

    def training_batches(self, model: nn.Module, epoch: int, seed: int) -> Any:
        """An epoch, counted from 0. It must follow from the arguments and `state_dict()`, or a resume would differ."""

    def validation_batches(self) -> Any: ...

    def predict(self, model: nn.Module, batch: Any) -> tuple[Tensor, Tensor]:
        """The outputs and their labels. There may be none."""

    def identity(self) -> Any:
        """Plain values that tell this task's checkpoints from another's."""

    def state_dict(self) -> dict[str, Any]:
        """Whatever a hook may have changed."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...
