"""Whether two rows measured the same thing."""

from loaderbench.reporting.rows import Row
from loaderbench.results.record import Record

# The fingerprint stands for the data, whatever its file is called. A record without `ranks` means one.
INCIDENTAL_PARAMETERS = {"seed", "data", "ranks"}


def speed_differences(now: Row, before: Row) -> list[str]:
    hardware = (
        f"the hardware differs ({name} is {getattr(a.environment.hardware, name)}, was {old})"
        for a, b in _pairs(now, before)
        for name, old in b.environment.hardware
        if name != "memory_gib" and getattr(a.environment.hardware, name) != old
    )
    return [*dict.fromkeys(hardware), *data_differences(now, before), *parameter_differences(now, before)]


def data_differences(now: Row, before: Row) -> list[str]:
    return ["the data differs"] if any(a.data_fingerprint != b.data_fingerprint for a, b in _pairs(now, before)) else []


def parameter_differences(now: Row, before: Row) -> list[str]:
    """A parameter that only one side has was added to the notebook since, and is taken to change nothing."""
    changes = (
        f"{name} is {value}, was {b.parameters[name]}"
        for a, b in _pairs(now, before)
        for name, value in a.parameters.items()
        if name not in INCIDENTAL_PARAMETERS and b.parameters.get(name, value) != value
    )
    ranks = (f"ranks is {a.ranks}, was {b.ranks}" for a, b in _pairs(now, before) if a.ranks != b.ranks)
    return list(dict.fromkeys([*ranks, *changes]))


def _pairs(now: Row, before: Row) -> list[tuple[Record, Record]]:
    """Each run beside the baseline's run of the same seed, or else its first."""
    return [(record, before.records.get(seed, before.record)) for seed, record in now.records.items()]
