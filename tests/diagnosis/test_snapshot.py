import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

import loaderbench as lb
from tests.diagnosis.trials.scenes import SIDE, augmented, shuffled, train_set

STEPS = 0


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.BatchNorm2d(3), nn.Flatten(), nn.Dropout(), nn.Linear(3 * SIDE**2, 4))
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)
        self.noise, self.losses = np.random.default_rng(0), []

    def step(self, batch):
        global STEPS
        STEPS += 1
        noise = self.noise.random() + np.random.normal() + random.random()
        loss = nn.functional.cross_entropy(self.model.train()(batch[0] * noise), batch[1])
        loss.backward()
        if STEPS % 2 == 0:  # gradients accumulate
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.schedule.step()
        self.losses.append(loss.item())


LOADERS = {
    "stock": lambda: shuffled(train_set(augmented(), 48), generator=torch.Generator().manual_seed(1)),
    "persistent": lambda: shuffled(train_set(augmented(), 48), num_workers=1, persistent_workers=True),
    "distributed": lambda: DataLoader(train_set(count=96), 16, sampler=DistributedSampler(range(96), 2, 0)),
    "tensorized": lambda: lb.TensorizedLoader(train_set(augmented(), 48), 16, shuffle=True),
}


@pytest.mark.parametrize(("kind", "when"), [("stock", 0), ("tensorized", 0), *((kind, 5) for kind in LOADERS)])
def test_training_goes_on_exactly_as_without_a_diagnosis(kind, when):
    def losses(interrupted):
        global STEPS
        STEPS = 0
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(0)
        trainer, loader = Trainer(), LOADERS[kind]()
        for _ in range(3):
            for batch in loader:
                if interrupted and len(trainer.losses) == when:
                    notes = lb.diagnose(loader, trainer.step, seconds=0.05).notes
                    assert any("Sequential" in note and "Adam" in note for note in notes)
                    assert not any(note.startswith("Could not") for note in notes)
                    lb.compare(loader, loader, seconds=0.05)
                trainer.step(batch)
        return trainer.losses, trainer.model[0].running_mean.tolist()

    assert losses(True) == losses(False)


def test_a_step_that_fails_leaves_the_model_as_it_was():
    model = nn.Linear(2, 2).eval()
    before = model.weight.clone()

    def step(batch):
        model.train().weight.data = model.weight.data + 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lb.diagnose([torch.zeros(2)], step, correctness=False)
    assert torch.equal(model.weight, before) and not model.training


def test_what_cannot_be_put_back_is_named():
    model, counter = nn.LazyLinear(2), iter(range(9))
    notes = lb.diagnose([torch.zeros(2)], lambda _: next(counter, None), seconds=0.01).notes
    assert "Could not put back the position of an iterator (range_iterator)." in notes
    with pytest.raises(ValueError, match="Run one batch through it first"):
        lb.diagnose([torch.zeros(1, 3)], model)
