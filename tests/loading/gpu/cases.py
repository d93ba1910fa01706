"""What a device kernel owes: the CPU kernels' pixels. Run as a module, it checks Triton's on the CPU."""

from dataclasses import replace

import numpy as np
import torch
from torchvision.transforms import v2

import loaderbench as lb
from loaderbench.jit.buffers import Buffers
from loaderbench.loading.fetcher import FetchConfig, Fetcher
from loaderbench.loading.gpu.kernel_arguments import KernelArguments, mixed, tabulate
from loaderbench.loading.gpu.launch import Launcher, kernel_for
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.transforms.output_format import Format

CASES = 72
MODES = ("constant", "edge", "reflect", "symmetric")
CLASSES = 5


def random_case(seed):
    """A dataset, a batch transform and a format. The kinds of step go round, and the numbers are random."""
    chance = np.random.default_rng(seed)
    channels = (3, 1, 3, 4, 3)[seed % 5]
    height, width = chance.integers((1, 1) if seed % 7 else (35, 14), (16, 16) if seed % 7 else (50, 16)).tolist()
    padding = chance.integers(0, 20 if seed % 3 else 3, 4).tolist()
    size = [
        int(chance.integers(-(-side // 2), side + 1)) for side in (height + padding[1], min(width + padding[0], 15))
    ]

    def colour(low, high):
        return chance.uniform(low, high, channels).tolist()

    moves = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]
    crop = v2.RandomCrop(size, padding, fill=list(map(int, colour(0, 255))), padding_mode=MODES[seed % 4])
    moves.insert(chance.integers(3), crop)
    scalings = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(colour(0, 1), colour(0.1, 1))]
    dtype = ("float32", "float16", "bfloat16", "float32", "uint8", "float32")[seed // 4 % 6]
    steps = [] if dtype == "uint8" else scalings
    if chance.random() < 0.7:
        at = chance.integers(len(steps) + 1)
        value = list(map(int, colour(0, 255))) if at == 0 else "random" if chance.random() < 0.6 else colour(-2, 2)
        steps.insert(at, v2.RandomErasing(0.8, (0.05, 0.6), value=value))
    mix = [None, v2.MixUp(num_classes=CLASSES), v2.CutMix(num_classes=CLASSES)][0 if dtype == "uint8" else seed % 3]
    images = chance.integers(0, 256, (6, height, width, channels), np.uint8)
    dataset = lb.ArrayDataset(images, np.arange(6) % CLASSES, transform=v2.Compose([v2.ToImage(), *moves, *steps]))
    return dataset, mix, Format(dtype, bool(chance.integers(2)))


def check_case(seed, device, kernel):
    dataset, mix, output = random_case(seed)
    fetcher = Fetcher(FetchConfig(dataset, True, torch.utils.data.default_collate, mix, Format(), False), Buffers())
    job = BatchIndices(seed, range(40, 44), np.random.default_rng(seed).integers(0, 6, 4))
    expected = output.convert(fetcher.finish(fetcher.prepare(job)).work)

    plan, images = fetcher.pipelines[0].first.plan, torch.from_numpy(dataset.data).to(device).permute(0, 3, 1, 2)
    images = images.contiguous() if seed % 2 else images
    table, size = tabulate(plan, job.draws(), job.indices, images.shape[2:])
    (labels,), blend = mixed(fetcher.mix, [torch.from_numpy(dataset.targets[job.indices])], job, size)
    among_others = torch.cat([table[:3].flip(0), table, table[:1]]).to(device)

    def make(output):
        return Launcher(KernelArguments.of(plan, output), size, device, kernel).make(images, among_others, 3, 4, blend)

    made = make(output)
    torch.testing.assert_close([made.cpu(), labels], expected, msg=lambda text: f"Case {seed}: {text}")
    if made.itemsize == 2:  # a wrong way of rounding would pass the tolerance, and change every other value
        assert (made != make(replace(output, dtype="float32")).to(made.dtype)).float().mean() < 0.02
    assert made.is_contiguous(memory_format=torch.channels_last if output.channels_last else torch.contiguous_format)


def check_far_rows(device, kernel):
    """Rows past 2 and 4 GiB. On the CPU, the pages between them are never touched."""
    if device.type == "cuda" and torch.cuda.mem_get_info(device)[0] < 5 * 2**30:
        rows = [2**21 + 1, 0]
    else:
        rows = [2**22 + 1, 2**21 + 1, 0]
    images = torch.empty((rows[0] + 1, 1, 32, 32), dtype=torch.uint8, device=device)
    for at, row in enumerate(rows):
        images[row] = at + 1
    recipe = KernelArguments(((0,), (1,), (0,), (0,), (1,), (0,)), 0, 0, "uint8", False)
    table = torch.tensor([[row, 30, 30, 0, 0] for row in rows], device=device)
    made = Launcher(recipe, (2, 2), device, kernel).make(images, table, 0, len(rows), None)
    assert made.flatten(1).tolist() == [[at + 1] * 4 for at in range(len(rows))]


if __name__ == "__main__":
    cpu = torch.device("cpu")
    assert kernel_for(cpu).description == "one Triton kernel", kernel_for(cpu).description
    for number in range(CASES):
        check_case(number, cpu, kernel_for(cpu))
    check_far_rows(cpu, kernel_for(cpu))
    print(f"{CASES} cases agree")
