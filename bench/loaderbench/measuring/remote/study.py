"""One loader's rows of the `remote` suite."""

import gc
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from loaderbench.contenders.contender import Preparation, UnavailableError
from loaderbench.contenders.streaming import make_streamer
from loaderbench.contenders.streaming.hugging_face import HuggingFace
from loaderbench.contenders.streaming.streamer import Bucket, Setting, Streamer
from loaderbench.contenders.streaming.tensorized import Tensorized
from loaderbench.measuring.remote import seaweed
from loaderbench.measuring.remote.delay_proxy import Proxy, proxy_process
from loaderbench.measuring.remote.epochs import TimedEpoch, steady_speed, time_epoch, watching_size
from loaderbench.measuring.remote.photos import photos_of
from loaderbench.results.record import Case, Metric
from loaderbench.system.disturbance import Watch

FIRST, LATER, TENTH = "first epoch", "later epochs", "cache of a tenth"
LOCAL, LOCAL_PARQUET, FIRST_PARQUET = "local file", "local Parquet", "first epoch, Parquet"
KEPT_PARQUET = "local Parquet, default cache"
_SWEPT_SHARE = 1 / 8  # of an epoch, for each setting
_OUR_ROUNDS = 3  # an epoch of ours is short enough to repeat


def measure_remote(
    loader: str, data: str, gigabytes: float, delay: float, seed: int
) -> tuple[list[Case], list[Metric]]:
    """Raises `UnavailableError` if the loader or SeaweedFS is not installed."""
    if not 0 < gigabytes <= 1000 or not 0 <= delay <= 10:
        raise ValueError(f"gigabytes is {gigabytes} and delay {delay}. Give up to 1,000 GB, and up to 10 seconds.")
    if not seaweed.is_installed():
        raise UnavailableError(f"The remote suite needs SeaweedFS. {seaweed.INSTALL}")
    streamer = make_streamer(loader, photos_of(data, gigabytes, seed))
    with seaweed.seaweed(streamer.prepare) as server, proxy_process(server.port, delay) as proxy:
        preparation = streamer.prepare()
        study = _Study(streamer, server, proxy, limit=int(gigabytes * 1e8))
        if isinstance(streamer, Tensorized):
            study.ours(streamer, preparation)
        else:
            study.peer(preparation)
        if isinstance(streamer, Tensorized | HuggingFace):
            study.local_parquet(streamer)
    return study.cases, study.metrics


