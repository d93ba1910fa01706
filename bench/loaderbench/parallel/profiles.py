"""Every rank's time profile, as a record holds them."""

from collections.abc import Mapping
from typing import Any

from loaderbench.diagnosis.profiler import OTHER_RANKS
from loaderbench.parallel.collectives import gathered


def rank_fields(profile: Mapping[str, float]) -> dict[str, Any]:
    """The fields `profile`, `rank_profiles` and `straggler` of a `Training`, from this rank's profile.

    The straggler is the rank that waited least for the others. It sets the speed, so its profile stands for the run.
    """
    profiles = gathered(dict(profile))
    if len(profiles) == 1:
        return {"profile": profiles[0]}
    waits = {rank: each[OTHER_RANKS] for rank, each in enumerate(profiles) if OTHER_RANKS in each}
    straggler = min(waits, key=waits.__getitem__, default=None)  # a resumed run may have had no step left to take
    return {"profile": profiles[straggler or 0], "rank_profiles": tuple(profiles), "straggler": straggler}
