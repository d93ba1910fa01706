"""All the timings of a diagnosis, and the verdict that follows from them."""

from dataclasses import dataclass, field

from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.speed.alternatives import (
    AS_GOOD,
    TensorizedTiming,
)
from loaderbench.diagnosis.speed.hot_line import HotLine
from loaderbench.diagnosis.speed.step_timing import StepTiming

LOADER_BOUND = 1.25  # from this gain on, a fifth of training is spent on the loader


@dataclass
class Speed:
    """The timings of a diagnosis, in seconds a batch. All but `timing` need a DataLoader over a map-style dataset.

    Attributes:
        timing: the `loader` alone, the `step` on replayed batches, both `together`, and the `gain` without loading.
        parts: `__getitem__`, each transform and collation, in one process.
        start_up: the seconds to start and stop the workers, once.
        hot_line: the line of your own code that takes the most time.
        workers: the loader's `num_workers`.
        sweep: the time with each `num_workers` that was tried.
        best_workers: the one to use.
        tensorized: the time with a `TensorizedLoader` over the same dataset and sampler.
    """

    timing: StepTiming
    parts: dict[str, float] = field(default_factory=dict)
    start_up: float | None = None
    hot_line: HotLine | None = None
    workers: int | None = None
    sweep: dict[int, float] = field(default_factory=dict)
    best_workers: int | None = None
    tensorized: TensorizedTiming | None = None

    def verdict(self) -> Finding | None:
        timing = self.timing
        gain = timing.gain
        if gain is None or timing.step is None or timing.together is None:
            return None
        evidence = {"gain": gain, "loader": timing.loader, "step": timing.step, "together": timing.together}
        times = (
            f"A batch takes {duration(timing.loader)} to load, {duration(timing.step)} to train on, and "
            f"{duration(timing.together)} with both."
        )
        if gain < LOADER_BOUND:
            return Finding(
                "model-bound",
                f"The loader is not the bottleneck; at most {gain - 1:.0%} to gain. {times}",
                "Keep the loader, and speed up the step: mixed precision, channels-last or torch.compile.",
                evidence,
            )
        role = "is the bottleneck" if timing.loader >= timing.step or gain >= 2 else "holds training back"
        return Finding(
            "loader-bound",
            f"The loader {role}: it costs {1 - 1 / gain:.0%} of the time, so training could be at most {gain:.1f} "
            f"times as fast. {times}",
            " ".join(self._fixes(timing.together)) or "Prepare batches ahead of the step, or cache decoded samples.",
            evidence,
        )

    def _fixes(self, now: float) -> list[str]:
        fixes = []
        if self.hot_line is not None and self.hot_line.share >= 0.25:
            fixes.append(f"Speed up {self.hot_line}.")
        if self.workers is not None and self.best_workers is not None and self.best_workers != self.workers:
            gain = self.sweep[self.workers] / self.sweep[self.best_workers]
            fixes.append(f"Set num_workers={self.best_workers}: measured {gain:.1f} times as fast.")
        if self.tensorized is not None and 0 < AS_GOOD * self.tensorized.seconds < min([now, *self.sweep.values()]):
            fixes.append(f"Use lb.TensorizedLoader: measured {now / self.tensorized.seconds:.1f} times as fast.")
        return fixes


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
