"""Whether two rows measured the same thing."""

from loaderbench.reporting.rows import Row
from loaderbench.results.record import Record

# The fingerprint stands for the data, whatever its file is called. A record without `ranks` means one.
INCIDENTAL_PARAMETERS = {"seed", "data", "ranks"}
CPU_KIND = ("cpu_family", "cpu_model", "vector_bits", "cpu_quota")


def speed_differences(now: Row, before: Row) -> list[str]:
    hardware = (
        f"the hardware differs ({name} is {getattr(a.environment.hardware, name)}, was {old})"
        for a, b in _pairs(now, before)
        for name, old in b.environment.hardware
        if name not in _not_compared(a, b) and getattr(a.environment.hardware, name) != old
    )
    return [*dict.fromkeys(hardware), *data_differences(now, before), *parameter_differences(now, before)]


def _not_compared(*records: Record) -> set[str]:
    """Older records do not say which kind of CPU they ran on, so there its name has to do."""
    known = all(any(getattr(record.environment.hardware, name) for name in CPU_KIND) for record in records)
    return {"memory_gib"} if known else {"memory_gib", *CPU_KIND}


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
