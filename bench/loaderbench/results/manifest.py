"""What a folder of records should hold, and what its tables are measured against."""

from typing import Literal, Self

from pydantic import Field, model_validator

from loaderbench.results.record import Frozen, Slot

STOCK, OURS, FFCV, REPLAY, COPY = "stock", "tensorized", "ffcv", "replay", "copy"
BOUNDS = (REPLAY, COPY)  # rows that load nothing: they show what no loader can beat
PEERS = "peers"
ACCURACY_MARGIN = 0.01  # within which two loaders have the same accuracy, unless the suite says otherwise

OWN_FIGURES = {"uncached": "uncached", "budget": "cache_budget_bytes"}  # rivals that are a figure of the same row

Measure = Literal[
    "alone",
    "first_epoch",
    "training",
    "whole_run",
    "accuracy",
    "first_batch_seconds",
    "cold_start_seconds",
    "warm_start_seconds",
    "preparation_seconds",
    "file_bytes",
    "peak_memory_bytes",
    "cache_memory_bytes",
]
SPEEDS = ("alone", "first_epoch", "uncached", "training", "whole_run")


class Floor(Frozen):
    """A goal for one loader's figure divided by another's, or for the same accuracy as another."""

    versus: str  # a loader, one of OWN_FIGURES, or "peers" for the fastest one that is neither stock nor a bound
    versus_case: str | None = None  # the rival's figure is that of this case, in any experiment
    geometric_mean: bool = False  # the bound is for the mean over each experiment's rows, and not for each row
    loader: str = OURS
    measure: Measure = "alone"
    at_least: float | None = Field(None, gt=0)
    at_most: float | None = Field(None, gt=0)
    or_ceiling: float | None = Field(None, gt=0)  # also met at this share of the copy ceiling
    experiments: str = "*"
    cases: str = "*"
    except_cases: str | None = None
    tag: str | None = None

    @model_validator(mode="after")
    def _one_bound(self) -> Self:
        if self.measure == "accuracy":
            if self.at_least or self.at_most or self.or_ceiling or self.geometric_mean or self.versus_case:
                raise ValueError("a goal for accuracy is held to accuracy_margin, so give it no bound or versus_case")
            if self.versus in (PEERS, *BOUNDS):
                raise ValueError("a goal for accuracy needs one loader as versus, such as stock")
        elif (self.at_least is None) == (self.at_most is None):
            raise ValueError("give either at_least or at_most")
        if self.geometric_mean and self.or_ceiling:
            raise ValueError("or_ceiling is for single rows, so give it without geometric_mean")
        suited = {"uncached": ("alone", "first_epoch"), "budget": ("cache_memory_bytes",)}.get(self.versus)
        if suited and self.measure not in suited:
            raise ValueError(f"against {self.versus}, measure is {' or '.join(suited)}")
        return self


class Entry(Frozen):
    slot: Slot
    key: str | None = None  # a record with another key is stale


class Manifest(Frozen):
    version: Literal[1]
    suite: str
    title: str
    description: str = ""
    target_accuracy: dict[str, float] = {}  # by experiment
    accuracy_margin: dict[str, float] = {}  # by experiment
    floors: tuple[Floor, ...] = ()
    runs: tuple[Entry, ...]