@dataclass
class _Study:
    streamer: Streamer
    server: seaweed.Server
    proxy: Proxy
    limit: int
    cases: list[Case] = field(default_factory=list)
    metrics: list[Metric] = field(default_factory=list)
    sweeping: Watch = field(default_factory=Watch)

    def peer(self, preparation: Preparation) -> None:
        streamer = self.streamer
        bucket = self._upload(preparation)

        def speed(setting: Setting) -> float:
            with _empty_folder() as cache:
                return self._speed(streamer.loader(bucket, setting, cache, None), setting)

        speeds = self._sweep(speed)
        best = max(speeds, key=speeds.__getitem__)
        first = self._cold_epoch(bucket, best, None)
        self._add_cold(FIRST, [first], preparation, speeds)
        try:
            tenth = self._cold_epoch(bucket, best, self.limit) if streamer.has_cache else first
        except RuntimeError as error:  # a peer that hangs on a small cache keeps its first epoch
            reason = str(error).strip().splitlines()[-1].partition(" /")[0]  # without the cache's path
            self.cases.append(Case(name=TENTH, images=0, status="unavailable", message=f"It failed with {reason}"))
        else:
            self._add_cold(TENTH, [tenth], preparation, speeds)

    def ours(self, streamer: Tensorized, preparation: Preparation) -> None:
        assert preparation.path is not None
        bucket = self._upload(preparation)
        with _empty_folder() as cache:
            local = streamer.local_loader(preparation.path, Setting(), cache)
            self._time(lambda: local)  # compiles the kernels
            remote = streamer.loader(bucket, Setting(), cache, None)
            self._time(lambda: remote)
            pairs = [(self._epoch(lambda: remote), self._epoch(lambda: local)) for _ in range(_OUR_ROUNDS)]
        for name, limit in ((FIRST, None), (TENTH, self.limit)):
            self._add_cold(name, [self._cold_epoch(bucket, Setting(), limit) for _ in range(_OUR_ROUNDS)], preparation)
        self._add(LATER, [later for later, _ in pairs], preparation)
        self._add(LOCAL, [near for _, near in pairs], preparation)
        share = median(near.seconds / later.seconds for later, near in pairs)
        requests = sum(later.traffic.requests for later, _ in pairs)
        self.metrics.append(Metric(name=f"{LATER}: speed over the local file's", value=share, at_least=0.9, timed=True))
        self.metrics.append(Metric(name=f"{LATER}: requests", value=requests, at_most=0))
        parquet = HuggingFace(streamer.photos).prepare()
        self._add_cold(FIRST_PARQUET, [self._cold_epoch(self._upload(parquet), Setting(), None)], parquet)

    def local_parquet(self, streamer: Tensorized | HuggingFace) -> None:
        """Opening is left out, and with it the conversion to Arrow that `datasets` makes."""
        parquet = HuggingFace(streamer.photos).prepare()
        assert parquet.path is not None
        with _empty_folder() as cache:
            loaders = {setting: streamer.local_loader(parquet.path, setting, cache) for setting in streamer.settings()}
            speeds = self._sweep(lambda setting: self._speed(loaders[setting], setting))
            best = loaders[max(speeds, key=speeds.__getitem__)]
            epochs = [self._epoch(lambda: best)]
            self._add(LOCAL_PARQUET, epochs, parquet, speeds if len(speeds) > 1 else None)
            if isinstance(streamer, Tensorized):
                keeping = streamer.local_loader(parquet.path, Setting(), cache, keeps=True)
                self._time(lambda: keeping)
                epochs = [self._epoch(lambda: keeping) for _ in range(_OUR_ROUNDS - 1)]
            self._add(KEPT_PARQUET, epochs, parquet, speeds if len(speeds) > 1 else None)

    def _upload(self, preparation: Preparation) -> Bucket:
        assert preparation.path is not None
        prefix = preparation.path.name
        paths = sorted(preparation.path.iterdir())
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda path: self.server.upload(path, seaweed.PUBLIC, f"{prefix}/{path.name}"), paths))
        if hasattr(os, "sync"):
            os.sync()  # or the disk would still be busy with these while a loader is timed
        endpoint = f"http://{seaweed.LOOPBACK}:{self.proxy.port}"
        folder = f"{seaweed.PUBLIC}/{prefix}"
        return Bucket(endpoint, folder, seaweed.KEY_ID, seaweed.SECRET, [path.name for path in paths])

    def _sweep(self, speed: Callable[[Setting], float]) -> dict[Setting, float]:
        self.sweeping = Watch()
        return {setting: self.sweeping.repeat(partial(speed, setting)) for setting in self.streamer.settings()}

    def _speed(self, loader: Iterable[Any], setting: Setting) -> float:
        workers = setting.workers or 1
        return steady_speed(loader, workers, max(round(self.streamer.job.batches * _SWEPT_SHARE / workers), 1))

    def _time(self, make: Callable[[], Iterable[Any]]) -> TimedEpoch:
        return time_epoch(make, len(self.streamer.job.dataset), self.proxy)

    def _epoch(self, make: Callable[[], Iterable[Any]]) -> TimedEpoch:
        watch = Watch()
        return replace(watch.repeat(partial(self._time, make)), **watch.fields())

    def _cold_epoch(self, bucket: Bucket, setting: Setting, limit: int | None) -> tuple[TimedEpoch, int]:
        """With the most that the cache held, if it has a limit."""
        watch = Watch()
        epoch, held = watch.repeat(partial(self._time_cold, bucket, setting, limit))
        return replace(epoch, **watch.fields()), held

    def _time_cold(self, bucket: Bucket, setting: Setting, limit: int | None) -> tuple[TimedEpoch, int]:
        with _empty_folder() as cache:
            make = partial(self.streamer.loader, bucket, setting, cache, limit)
            if limit is None:
                return self._time(make), 0
            with watching_size(cache) as sizes:
                epoch = self._time(make)
        return epoch, max(sizes)

    def _add(
        self, name: str, epochs: list[TimedEpoch], preparation: Preparation, speeds: dict[Setting, float] | None = None
    ) -> None:
        best = max(speeds, key=speeds.__getitem__) if speeds else Setting()
        sweep = {one.workers or 0: speed for one, speed in (speeds or {}).items() if one.decoder == best.decoder}
        notes = self.streamer.notes
        if name in (LOCAL_PARQUET, KEPT_PARQUET) and speeds:
            notes = ("Reads its own Arrow copy, which was made beforehand, and keeps nothing between epochs.",)
        elif name == KEPT_PARQUET:
            notes = ("Epochs after the first, with what the loader keeps in memory by default.",)
        reasons = [epoch.disturbance for epoch in epochs] + [self.sweeping.disturbance if speeds else ""]
        references = [epoch.reference_seconds for epoch in epochs if epoch.reference_seconds]
        case = Case(
            name=name,
            images=len(self.streamer.job.dataset),
            epoch_seconds=tuple(epoch.seconds for epoch in epochs),
            first_batch_seconds=median(epoch.first_batch_seconds for epoch in epochs),
            preparation_seconds=preparation.seconds,
            preparation_disturbance=preparation.disturbance,
            file_bytes=preparation.size,
            workers=best.workers,
            sweep=sweep,
            disturbance=max(reasons),
            reference_seconds=median(references) if references else None,
            notes=(*notes, *([f"Decodes with {best.decoder}, the faster of two."] if speeds else [])),
        )
        self.cases.append(case)

    def _add_cold(
        self,
        name: str,
        runs: list[tuple[TimedEpoch, int]],
        preparation: Preparation,
        speeds: dict[Setting, float] | None = None,
    ) -> None:
        """Only our own figures have bounds. Each is the worst of the rounds."""
        epochs = [epoch for epoch, _ in runs]
        self._add(name, epochs, preparation, speeds)
        figures = [
            ("first batch, s", max(epoch.first_batch_seconds for epoch in epochs), 2),
            (
                "bytes fetched over the files'",
                max(epoch.traffic.bytes for epoch in epochs) / (preparation.size or 1),
                1.5,
            ),
            ("requests", max(epoch.traffic.requests for epoch in epochs), None),
            ("classes a batch", min(epoch.classes for epoch in epochs), None),
        ]
        if name == TENTH:
            figures.append(("most cached over the limit", max(held for _, held in runs) / self.limit, 1))
        for figure, value, bound in figures:
            limit = None if speeds else bound
            timed = figure.endswith(", s")
            self.metrics.append(Metric(name=f"{name}: {figure}", value=value, at_most=limit, timed=timed))


@contextmanager
def _empty_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="loaderbench-remote-"))
    try:
        yield folder
    finally:
        gc.collect()  # ends the workers of a loader that was dropped
        shutil.rmtree(folder, ignore_errors=True)
