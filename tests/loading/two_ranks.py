"""Run under torchrun: what each rank gets when Lightning is handed a TensorizedLoader."""

import json
import os
import sys
from pathlib import Path

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, Subset, WeightedRandomSampler
from torchvision import transforms as T

import loaderbench as lb

DATASET = lb.ArrayDataset(np.zeros((24, 8, 8), np.uint8), np.arange(24), transform=T.ToTensor())
CROP = T.Compose([T.RandomCrop(4), T.ToTensor()])


class Recorder(lightning.LightningModule):
    """Notes what it is fed."""

    def __init__(self, make_loader=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.make_loader, self.batches = make_loader, []

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch, number):
        self.batches.append(batch)
        return self.weight * batch[0].sum()

    def validation_step(self, batch, number):
        self.batches.append(batch)

    def predict_step(self, batch, number):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(accelerator="cpu", **quiet, **{"enable_checkpointing": False, **options})


def labels(batches):
    return [batch[1].tolist() for batch in batches]


def distributed_under_lightning(out):
    def shuffled():
        return lb.TensorizedLoader(DATASET, 4, shuffle=True, distributed=True)

    two = {"devices": 2, "strategy": "ddp", "max_epochs": 2}
    whole, checker = Recorder(shuffled), Recorder()
    saver = ModelCheckpoint(out, "{step}", every_n_train_steps=1, save_top_k=-1)
    trainer(**two, callbacks=[saver], enable_checkpointing=True).fit(whole)
    seen = {"distributed": labels(whole.batches)}
    for stop in (2, 3):
        trainer(**two).fit(rest := Recorder(), shuffled(), ckpt_path=out / f"step={stop}.ckpt")
        seen[f"resumed {stop}"] = labels(rest.batches)
    five = lb.TensorizedLoader(Subset(DATASET, range(5)), 2, distributed=True)
    trainer(**two).validate(checker, five, verbose=False)
    return {**seen, "validated": labels(checker.batches), "predicted": labels(trainer(**two).predict(checker, five))}


def sharded_by_lightning(out):
    """Whether each checkpoint goes on alike, augmentations included, when the ranks are seeded differently."""
    noise = lb.ArrayDataset(np.arange(24 * 64, dtype=np.uint8).reshape(24, 8, 8), np.arange(24), transform=CROP)

    def pixels(**options):
        model = Recorder(lambda: lb.TensorizedLoader(noise, 4, shuffle=True))
        trainer(devices=2, strategy="ddp", max_epochs=3, **options.pop("saving", {})).fit(model, **options)
        return [batch[0].tolist() for batch in model.batches]

    savers = [
        ModelCheckpoint(out, "at-{step}", every_n_train_steps=1, save_top_k=-1),
        ModelCheckpoint(out, "after-{epoch}", save_top_k=-1),
    ]
    whole = pixels(saving={"callbacks": savers, "enable_checkpointing": True})
    stops = {"at-step=4": 4, "at-step=6": 6, "after-epoch=0": 3}
    return {name: pixels(ckpt_path=out / f"{name}.ckpt") == whole[stop:] for name, stop in stops.items()}


def main(out):
    seen = {}
    # The first loader is also the first use of the class, inside Lightning's hook, which then has not patched it.
    for name, make in [
        ("ours", lambda: lb.TensorizedLoader(DATASET, 4, shuffle=True, dtype=torch.bfloat16)),
        ("patched", lambda: lb.TensorizedLoader(DATASET, 4, shuffle=True, dtype=torch.bfloat16)),
        ("stock", lambda: DataLoader(DATASET, 4, shuffle=True)),
    ]:
        model = Recorder(make)
        trainer(devices=2, strategy="ddp", max_epochs=2).fit(model)
        seen[f"lightning {name}"], seen[f"dtype {name}"] = labels(model.batches), str(model.batches[0][0].dtype)
    torch.manual_seed(int(os.environ["RANK"]))
    seen["sharded resumes"] = sharded_by_lightning(out)
    seen |= distributed_under_lightning(out)
    weighted = WeightedRandomSampler([0.3 / 20] * 20 + [0.7 / 4] * 4, 5000)
    seen["weighted"] = labels(lb.TensorizedLoader(DATASET, 5000, sampler=weighted))[0]
    (out / f"{os.environ['RANK']}.json").write_text(json.dumps(seen))
    torch.distributed.barrier()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
