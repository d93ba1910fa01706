"""All the timings of a diagnosis, and the verdict that follows from them."""

from dataclasses import dataclass, field

from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.loader_adapter import Feed
from loaderbench.diagnosis.speed.alternatives import AS_GOOD, Tensorized, best_workers, sweep_workers, try_tensorized
from loaderbench.diagnosis.speed.breakdown import break_down, time_start_up
from loaderbench.diagnosis.speed.hot_line import HotLine, find_hot_line
from loaderbench.diagnosis.speed.step_timing import Pace, Step
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.system.timing import Clock

LOADER_BOUND = 1.25  # from this gain on, a fifth of training is spent on the loader


@dataclass
class Speed:
    """Times are seconds a batch, but for `start_up`, which is seconds an epoch."""

    pace: Pace
    parts: dict[str, float] = field(default_factory=dict)
    start_up: float | None = None
    hot_line: HotLine | None = None
    workers: int | None = None
    sweep: dict[int, float] = field(default_factory=dict)
    best_workers: int | None = None
    tensorized: Tensorized | None = None

    def look_inside(self, feed: Feed, seconds: float, clock: Clock) -> None:
        """TensorizedLoader does not run a dataset's transforms one by one, unless it cannot read the dataset."""
        if not isinstance(feed.loader, TensorizedLoader) or feed.loader.explain().reason is not None:
            self.parts = break_down(feed, seconds / 2, clock)
            self.hot_line = find_hot_line(feed, seconds / 2)
        if feed.workers and not isinstance(feed.loader, TensorizedLoader):
            self.start_up = time_start_up(feed, clock)

    def try_workers(self, feed: Feed, step: Step | None, seconds: float, clock: Clock) -> None:
        self.workers, self.sweep = feed.workers, sweep_workers(feed, step, seconds, clock)
        self.best_workers = best_workers(self.sweep, feed.workers)

    def try_ours(self, feed: Feed, step: Step | None, seconds: float, clock: Clock) -> None:
        if not isinstance(feed.loader, TensorizedLoader):
            self.tensorized = try_tensorized(feed, self.best_workers or 0, step, seconds, clock)

    def verdict(self) -> Finding | None:
        pace, gain = self.pace, self.pace.gain
        if gain is None or pace.step is None or pace.together is None:
            return None
        evidence = {"gain": gain, "loader": pace.loader, "step": pace.step, "together": pace.together}
        times = (
            f"A batch takes {duration(pace.loader)} to load, {duration(pace.step)} to train on, and "
            f"{duration(pace.together)} with both."
        )
        if gain < LOADER_BOUND:
            return Finding(
                "model-bound",
                f"The loader is not the bottleneck; at most {gain - 1:.0%} to gain. {times}",
                "Keep the loader, and speed up the step: mixed precision, channels-last or torch.compile.",
                evidence,
            )
        role = "is the bottleneck" if pace.loader >= pace.step or gain >= 2 else "holds training back"
        return Finding(
            "loader-bound",
            f"The loader {role}: it costs {1 - 1 / gain:.0%} of the time, so training could be at most {gain:.1f} "
            f"times as fast. {times}",
            " ".join(self._cures(pace.together)) or "Prepare batches ahead of the step, or cache decoded samples.",
            evidence,
        )

    def _cures(self, now: float) -> list[str]:
        cures = []
        if self.hot_line is not None and self.hot_line.share >= 0.25:
            cures.append(f"Speed up {self.hot_line}.")
        if self.workers is not None and self.best_workers is not None and self.best_workers != self.workers:
            gain = self.sweep[self.workers] / self.sweep[self.best_workers]
            cures.append(f"Set num_workers={self.best_workers}: measured {gain:.1f} times as fast.")
        if self.tensorized is not None and 0 < AS_GOOD * self.tensorized.seconds < min([now, *self.sweep.values()]):
            cures.append(f"Use lb.TensorizedLoader: measured {now / self.tensorized.seconds:.1f} times as fast.")
        return cures


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
