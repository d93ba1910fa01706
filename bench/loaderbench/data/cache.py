"""Where downloads and prepared files are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    """The folder that LOADERBENCH_CACHE names, or else the user's cache folder. It is made if need be."""
    folder = Path(os.environ.get("LOADERBENCH_CACHE") or user_cache_path("loaderbench")).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"The cache folder {folder} cannot be made ({error.strerror}). Set LOADERBENCH_CACHE to a writable folder."
        ) from error
    return folder
