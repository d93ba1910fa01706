"""Datasets and loops that the tests on one and on two processes share."""

from contextlib import contextmanager

import numpy as np
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate.state import AcceleratorState, GradientState
from torch.utils.data import Dataset, IterableDataset
from torchvision import transforms as T
from torchvision.transforms import v2

import loaderbench as lb

AUGMENTED = T.Compose([T.RandomCrop(8, padding=2), T.RandomHorizontalFlip(), T.ToTensor()])


def numbered(count, transform=AUGMENTED):
    """Each image's label is its index."""
    images = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), np.uint8)
    return lb.ArrayDataset(images, np.arange(count), transform=transform)


def plain(count):
    return numbered(count, T.ToTensor())


def with_options(count=40, **options):
    mix = v2.MixUp(num_classes=count)
    usual = {"shuffle": True, "dtype": torch.bfloat16, "channels_last": True, "batch_transform": mix, "seed": 0}
    return lb.TensorizedLoader(numbered(count), 4, **usual | options)


class Damaged(Dataset):
    def __init__(self, count, bad):
        self.count = count
        self.bad = bad

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index in self.bad:
            raise OSError(f"{index}.jpg is truncated")
        return torch.zeros(2), index


class Stream(IterableDataset):
    def __iter__(self):
        return ((torch.rand(3, 2, 2, generator=torch.Generator().manual_seed(index)), index) for index in range(22))


def accelerator(steps=1, **configuration):
    return Accelerator(
        cpu=True, gradient_accumulation_steps=steps, dataloader_config=DataLoaderConfiguration(**configuration)
    )


@contextmanager
def fresh_state():
    try:
        yield
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
        GradientState._reset_state()


def synchronised_steps(accelerator, loader):
    steps = []
    for number, _ in enumerate(loader):
        with accelerator.accumulate():
            if accelerator.sync_gradients:
                steps.append(number)
    return steps


def gathered(accelerator, loader):
    return [label for _, labels in loader for label in accelerator.gather_for_metrics(labels).tolist()]


def labels(loader):
    return [batch[1].tolist() for batch in loader]


def assert_equal(batches, expected):
    torch.testing.assert_close(list(batches), list(expected), rtol=0, atol=0)


def check_resuming(folder, make_loader, epoch, step, set_epoch=False, stateful=False, **configuration):
    """Accelerate's own recipe: save_state in the loop; then load_state, and skip_first_batches in the first epoch."""

    def train(resumes):
        run = accelerator(use_stateful_dataloader=stateful, **configuration)
        loader = run.prepare(make_loader())
        if resumes:
            run.load_state(folder)
        batches = []
        for number in range(epoch if resumes else 0, 3):
            skips = resumes and number == epoch
            if skips and stateful and step == len(loader) and not set_epoch:
                continue  # the state goes on to the next epoch by itself
            active = run.skip_first_batches(loader, step) if skips and not stateful else loader
            if set_epoch:
                active.set_epoch(number)
            for taken, batch in enumerate(active, 1):
                batches.append(batch)
                if not resumes and (number, taken) == (epoch, step):
                    run.save_state(folder)
                    run.wait_for_everyone()
        return batches, len(loader)

    whole, length = train(resumes=False)
    assert_equal(train(resumes=True)[0], whole[epoch * length + step :])
    assert not torch.equal(whole[0][0], whole[length][0])
