"""Decoding on the GPU, with torchvision's nvJPEG. Threads read and decode ahead; torch crops and resizes there."""

import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision import io

from loaderbench.contenders.contender import Batches, EpochLoader, Job, UnavailableError
from loaderbench.contenders.photo_peer import PhotoPeer
from loaderbench.contenders.steps import PhotoRecipe, photo_recipe
from loaderbench.randomness import Draws, derive
from loaderbench.transforms.families.resize import Resize, ResizedCrop
from loaderbench.transforms.families.resize.kernel import BILINEAR, Resizing


class NvJpeg(PhotoPeer):
    def __init__(self, job: Job) -> None:
        if not hasattr(io, "decode_jpeg"):
            raise UnavailableError("This torchvision has no decode_jpeg. Install a release that has, such as 0.29.")
        super().__init__(job)
        decoder = "nvJPEG" if job.device.type == "cuda" else "torchvision's CPU decoder, for want of a GPU"
        self.notes.append(f"Reads JPEG files, and decodes them whole with {decoder}.")
        warnings.filterwarnings("ignore", "The image decoding and encoding capabilities", DeprecationWarning)

    def warm_up(self, workers: int) -> int:
        return max(workers, 1) + 2

    def loader(self, workers: int) -> Batches:
        job, paths, workers = self.job, self.paths, max(workers, 1)
        recipe, labels = photo_recipe(job.dataset.transform), self.labels.to(job.device)
        mean, std = (torch.tensor(values, device=job.device).view(3, 1, 1) for values in (recipe.mean, recipe.std))
        side = torch.cuda.Stream(job.device) if job.device.type == "cuda" else None
        consumer = None if side is None else torch.cuda.current_stream(job.device)

        def decode(rows: np.ndarray) -> Any:
            files = [io.read_file(paths[row]) for row in rows]
            if side is None:
                return io.decode_jpeg(files, io.ImageReadMode.RGB)
            with torch.cuda.stream(side):  # so that it neither waits for the step nor takes memory that the step reads
                photos = io.decode_jpeg(files, io.ImageReadMode.RGB, side.device)
            side.synchronize()
            for photo in photos:
                photo.record_stream(consumer)
            return photos

        def epoch(number: int) -> Iterator[Any]:
            order = self.order(number)
            size = job.batch_size
            targets, starts = labels[torch.from_numpy(order).to(job.device)], range(0, job.batches * size, size)
            flips = np.random.default_rng([job.seed, number, 1]).random(len(order)) < recipe.flip
            flipped = torch.from_numpy(flips).to(job.device).view(-1, 1, 1, 1)
            pool = ThreadPoolExecutor(workers)
            try:
                futures = (pool.submit(decode, order[start : start + size]) for start in starts)
                waiting: deque[Future[Any]] = deque(islice(futures, workers))
                for start in starts:
                    waiting.extend(islice(futures, 1))
                    photos, part = waiting.popleft().result(), slice(start, start + size)
                    draws = Draws(derive(job.seed, number), np.arange(start, start + len(photos)))
                    images = _crops(photos, recipe, draws)
                    images = torch.where(flipped[part], images.flip(3), images) if recipe.flip else images
                    yield images.sub_(mean).div_(std).contiguous(memory_format=job.memory_format), targets[part]
            finally:
                pool.shutdown(cancel_futures=True)

        return EpochLoader(epoch, job.batches)


def _crops(photos: list[Tensor], recipe: PhotoRecipe, draws: Draws) -> Tensor:
    """The boxes are drawn for the whole batch at once: torchvision's own drawing would cost more than the decoding."""
    side, (heights, widths) = recipe.size, np.array([photo.shape[1:] for photo in photos]).T
    if recipe.scale is not None and recipe.ratio is not None:
        stage: Resize = ResizedCrop(False, BILINEAR, (side, side), stream=0, scale=recipe.scale, ratio=recipe.ratio)
    else:
        stage = Resize(False, BILINEAR, (recipe.resize or side,))
    crops = []
    for photo, row in zip(photos, stage.draw(draws, heights, widths)[0].tolist(), strict=True):
        box = Resizing(*row)
        height, width = box.new_height, box.new_width
        part = photo[None, :, box.top : box.top + box.height, box.left : box.left + box.width].float()
        crop = interpolate(part, (height, width), mode="bilinear", antialias=True)
        if (height, width) != (side, side):
            top, left = round((height - side) / 2), round((width - side) / 2)
            crop = crop[..., top : top + side, left : left + side]
        crops.append(crop)
    return torch.cat(crops)
