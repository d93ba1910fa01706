"""The record of one run: one notebook, one loader, one process.

Stored records must open in every later release. Add fields with defaults; never rename or redefine one.
"""

import math
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

VERSION: Final = 1

# Five digits are far below the noise of any timing, and keep committed records small.
Number = Annotated[float, AfterValidator(lambda value: float(f"{value:.5g}"))]
Seconds = Annotated[Number, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0, allow_inf_nan=False)]
Finite = Annotated[Number, Field(allow_inf_nan=False)]
Share = Annotated[Number, Field(ge=0, le=1)]
KEEPS_PIXELS = "keeps pixels"  # tags of a case whose later epochs gain from what was kept
KEEPS_CHECKPOINTS = "keeps checkpoints"
Status = Literal["ok", "unavailable", "failed"]


class Frozen(BaseModel):
    """Immutable, and strict about names, so that a mistyped field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class Case(Frozen):
    """One loader, alone, on one piece of work. Loaders are compared on cases of the same name."""

    name: str = "alone"
    status: Status = "ok"  # "unavailable": this loader has no such operation
    message: str = ""
    images: int = Field(0, ge=0)  # in each timed epoch
    epoch_images: int | None = None  # in a whole epoch, of which the timed one may be a part
    epoch_seconds: tuple[Positive, ...] = ()  # steady epochs only, without warm-up
    workers: int | None = None
    sweep: dict[int, Number] = {}  # worker count -> images a second
    disturbance: str = ""  # why the timings cannot be trusted, though they were repeated
    reference_seconds: Positive | None = None  # of a fixed piece of work beside them: the machine's speed at the time
    start_disturbance: str = ""  # why the times to a first batch cannot be trusted
    first_batch_seconds: Seconds | None = None  # with the compile cache as it was found
    cold_start_seconds: Seconds | None = None  # to the first batch of a new process, with an empty compile cache
    warm_start_seconds: Seconds | None = None  # the same, with the cache that the cold start left
    preparation_seconds: Seconds | None = None  # what writing the prepared file took, even if it is now cached
    preparation_disturbance: str = ""  # why that cannot be trusted. It stays with the file, so no rerun mends it
    file_bytes: int | None = None
    peak_memory_bytes: int | None = None  # all processes
    mapped_bytes: int | None = None  # pages of mapped files, which the system can take back
    data_bytes: int | None = None  # the dataset as uint8
    extra_memory_bytes: int | None = None  # growth while loading, beyond the dataset
    # Where something is kept between epochs, `epoch_seconds` are the later ones. These two are of whole epochs.
    first_epoch_seconds: tuple[Positive, ...] = ()  # with filling the store
    uncached_epoch_seconds: tuple[Positive, ...] = ()  # of the same loader with its cache off
    cache_memory_bytes: int | None = None  # the peak beyond that with the cache off, or the cache's size if larger
    cache_budget_bytes: int | None = None
    gil_seconds: Seconds | None = None  # for which loading one sample holds the GIL
    tags: tuple[str, ...] = ()  # such as "fused"; a suite's floors select rows by them
    notes: tuple[str, ...] = ()  # where this loader cannot match the recipe

    @model_validator(mode="after")
    def _measured_or_explained(self) -> Self:
        if self.status == "ok" and not (self.images and self.epoch_seconds):
            raise ValueError(f"case {self.name!r} needs images and epoch_seconds, or a status that says why not")
        return self


class Epoch(Frozen):
    """One epoch of training. Accuracies run from 0 to 1, and are None when not evaluated."""

    seconds: Positive  # training only, without evaluation
    loss: Number
    running_accuracy: Share | None = None
    train_accuracy: Share | None = None  # re-evaluated on a fixed sample
    val_accuracy: Share | None = None
    val_top5: Share | None = None
    ranks: int = Field(default=1, ge=1)  # a run may be resumed on another count


class Training(Frozen):
    """A model trained from the loader."""

    images: int = Field(gt=0)  # in each epoch
    epochs: tuple[Epoch, ...] = Field(min_length=1)
    profile: dict[str, Seconds] = {}  # bucket -> seconds; the tables read "data", "transfer" and "step"
    val_images: int | None = None
    classes: int | None = Field(default=None, ge=2)  # guessing is right once in so many
    workers: int | None = None
    sweep: dict[int, Number] = {}  # worker count -> ratio to replay
    # Speed with the loader over speed with cached batches, for each pair of adjacent blocks of steps.
    replay_ratios: tuple[Positive, ...] = ()
    disturbance: str = ""  # why those ratios cannot be trusted, though they were repeated
    epochs_disturbance: str = ""  # the same of the epochs' seconds and the profile, which cannot be repeated
    reference_seconds: Positive | None = None  # of a fixed piece of work beside the epochs
    peak_memory_bytes: int | None = None  # all processes
    # On several ranks, `images` and memory are of all together, and `profile` is the straggler's.
    rank_profiles: tuple[dict[str, Seconds], ...] = ()
    straggler: int | None = Field(default=None, ge=0)  # the rank that waited least for the others

    @property
    def timed_epochs(self) -> tuple[Epoch, ...]:
        """Those that ran on this record's rank count. A resumed run may have none."""
        return tuple(epoch for epoch in self.epochs if epoch.ranks == max(len(self.rank_profiles), 1))

    @property
    def diverged(self) -> bool:
        return not all(math.isfinite(epoch.loss) for epoch in self.epochs)


