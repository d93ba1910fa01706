"""The training steps. Each is an ignite process function, and feeds its own trainer: `trainer.run(step.batches)`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import torch
from ignite.engine import Engine
from torch import Tensor, nn
from torch.utils.data import DataLoader

from loaderbench.arguments import whole_number
from loaderbench.sampling.sampler_state import Sampling
from loaderbench.training.variance_reduction.gradients import Gradients, Weights

VERSION = 1


class Replays(Protocol):
    """A loader that can give any run of any epoch's batches again, as `TensorizedLoader` can."""

    def __len__(self) -> int: ...

    def replay(self, epoch: int, batches: range | None = None, redraw: int = 0) -> Iterable[Any]: ...


class SGD:
    """The plain step, on the same batches as the other two. It takes their arguments, so that one can replace another.

    Args:
        optimizer: applies weight decay and momentum to the direction, as it would to a gradient.
        loss_fn: a batch's mean loss, from the model's output and the targets.
        prepare_batch: makes `(inputs, targets)` of a batch, on the model's device.
        first_epoch: the first epoch with snapshots, counted from 1 as ignite does. Those before it are plain SGD.
        locking: whether a snapshot pass sees the augmentation of the steps after it, or only their samples.
        batch_norm_reset: whether running statistics are put back after gradients are taken at the snapshot.

    Example:
        ```python
        step = SVRG(model, optimizer, cross_entropy, lb.TensorizedLoader(train, 128, shuffle=True, seed=0))
        Engine(step).run(step.batches, max_epochs=10)
        ```
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss_fn: Callable[[Any, Any], Tensor],
        loader: Replays,
        *,
        prepare_batch: Callable[[Any], Sequence[Any]] = tuple,
        first_epoch: int = 1,
        locking: bool = True,
        batch_norm_reset: bool = True,
    ) -> None:
        if not hasattr(loader, "replay"):
            raise TypeError(f"loader is a {type(loader).__name__}, which cannot replay an epoch. Use TensorizedLoader.")
        if not len(loader):
            raise ValueError("loader gives no batch. Use a batch_size no larger than the dataset.")
        if isinstance(loader, DataLoader) and Sampling.of(loader).generators:
            raise ValueError("loader has a generator, so an epoch's number does not fix its order. Use seed= instead.")
        self.gradients, self.optimizer = Gradients(model, loss_fn), optimizer
        self.loader, self.prepare_batch = loader, prepare_batch
        self.first_epoch = whole_number("first_epoch", first_epoch)
        self.locking, self.batch_norm_reset = locking, batch_norm_reset
        self.interval = len(loader)  # batches from one snapshot to the next
        self.batches = _Batches(self)
        self.steps = 0
        self.evaluations = 0  # gradients of one sample, those of snapshot passes included
        self.snapshot: Weights | None = None
        self.mean_gradient: Tensor | None = None

    def __call__(self, engine: Engine, batch: Any) -> dict[str, Any]:
        if engine.state.dataloader is not self.batches:
            raise ValueError("The trainer must take its batches from the step. Call trainer.run(step.batches, ...).")
        if engine.state.iteration > 1 and not self.steps:
            raise ValueError("The trainer was resumed without its step. Put the step in the checkpoint too.")
        batch = self.prepare_batch(batch)
        correction = self._correction(batch)
        loss, output = self.gradients.backward(batch, self.steps)
        if correction is not None:
            self.gradients.add(correction)
        self.optimizer.step()
        self.steps += 1
        self.evaluations += len(batch[1])
        return {"loss": loss, "y_pred": output, "y": batch[1]}

    def state_dict(self) -> dict[str, Any]:
        """With the states of the model, the optimiser and the trainer, this resumes a run after any step."""
        return {
            "version": VERSION,
            "settings": self._settings(),
            "seed": str(self.gradients.seed),
            "steps": self.steps,
            "evaluations": self.evaluations,
            "snapshot": self.snapshot,
            "mean_gradient": self.mean_gradient,
            "loader": self.loader.state_dict() if hasattr(self.loader, "state_dict") else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state.get("version") != VERSION:
            raise ValueError(
                f"This is not a step's state of version {VERSION}. "
                "Pass what state_dict() returned, and upgrade loaderbench if a newer release saved it."
            )
        for name, value in self._settings().items():
            if (saved := state["settings"][name]) != value:
                raise ValueError(f"The state was saved with {name} {saved}, and this step has {value}. Build it alike.")
        if state["loader"] is not None and hasattr(self.loader, "load_state_dict"):
            self.loader.load_state_dict(state["loader"])
        self.gradients.seed, self.steps, self.evaluations = int(state["seed"]), state["steps"], state["evaluations"]
        self.snapshot = self.mean_gradient = None
        if state["snapshot"] is not None:
            own = self.gradients.weights()  # for their device and memory format
            self.snapshot = [each.copy_(saved) for each, saved in zip(own, state["snapshot"], strict=True)]
            self.mean_gradient = state["mean_gradient"].to(own[0].device)

    def _settings(self) -> dict[str, Any]:
        names = ("interval", "first_epoch", "locking", "batch_norm_reset")
        sizes = {"epoch length": len(self.loader), "parameters": sum(map(torch.numel, self.gradients.parameters))}
        return {"method": type(self).__name__} | sizes | {name: getattr(self, name) for name in names}

    def _correction(self, batch: Sequence[Any]) -> Tensor | None:
        """What is added to the batch's gradient."""
        return None


