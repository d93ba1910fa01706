import numpy as np
import pytest
import torch
from torchvision import transforms

import loaderbench as lb
from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Job
from loaderbench.contenders.locking import replaying_loader
from loaderbench.measuring.locking import measure_locking


class Simulated:
    """Four batches of a second each. Starting a replay takes one more."""

    now = 0.0

    def __len__(self):
        return 4

    def __iter__(self):
        for _ in range(4):
            self.now += 1
            yield [[0]]

    def replay(self, epoch):
        self.now += 1
        return self


def test_a_replay_is_timed_from_its_start_against_an_ordinary_pass():
    loader = Simulated()
    cost = measure_locking(loader, loader, 40, lambda: loader.now)
    assert (cost.unlocked, cost.locked, cost.time_ratio) == ((4, 4, 4), (5, 5, 5), 1.25)


@pytest.mark.parametrize("name", ["stock", "tensorized"])
def test_only_the_cache_holds_an_epoch_of_floats(name):
    pixels = np.random.default_rng(0).integers(0, 256, (400, 128, 128, 3), dtype=np.uint8)
    transform = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.ToTensor()])
    contender = make_contender(
        name, Job(lb.ArrayDataset(pixels, np.arange(400) % 2, transform=transform), 4, shuffle=True)
    )
    extra = measure_locking(contender.loader(0), replaying_loader(contender, 0, locking=True), 0).extra_bytes
    assert extra > 0.8 * pixels.size * torch.float32.itemsize if name == "stock" else extra < 10e6
