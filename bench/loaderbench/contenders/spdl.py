"""SPDL: a pipeline of threads, each decoding a batch with spdl.io and cropping it in FFmpeg's filter graph."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torchvision.transforms import RandomResizedCrop

from loaderbench.contenders.contender import Batches, EpochLoader, Job, UnavailableError, require
from loaderbench.contenders.photo_peer import PhotoPeer
from loaderbench.contenders.steps import PhotoRecipe, photo_recipe

_FIX = "Run `pip install spdl`, and install FFmpeg's libraries (`apt install ffmpeg`, or conda-forge's `ffmpeg`)."


class Spdl(PhotoPeer):
    libraries = ("spdl.pipeline", "spdl.io")

    def __init__(self, job: Job) -> None:
        self._pipeline, self._io = require("spdl.pipeline", _FIX), require("spdl.io", _FIX)
        try:
            require("spdl.io.utils", _FIX).set_ffmpeg_log_level(8)  # fatal only; this is what loads FFmpeg
        except RuntimeError as error:
            raise UnavailableError(f"spdl.io cannot load FFmpeg ({error}). {_FIX}") from error
        super().__init__(job)
        self.notes.append("Reads JPEG files, and decodes and resizes them with FFmpeg.")

    def loader(self, workers: int) -> Batches:
        job, workers = self.job, max(workers, 1)
        load = partial(self._load, photo_recipe(job.dataset.transform), self.paths)

        def epoch(number: int) -> Iterator[Any]:
            pipeline = (
                self._pipeline.PipelineBuilder()
                .add_source(self.order(number).tolist())
                .aggregate(job.batch_size, drop_last=job.drop_last)
                .pipe(load, concurrency=workers, output_order="completion" if job.shuffle else "input")
                .add_sink(workers)
                .build(num_threads=workers, max_failures=0)
            )
            with pipeline.auto_stop():
                yield from pipeline.get_iterator()

        return EpochLoader(epoch, job.batches)

    def _load(self, recipe: PhotoRecipe, paths: list[str], indices: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        frames = []
        for index in indices:
            packets = self._io.demux_image(paths[index])
            filters = _filters(recipe, packets.codec.height, packets.codec.width)
            frames.append(self._io.decode_packets(packets, filter_desc=filters))
        pixels = self._io.to_torch(self._io.convert_frames(frames))
        # Whole rows of factors, since torch is slow at broadcasting over a last dimension of three.
        mean, std = (torch.tensor(values).repeat(recipe.size) for values in (recipe.mean, recipe.std))
        images = pixels.flatten(2).float().sub_(mean).div_(std).view(pixels.shape)
        return images.permute(0, 3, 1, 2), self.labels[indices]


def _filters(recipe: PhotoRecipe, height: int, width: int) -> str:
    if recipe.centre_ratio is None:
        shape = torch.empty(0, height, width)
        top, left, rows, columns = RandomResizedCrop.get_params(shape, recipe.scale, recipe.ratio)
    else:
        rows = columns = round(min(height, width) * recipe.centre_ratio)
        top, left = (height - rows) // 2, (width - columns) // 2
    flip = "hflip," if recipe.flip and torch.rand(()) < recipe.flip else ""
    size = recipe.size
    return f"crop={columns}:{rows}:{left}:{top}:exact=1,{flip}scale={size}:{size}:flags=bilinear,format=rgb24"