class SVRG(SGD):
    """Steps along g(w) - g(s) + mu: s is the weights at the start of the epoch, and mu its mean gradient there.

    It takes the arguments of `SGD`.
    """

    def take_snapshot(self) -> None:
        """Pass over the batches that the next `interval` steps will see."""
        epoch, position = divmod(self.steps, len(self.loader))
        numbers = range(position, min(position + self.interval, len(self.loader)))
        batches = self.loader.replay(epoch, numbers, redraw=0 if self.locking else 1)
        snapshot, samples = self.gradients.weights(), 0
        total: Any = 0
        with self._reset():
            for step, batch in enumerate(map(self.prepare_batch, batches), self.steps):
                total += len(batch[1]) * self.gradients.at(snapshot, batch, step)  # a short batch counts for less
                samples += len(batch[1])
        self.snapshot, self.mean_gradient = snapshot, total / samples
        self.evaluations += samples

    def _correction(self, batch: Sequence[Any]) -> Tensor | None:
        epoch, position = divmod(self.steps, len(self.loader))
        if epoch + 1 >= self.first_epoch and position % self.interval == 0:
            self.take_snapshot()
        if self.snapshot is None or self.mean_gradient is None:
            return None
        self.evaluations += len(batch[1])
        with self._reset():
            return self.mean_gradient - self.gradients.at(self.snapshot, batch, self.steps)

    def _reset(self) -> AbstractContextManager[None]:
        return self.gradients.statistics_kept() if self.batch_norm_reset else nullcontext()


class SCSG(SVRG):
    """SVRG with more snapshots, and mu taken over just the batches that come before the next one.

    Args:
        interval: batches from one snapshot to the next. The other arguments are those of `SGD`.
    """

    def __init__(self, *arguments: Any, interval: int = 10, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.interval = whole_number("interval", interval)


class _Batches:
    """The rest of the epoch that the step is in. Its count alone decides, so steps and snapshots cannot drift apart."""

    def __init__(self, step: SGD) -> None:
        self._step = step

    def __len__(self) -> int:
        return len(self._step.loader)

    def __iter__(self) -> Iterator[Any]:
        epoch, position = divmod(self._step.steps, len(self))
        if hasattr(self._step.loader, "set_epoch"):  # for a sampler that counts epochs
            self._step.loader.set_epoch(epoch)
        yield from self._step.loader.replay(epoch, range(position, len(self)))
