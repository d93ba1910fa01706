"""The attributes by which training libraries reach into a loader."""

import warnings
from typing import Any


class FrameworkHooks:
    def __getattr__(self, name: str) -> Any:
        if name == "_is_accelerate_prepared":  # asked just before Accelerate swaps this for a DataLoader of its own
            cure = (
                "To keep this loader, leave it out of prepare(), and give it device=accelerator.device, and "
                "distributed=True or a DistributedSampler."
            )
            if lost := [name for name in self._extras() if name != "device"]:
                raise ValueError(f"Accelerate rebuilds loaders as plain DataLoaders, without {', '.join(lost)}. {cure}")
            warnings.warn(f"Accelerate rebuilds this loader as a plain, slower DataLoader. {cure}", stacklevel=2)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
