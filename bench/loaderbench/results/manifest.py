"""What a folder of records should hold, and what its tables are measured against."""

from typing import Literal, Self

from pydantic import Field, model_validator

from loaderbench.results.record import Frozen, Slot

STOCK, OURS, FFCV, REPLAY, COPY = "stock", "tensorized", "ffcv", "replay", "copy"
BOUNDS = (REPLAY, COPY)  # rows that load nothing: they show what no loader can beat
PEERS = "peers"

Measure = Literal["alone", "training", "first_batch_seconds", "preparation_seconds", "file_bytes", "peak_memory_bytes"]


class Floor(Frozen):
    """A goal for one loader's figure divided by another's."""

    versus: str  # a loader, or "peers" for the fastest one that is neither stock nor a bound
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
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("give either at_least or at_most")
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
    floors: tuple[Floor, ...] = ()
    runs: tuple[Entry, ...]
