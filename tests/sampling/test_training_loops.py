"""Under Lightning, every checkpoint goes on as the unbroken run did."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import Callback
from torch.utils.data import DistributedSampler

import loaderbench as lb
from tests.loading.sets import pictures
from tests.loading.two_ranks import trainer
from tests.sampling.test_epochs import Shuffled
from tests.sampling.test_position import GRAPH, IDS, rows

pytestmark = pytest.mark.filterwarnings("ignore")
PICTURES = pictures(24)


def images(size=8, **options):
    return lb.TensorizedLoader(PICTURES, size, **{"shuffle": True, **options})


class Model(lightning.LightningModule):
    def __init__(self, make, validates=False, early=False, peeks=False):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.make, self.validates, self.early, self.peeks = make, validates, early, peeks
        self.seen = []

    def train_dataloader(self):
        self.loader = self.make()
        return self.loader

    def transfer_batch_to_device(self, batch, *_):
        return batch

    def training_step(self, batch, number):
        self.seen.append([rows(one) for one in batch.values()] if isinstance(batch, dict) else rows(batch))
        if self.peeks:
            next(iter(self.loader))
        return self.weight * 1

    def validation_step(self, batch, number):
        pass

    def val_dataloader(self):
        return [[0]] if self.validates else []

    def configure_optimizers(self):
        if self.early:  # as for a one-cycle schedule. It makes Lightning set up the loader before it restores the loop
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0.1)


class Saver(Callback):
    """Saves wherever ModelCheckpoint may, in the second epoch."""

    def __init__(self, folder):
        self.folder = folder
        self.saved = []

    def save(self, trainer, model, name):
        if trainer.current_epoch == 1:
            trainer.save_checkpoint(path := self.folder / f"{name}-{len(model.seen)}.ckpt")
            self.saved.append((path, len(model.seen)))

    def on_train_batch_end(self, trainer, model, *_):
        self.save(trainer, model, "step")

    def on_validation_end(self, trainer, model):
        self.save(trainer, model, "validation")

    def on_train_epoch_end(self, trainer, model):
        self.save(trainer, model, "epoch")


RELOAD = {"reload_dataloaders_every_n_epochs": 1}
RUNS = {
    "seeded": (lambda: images(seed=0), {}, {}),
    "unseeded": (images, {}, {}),
    "generator": (lambda: images(generator=torch.Generator().manual_seed(0)), {}, {}),
    "limited": (lambda: images(4), {"limit_train_batches": 2}, {}),
    "max_steps": (images, {"max_steps": 12, "max_epochs": None}, {}),
    "validated": (images, {}, {"validates": True}),
    "validated, limited": (lambda: images(4), {"limit_train_batches": 2}, {"validates": True}),
    "validated, max_steps": (images, {"max_steps": 12, "max_epochs": None}, {"validates": True}),
    "val_check_interval": (images, {"val_check_interval": 2}, {"validates": True}),
    "reloaded": (images, RELOAD, {}),
    "reloaded, seeded": (lambda: images(seed=0), RELOAD, {"early": True}),
    "touched early": (lambda: images(generator=torch.Generator().manual_seed(0)), {}, {"early": True}),
    "sharding sampler": (
        lambda: images(4, shuffle=None, sampler=DistributedSampler(PICTURES, 2, 0)),
        {},
        {"early": True},
    ),
    "sharding sampler, max_steps": (
        lambda: images(4, shuffle=None, sampler=DistributedSampler(PICTURES, 2, 0)),
        {"max_steps": 12, "max_epochs": None},
        {},
    ),
    "distributed": (lambda: images(distributed=True), {}, {}),
    "distributed, reloaded": (lambda: images(distributed=True), RELOAD, {}),
    "peeks": (images, {}, {"peeks": True}),
    "no length": (lambda: lb.TensorizedLoader(pictures(), batch_sampler=Shuffled()), {}, {}),
    "several": (lambda: {"long": images(5), "short": images(12), "ids": lb.TensorizedIds(IDS, 10, True)}, {}, {}),
    "graph": (lambda: lb.NeighborLoader(GRAPH, [2], IDS, batch_size=16, shuffle=True), RELOAD, {}),
}


@pytest.mark.parametrize("name", RUNS)
def test_every_checkpoint_goes_on_as_the_unbroken_run(name, tmp_path):
    make, options, behaviour = RUNS[name]
    options = {"max_epochs": 4, "num_sanity_val_steps": 0, **options}
    if not behaviour.get("validates"):
        options["limit_val_batches"] = 0
    whole, saver = Model(make, **behaviour), Saver(tmp_path)
    torch.manual_seed(0)
    trainer(**options, callbacks=[saver]).fit(whole)
    assert len(set(map(str, whole.seen))) == len(whole.seen)
    assert len(saver.saved) > 2
    wrong = []
    for path, steps in saver.saved:
        torch.manual_seed(1)
        trainer(**options).fit(rest := Model(make, **behaviour), ckpt_path=path)
        if rest.seen != whole.seen[steps:]:
            wrong.append((path.name, [whole.seen.index(one) if one in whole.seen else None for one in rest.seen]))
    assert not wrong


@pytest.mark.parametrize("steps", [3, 4])
@pytest.mark.parametrize("name", ["generator", "sharding sampler", "distributed", "reloaded", "several", "validated"])
def test_a_run_that_max_steps_ended_may_be_extended(name, steps, tmp_path):
    def fit(steps, seed, **options):
        torch.manual_seed(seed)
        make, settings, behaviour = RUNS[name]
        fitter = trainer(max_steps=steps, limit_val_batches=int("validates" in behaviour), **settings)
        fitter.fit(model := Model(make, **behaviour), **options)
        fitter.save_checkpoint(tmp_path / f"{steps}.ckpt")
        return model.seen

    first = fit(steps, 0)
    second = fit(steps + 3, 1, ckpt_path=tmp_path / f"{steps}.ckpt")
    third = fit(12, 2, ckpt_path=tmp_path / f"{steps + 3}.ckpt")
    assert first + second + third == fit(12, 0)


def epochs(*numbers):
    return [rows(batch) for epoch in numbers for batch in images(seed=0).replay(epoch)]


def test_a_data_module_that_is_reloaded_gets_the_trainers_epochs():
    class Data(lightning.LightningDataModule):
        def train_dataloader(self):
            return images(seed=0)

    trainer(max_epochs=3, limit_val_batches=0, **RELOAD).fit(model := Model(None), datamodule=Data())
    assert model.seen == epochs(0, 1, 2)


def test_a_peek_before_training_is_no_epoch_and_a_second_trainer_goes_on(tmp_path):
    loader = images(seed=0)
    next(iter(loader))
    model, saver = Model(lambda: loader), Saver(tmp_path)
    trainer(max_epochs=1, limit_val_batches=0).fit(model)
    trainer(max_epochs=3, limit_val_batches=0, callbacks=[saver]).fit(model)
    assert model.seen == epochs(0, 1, 2, 3)
    for path, steps in saver.saved:
        trainer(max_epochs=3, limit_val_batches=0).fit(rest := Model(images), ckpt_path=path)
        assert rest.seen == model.seen[steps:]


def test_other_data_may_follow_a_finished_epoch(tmp_path):
    saver = Saver(tmp_path)
    trainer(max_epochs=2, limit_val_batches=0, callbacks=[saver]).fit(Model(images))
    other = lb.TensorizedLoader(pictures(), 8, shuffle=True, seed=1)
    trainer(max_epochs=3, limit_val_batches=0).fit(rest := Model(lambda: other), ckpt_path=saver.saved[-1][0])
    assert rest.seen == [rows(batch) for batch in other.replay(2)]


def test_lightning_has_the_private_names_that_are_used():
    loop = lightning.Trainer(logger=False, enable_checkpointing=False).fit_loop
    assert {"_data_fetcher", "_combined_loader", "_combined_loader_states_to_load"} <= set(vars(loop))
    assert type(loop).__module__ == "lightning.pytorch.loops.fit_loop"
    assert callable(lightning.pytorch.loops.fit_loop._set_sampler_epoch)
    assert {"fetched", "length"} <= set(vars(lightning.pytorch.loops.fetchers._PrefetchDataFetcher()))
