"""What a device kernel owes: the CPU kernels' pixels, in every type and layout."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torchvision.transforms import v2

from loaderbench.data.arrays import ArrayDataset
from loaderbench.gpu_check import paths
from loaderbench.gpu_check.checks.check import Check, expect, optional
from loaderbench.gpu_check.record import FIRST_CHECK
from loaderbench.jit.buffers import Buffers
from loaderbench.loading.fetcher import FetchConfig, Fetcher
from loaderbench.loading.gpu import launch
from loaderbench.loading.gpu.kernel_arguments import KernelArguments, mixed, tabulate
from loaderbench.loading.gpu.launch import Kernel, Launcher
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.transforms.output_format import DTYPES, Format

_FORMATS = [Format(*choice) for choice in product(DTYPES.values(), (False, True))]
SEEDS = range(96)
REHEARSED = 32  # the first of them, which have each format with each border. The interpreter is slow
_MODES = ("constant", "edge", "reflect", "symmetric")
_CLASSES = 5


def random_case(seed: int, dtype: str | None) -> tuple[ArrayDataset, Any]:
    """A dataset and a batch transform. The kinds of step go round, and the numbers are random."""
    chance = np.random.default_rng(seed)
    channels = (3, 1, 3, 4, 3)[seed % 5]
    height, width = chance.integers((1, 1) if seed % 7 else (35, 14), (16, 16) if seed % 7 else (50, 16)).tolist()
    padding = chance.integers(0, 20 if seed % 3 else 3, 4).tolist()
    sides = (height + padding[1], min(width + padding[0], 15))
    size = [int(chance.integers(-(-side // 2), side + 1)) for side in sides]

    def colour(low: float, high: float) -> list[float]:
        return chance.uniform(low, high, channels).tolist()

    moves = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]
    crop = v2.RandomCrop(size, padding, fill=list(map(int, colour(0, 255))), padding_mode=_MODES[seed % 4])
    moves.insert(chance.integers(3), crop)
    scalings = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(colour(0, 1), colour(0.1, 1))]
    steps = [] if dtype == "uint8" else scalings
    if chance.random() < 0.7:
        at = chance.integers(len(steps) + 1)
        value = list(map(int, colour(0, 255))) if at == 0 else "random" if chance.random() < 0.6 else colour(-2, 2)
        steps.insert(at, v2.RandomErasing(0.8, (0.05, 0.6), value=value))
    mix = [None, v2.MixUp(num_classes=_CLASSES), v2.CutMix(num_classes=_CLASSES)][0 if dtype == "uint8" else seed % 3]
    images = chance.integers(0, 256, (6, height, width, channels), np.uint8)
    return ArrayDataset(images, np.arange(6) % _CLASSES, transform=v2.Compose([v2.ToImage(), *moves, *steps])), mix


def _format_of(seed: int) -> Format:
    return _FORMATS[seed // len(_MODES) % len(_FORMATS)]


def check_case(seed: int, device: torch.device, kernel: Kernel) -> None:
    output = _format_of(seed)
    dataset, mix = random_case(seed, output.dtype)
    fetcher = Fetcher(FetchConfig(dataset, True, default_collate, mix, Format(), False), Buffers())
    job = BatchIndices(seed, range(40, 44), np.random.default_rng(seed).integers(0, 6, 4))
    expected = output.convert(fetcher.finish(fetcher.prepare(job)).work)

    plan = fetcher.pipelines[0].first.plan
    images = torch.from_numpy(dataset.data).to(device).permute(0, 3, 1, 2)
    images = images.contiguous() if seed % 2 else images
    table, size = tabulate(plan, job.draws(), job.indices, images.shape[2:])
    (labels,), blend = mixed(fetcher.mix, [torch.from_numpy(dataset.targets[job.indices])], job, size)
    among_others = torch.cat([table[:3].flip(0), table, table[:1]]).to(device)

    def make(output: Format) -> torch.Tensor:
        return Launcher(KernelArguments.of(plan, output), size, device, kernel).make(images, among_others, 3, 4, blend)

    made = make(output)
    torch.testing.assert_close([made.cpu(), labels], expected, msg=lambda text: f"Case {seed}: {text}")
    if made.itemsize == 2:  # a wrong way of rounding would pass the tolerance, and change every other value
        differing = made != make(replace(output, dtype="float32")).to(made.dtype)
        expect(differing.float().mean() < 0.02, f"Case {seed}: it rounds otherwise than torch")
    layout = torch.channels_last if output.channels_last else torch.contiguous_format
    expect(made.is_contiguous(memory_format=layout), f"Case {seed}: the layout is not {layout}")


def check_far_rows(device: torch.device, kernel: Kernel) -> None:
    """Rows past 2 and, if there is room, 4 GiB. On the CPU, the pages between them are never touched."""
    small = device.type == "cuda" and torch.cuda.mem_get_info(device)[0] < 8 * 2**30
    rows = [2**21 + 1, 0] if small else [2**22 + 1, 2**21 + 1, 0]
    images = torch.empty((rows[0] + 1, 1, 32, 32), dtype=torch.uint8, device=device)
    for at, row in enumerate(rows):
        images[row] = at + 1
    recipe = KernelArguments(((0,), (1,), (0,), (0,), (1,), (0,)), 0, 0, "uint8", False)
    table = torch.tensor([[row, 30, 30, 0, 0] for row in rows], device=device)
    made = Launcher(recipe, (2, 2), device, kernel).make(images, table, 0, len(rows), None).flatten(1).tolist()
    expect(made == [[at + 1] * 4 for at in range(len(rows))], f"rows {rows} gave {made}")


def _triton() -> Kernel:
    """Without the loader's fallback, so that a failure has its traceback."""
    optional("triton")
    return launch.load_triton()


def _check_format(output: Format, kernel: Kernel, device: torch.device) -> None:
    for seed in SEEDS if device.type == "cuda" else SEEDS[:REHEARSED]:
        if _format_of(seed) == output:
            check_case(seed, device, kernel)


def _in_triton(output: Format, device: torch.device) -> None:
    _check_format(output, _triton(), device)


def _in_torch(device: torch.device) -> None:
    for output in _FORMATS:
        _check_format(output, launch.TORCH, device)


def _chosen(device: torch.device) -> None:
    _triton()
    kernel = launch.choose_kernel(device)
    expect(kernel.description == launch.TRITON, f"the loader uses {kernel.description}")


def _far_rows(device: torch.device) -> None:
    try:
        check_far_rows(device, launch.TORCH)
        check_far_rows(device, _triton())
    finally:
        torch.cuda.empty_cache()  # other checks share the GPU


def _name(output: Format) -> str:
    return f"kernel, Triton, {output.dtype}{', channels-last' * output.channels_last}"


CHECKS = {
    FIRST_CHECK: Check(_chosen, (paths.TRITON,)),
    "kernel, torch operations": Check(_in_torch, (paths.TORCH, paths.MIXING)),
    **{_name(output): Check(partial(_in_triton, output), (paths.TRITON,)) for output in _FORMATS},
    "kernel, rows past 2 GiB": Check(_far_rows, (paths.TRITON, paths.TORCH)),
}
