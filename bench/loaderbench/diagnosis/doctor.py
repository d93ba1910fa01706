"""`diagnose`: why training is slow or validation lags, for any iterable of batches."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

from loaderbench.diagnosis.checks.augmentation import check_augmentation
from loaderbench.diagnosis.checks.buffers import check_buffers
from loaderbench.diagnosis.checks.clumping import check_clumping
from loaderbench.diagnosis.checks.coverage import check_coverage
from loaderbench.diagnosis.checks.labels import check_labels
from loaderbench.diagnosis.checks.leakage import check_leakage
from loaderbench.diagnosis.checks.mutation import check_mutation
from loaderbench.diagnosis.checks.reshuffling import check_reshuffling
from loaderbench.diagnosis.checks.scale import check_scale
from loaderbench.diagnosis.fields import Fields, guess_fields
from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.loader_adapter import Feed
from loaderbench.diagnosis.report import Diagnosis
from loaderbench.diagnosis.sample_statistics import one_thread
from loaderbench.diagnosis.snapshot import Snapshot, preserved
from loaderbench.diagnosis.speed.step_timing import Step, measure_pace, replayable
from loaderbench.diagnosis.speed.summary import Speed
from loaderbench.diagnosis.split import Split, no_batches
from loaderbench.system.timing import Clock, finished_clock


def diagnose(
    loader: Any,
    step: Step | None = None,
    val_loader: Any = None,
    *,
    seconds: float = 10.0,
    speed: bool = True,
    correctness: bool = True,
    training: bool = True,
    fields: Fields = guess_fields,
    val_size: int | None = None,
    restore: Iterable[Any] = (),
    clock: Clock | None = None,
) -> Diagnosis:
    """Time a loader and check what it feeds. Data, models, optimisers, loaders and random state are left alone.

    Args:
        loader: any iterable of batches, or a function that returns one for each epoch.
        step: trains on one batch. With it, the result says which side is the bottleneck.
        val_loader: is checked for coverage, and against `loader`.
        seconds: about how long to take. More reads more samples, and steadies the timings.
        speed, correctness: False leaves that half out.
        training: False checks `loader` as a validation loader, which need not shuffle.
        fields: returns a batch's inputs and labels, where the guess is wrong.
        val_size: the number of validation samples, for a loader that does not know it.
        restore: further objects to put back, which `step` changes but does not refer to.
        clock: returns seconds, for the timings. The default waits for CUDA first.
    """
    check_seconds(seconds)
    if step is not None and not callable(step):
        raise TypeError(f"step is a {type(step).__name__}. Pass a function of one batch, and val_loader by name.")
    if val_size is not None and not (isinstance(val_size, Integral) and val_size > 0):
        raise ValueError(f"val_size is {val_size!r}. Pass the number of validation samples.")
    if not training and val_loader is not None:
        raise ValueError("training=False makes loader the validation loader. Leave out val_loader, or training.")
    feeds = [Feed(loader, "loader"), *([] if val_loader is None else [Feed(val_loader, "val_loader")])]
    findings: list[Finding] = []
    notes: list[str] = []
    timings, clock = None, clock or finished_clock()
    with preserved(step, restore, *(feed.loader for feed in feeds)) as snapshot:
        if correctness:
            for feed in feeds:
                with _attempt("check for changes to the data", notes):
                    findings += check_mutation(feed, snapshot, step if speed and feed is feeds[0] else None)
        if not all(finding.evidence["contained"] for finding in findings):
            notes.append("Nothing else was checked or timed, since each reading would change the data further.")
            return Diagnosis(findings, None, notes)
        cached = None
        if speed and not feeds[0].standard:  # first, since the checks may use it up
            cached = replayable(feeds[0], clock)
            feeds[0].unread(cached[0])
        if correctness:
            splits = [Split(feed, fields, seconds / (10 if speed else 5), notes) for feed in feeds]
            train, val = (splits[0], splits[1] if splits[1:] else None) if training else (None, splits[0])
            with one_thread():
                findings += _check(train, val, val_size, notes)
        if speed:
            cached = cached or replayable(feeds[0], clock)
            timings = _time(feeds[0], *cached, step, seconds * (0.6 if correctness else 1), clock, notes)
    verdict = timings.verdict() if timings else None
    if speed and step is None:
        notes.append("Pass step, a function that trains on one batch, to learn whether the loader is the bottleneck.")
    notes += dict.fromkeys(state_notes(feeds, snapshot, ran_step=speed and step is not None))
    return Diagnosis([*filter(None, [verdict]), *findings], timings, notes)


def check_seconds(seconds: Any) -> None:
    if not (isinstance(seconds, Real) and 0 < float(seconds) < math.inf):
        raise ValueError(f"seconds is {seconds!r}. Pass a positive number.")


def _check(train: Split | None, val: Split | None, val_size: int | None, notes: list[str]) -> list[Finding]:
    splits = [split for split in (train, val) if split is not None]
    findings: list[Finding] = []
    if train is not None:
        with _attempt("check augmentation", notes):
            findings += check_augmentation(train)
    for split in splits:
        fed = split.fed
        extent = "a whole epoch" if fed.complete else "part of an epoch"
        read = f"{len(fed):,} samples of {split.feed.name}, {extent}"
        notes.append(f"Read {read}." if len(fed) else f"Found no arrays in {split.feed.name}'s batches. See `fields`.")
    if train is not None:
        findings += [*check_clumping(train), *check_reshuffling(train)]
    if val is not None:
        findings += check_coverage(val, train, val_size)
    findings += (scale := list(check_scale(splits[0], val if train else None)))
    if train is not None and val is not None:
        findings += [*check_labels(train, val, same_scale=not scale), *check_leakage(train, val)]
    return [*findings, *check_buffers(*splits)]


def _time(
    feed: Feed, cached: list[Any], wait: float, step: Step | None, seconds: float, clock: Clock, notes: list[str]
) -> Speed:
    if not cached:
        raise no_batches(feed)
    speed = Speed(measure_pace(feed, cached, wait, step, seconds / 2, clock))
    if feed.indexed:
        with _attempt("look inside the dataset", notes):
            speed.look_inside(feed, seconds / 8, clock)
        with _attempt("try other worker counts", notes):
            speed.try_workers(feed, step, seconds / 4, clock)
        with _attempt("try TensorizedLoader", notes):
            speed.try_ours(feed, step, seconds / 8, clock)
    return speed


@contextmanager
def _attempt(what: str, notes: list[str]) -> Iterator[None]:
    """For experiments that run the user's code in ways it may not allow. The rest of the diagnosis still stands."""
    try:
        yield
    except Exception as error:
        notes.append(f"Could not {what}: {type(error).__name__}: {(str(error).strip().splitlines() or [''])[-1]}")


def state_notes(feeds: list[Feed], snapshot: Snapshot, ran_step: bool = False) -> Iterator[str]:
    """What has advanced, what was put back, and what was assumed of the training loop."""
    for feed in feeds:
        if feed.one_shot:
            yield (
                f"{feed.name} can be read only once: {feed.taken:,} of its batches are used up, and epochs were not "
                "compared. Pass a function that makes it, to avoid both."
            )
        elif names := {type(one).__name__ for one in feed.epoch_setters()} - {"TensorizedLoader"}:
            yield f"set_epoch was called on {', '.join(sorted(names))} before each pass. Your loop must do so too."
    if ran_step:
        restored = ", ".join(dict.fromkeys(snapshot.restored))
        yield (
            f"Put back after running step: {restored}. Anything that it wrote to a file or a logger stays."
            if restored
            else "Found no model or optimiser through step. If it trains one, that has advanced: name it in restore=."
        )
    for iterator in snapshot.iterators:
        if all(iterator is not feed.loader for feed in feeds):
            yield f"Could not put back the position of an iterator ({type(iterator).__name__})."
