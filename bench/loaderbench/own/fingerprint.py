"""The fingerprint of whatever a notebook's `data` may be: a name, a path or an import path."""

import os

from loaderbench.data.fingerprint import fingerprint
from loaderbench.own.paths import is_import_path


def data_fingerprint(data: str | os.PathLike[str]) -> str:
    if not is_import_path(data):
        return fingerprint(data)
    from loaderbench.own.data import open_splits, sample_digest  # this module must not import torch

    return sample_digest(open_splits(data))
