"""NVIDIA DALI with its CPU operators, which decode only the crop."""

from collections.abc import Iterator
from typing import Any

import torch

from loaderbench.contenders.contender import Batches, EpochLoader, Job, require
from loaderbench.contenders.photo_peer import PhotoPeer
from loaderbench.contenders.steps import PhotoRecipe, photo_recipe

_FIX = "On Linux, run `pip install nvidia-dali-cuda130`. Its CPU operators need no GPU."
PREFETCH = 2  # its default


class Dali(PhotoPeer):
    libraries = ("nvidia.dali",)

    def __init__(self, job: Job) -> None:
        self._peer = require("nvidia.dali", _FIX)
        super().__init__(job)
        self.notes.append("Reads JPEG files, with CPU operators only.")

    def warm_up(self, workers: int) -> int:
        return PREFETCH + 2

    def loader(self, workers: int) -> Batches:
        job, recipe = self.job, photo_recipe(self.job.dataset.transform)
        idle = [self._pipeline(recipe, workers, job.seed)]

        def epoch(number: int) -> Iterator[Any]:
            # A pipeline runs on from one epoch into the next, so one that is left in mid-epoch is not used again.
            pipeline = idle.pop() if idle else self._pipeline(recipe, workers, job.seed + (number << 20))
            for start in range(0, len(self.labels), job.batch_size):
                images, labels = (torch.from_dlpack(output.as_tensor()) for output in pipeline.run())
                size = min(job.batch_size, len(self.labels) - start)
                if size == job.batch_size or not job.drop_last:
                    yield images[:size], labels[:size, 0].long()
            idle.append(pipeline)

        return EpochLoader(epoch, job.batches)

    def _pipeline(self, recipe: PhotoRecipe, workers: int, seed: int) -> Any:
        dali, fn, job = self._peer, self._peer.fn, self.job
        pipeline = dali.Pipeline(
            job.batch_size, max(workers, 1), None, seed, prefetch_queue_depth=PREFETCH, exec_dynamic=True
        )
        with pipeline:
            jpegs, labels = fn.readers.file(
                files=self.paths, labels=self.labels.tolist(), shuffle_after_epoch=job.shuffle, pad_last_batch=True
            )
            if recipe.resize is None:
                images = fn.decoders.image_random_crop(
                    jpegs, random_area=recipe.scale, random_aspect_ratio=recipe.ratio, num_attempts=10
                )
                images = fn.resize(images, size=[recipe.size, recipe.size])
            else:
                images = fn.resize(fn.decoders.image(jpegs), resize_shorter=recipe.resize)
            images = fn.crop_mirror_normalize(
                images,
                crop=[recipe.size, recipe.size],
                mean=recipe.mean,
                std=recipe.std,
                mirror=fn.random.coin_flip(probability=recipe.flip),
                dtype=dali.types.FLOAT,
                output_layout="CHW",
            )
            pipeline.set_outputs(images, labels)
        pipeline.build()
        return pipeline
