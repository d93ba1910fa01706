"""WebDataset tar shards: the files of a sample share a name up to its first dot, and stand together."""

import glob
import json
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO, Any

from braceexpand import braceexpand

from loaderbench.data.image_file import MAX_FILE_BYTES
from loaderbench.data.listing import IMAGE_SUFFIXES, files_under, is_litter
from loaderbench.data.splits import split_named

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_LABEL_FIELDS = ("cls", "class", "label", "cls.txt", "cls2", "class.txt", "label.txt")
_JSON_KEYS = ("label", "cls", "class")


def find_shards(source: Any) -> dict[str, list[str]]:
    """Each split's shards, if `source` is a shard, a pattern, a list of them, or a folder of shards and no images."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(folder := os.path.expanduser(source)):
        paths = []
        for path in files_under(folder):
            if path.lower().endswith(IMAGE_SUFFIXES):
                return {}
            if _is_shard(path):
                paths.append(path)
    else:
        patterns = source if isinstance(source, list | tuple) else [source]
        if not all(map(_is_shard, patterns)):
            return {}
        paths = [path for pattern in patterns for path in _expand(os.path.expanduser(pattern))]
    splits: dict[str, list[str]] = {}
    for path in paths:
        words = [*re.split(r"[^A-Za-z]+", os.path.basename(path))[::-1], Path(path).absolute().parent.name]
        splits.setdefault(next(filter(None, map(split_named, words)), "train"), []).append(path)
    return splits


def _is_shard(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(_TAR_SUFFIXES)


def _expand(pattern: str) -> Iterator[str]:
    for name in [pattern] if os.path.exists(pattern) else braceexpand(pattern, escape=False):
        paths = [name] if os.path.exists(name) else sorted(glob.glob(name))
        if not paths:
            raise FileNotFoundError(f"There is no shard {name}. Check the path and the range of numbers.")
        yield from paths


def read_shards(paths: list[str]) -> Iterator[tuple[str, bytes, Any]]:
    """The name, image file and label of each sample, read in one pass."""
    for path in paths:
        try:
            for key, members in groupby(_members(path), key=lambda member: member[0]):
                fields = {field: data for _, field, data in members}
                images = [data for field, data in fields.items() if f".{field}".endswith(IMAGE_SUFFIXES)]
                name = f"{key} in {path}"
                if not images and not set(fields) & set(_LABEL_FIELDS):
                    continue  # a README or the like
                if len(images) != 1:
                    raise ValueError(
                        f"{name} has {len(images)} images. Give each sample one, next to its label: `tar --sort=name`."
                    )
                yield name, images[0], _label(fields, name)
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise OSError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


class _StrictMember(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive, and would lose the rest in silence."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from error


def _members(path: str) -> Iterator[tuple[str, str, bytes]]:
    with tarfile.open(path, "r:*", tarinfo=_StrictMember) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            if member.isdir() or any(map(is_litter, name.parts)):
                continue
            if member.size > MAX_FILE_BYTES:
                raise ValueError(f"{name} in {path} is larger than the limit of 2 GiB. Remove it.")
            try:
                file: IO[bytes] | None = archive.extractfile(member)
            except KeyError as error:
                raise ValueError(f"{name} in {path} is a link out of the shard. Make it with `tar -h`.") from error
            if file is not None:
                stem, _, field = name.name.partition(".")
                yield str(name.parent / stem), field.lower(), file.read()


def _label(fields: dict[str, bytes], name: str) -> Any:
    try:
        for field in _LABEL_FIELDS:
            if text := fields.get(field, b"").decode("utf-8-sig").strip():
                return int(text) if re.fullmatch(r"-?[0-9]+", text) else text
        described = json.loads(fields.get("json", b"{}"))
    except ValueError as error:
        raise ValueError(f"The label of {name} cannot be read ({error}). Write it as UTF-8 text.") from error
    for key in _JSON_KEYS:
        if isinstance(described, dict) and isinstance(described.get(key), int | float | str):
            return described[key]
    raise ValueError(f'{name} has no label. Add a .cls file beside the image, or a .json with "label".')
