"""Which machine a record is from. Speeds are compared only within one."""

from loaderbench.results.record import Record


def machine_of(record: Record) -> str:
    """Memory is left out: virtual machines of one kind report slightly different amounts."""
    hardware = record.environment.hardware
    return ", ".join(filter(None, [hardware.accelerator, hardware.cpu, f"{hardware.cores} cores", hardware.system]))