class Metric(Frozen):
    """A figure that a notebook defines for itself. Tables show its mean over seeds, and the rules judge that mean."""

    name: str = Field(min_length=1)
    value: Finite
    percent: bool = False  # a fraction that is shown in percent
    # What the notebook claims, on any machine and without a baseline.
    at_least: float | None = None
    at_most: float | None = None
    # The change from a baseline that is allowed; without it, the two are not compared.
    tolerance: float | None = Field(default=None, ge=0)
    relative: bool = False  # the tolerance is a share of the baseline's value
    better: Literal["higher", "lower"] | None = None  # a change in this direction always passes
    timed: bool = False  # it rests on a timing, so the record's `metrics_disturbance` concerns it


class Curve(Frozen):
    """A series that a notebook defines for itself. Tables show its mean over seeds; no rule judges it."""

    name: str = Field(min_length=1)
    axis: str  # what x is. Curves with the same axis share a table
    x: tuple[Finite, ...] = Field(min_length=1)
    y: tuple[Finite, ...]
    percent: bool = False

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.x) != len(self.y) or len(set(self.x)) < len(self.x):
            raise ValueError(f"curve {self.name!r} needs one y for each x, and no x twice")
        return self


class Hardware(Frozen):
    cpu: str
    cores: int  # that the process may use
    memory_gib: int
    system: str
    accelerator: str | None = None
    cpu_family: str | None = None
    cpu_model: str | None = None
    vector_bits: int | None = None  # the widest that the run could use
    cpu_quota: float | None = None  # in cores, if a cgroup sets one


class Environment(Frozen):
    date: str
    commit: str | None = None
    modified: bool = False  # the code differed from that commit
    packages: dict[str, str]
    hardware: Hardware


class Slot(Frozen):
    """A run's place in a suite."""

    experiment: str
    loader: str
    seed: int

    def __str__(self) -> str:
        return f"{self.experiment}.{self.loader}.{self.seed}"


class Record(Frozen):
    version: Literal[1]
    notebook: str
    slot: Slot
    status: Status = "ok"
    message: str = ""  # why it failed, or why the loader is unavailable and the fix
    parameters: dict[str, Any]
    data_fingerprint: str | None = None
    key: str | None = None  # the runner's digest of code, data and parameters
    environment: Environment
    notes: tuple[str, ...] = ()  # where this loader cannot match the recipe
    unit: str = "images"  # what the speeds count
    training: Training | None = None
    cases: tuple[Case, ...] = ()
    metrics: tuple[Metric, ...] = ()
    curves: tuple[Curve, ...] = ()
    metrics_disturbance: str = ""  # why the `timed` metrics cannot be trusted

    @property
    def ranks(self) -> int:
        return self.parameters.get("ranks") or 1

    @property
    def disturbance(self) -> str:
        """Why one of its timings cannot be trusted, if there is such a timing."""
        reasons = [self.training.disturbance, self.training.epochs_disturbance] if self.training else []
        reasons += [reason for case in self.cases for reason in (case.disturbance, case.start_disturbance)]
        return next(filter(None, reasons), self.metrics_disturbance)

    @model_validator(mode="after")
    def _measured_or_explained(self) -> Self:
        if self.status == "ok" and not (self.training or self.cases or self.metrics or self.curves):
            raise ValueError("a record needs training or cases, metrics or curves, or a status that says why not")
        for kind, parts in (("case", self.cases), ("metric", self.metrics), ("curve", self.curves)):
            if len({part.name for part in parts}) < len(parts):
                raise ValueError(f"each {kind} of a record needs a name of its own")
        return self
