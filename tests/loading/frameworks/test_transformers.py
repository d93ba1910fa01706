"""Hugging Face's Trainer."""

import inspect

import pytest
import torch
from torchvision.transforms import v2
from transformers import Trainer

import loaderbench as lb
from tests.loading.frameworks.scenes import numbered, plain
from tests.loading.frameworks.trainers import as_dict, make_trainer


@pytest.mark.parametrize("samples", ["arrays", "tuples", "dicts", "collated by the script"])
def test_it_trains_and_evaluates_as_trainer_does(samples, tmp_path):
    dataset = plain(22)
    stock = make_trainer(Trainer, tmp_path, dataset, data_collator=as_dict)
    stock.train()
    if samples == "tuples":
        dataset = [dataset[index] for index in range(22)]
    elif samples == "dicts":
        dataset = [{"pixel_values": dataset[index][0], "label": index, "path": "a.jpg"} for index in range(22)]
    collator = as_dict if samples == "collated by the script" else None
    ours = make_trainer(lb.TensorizedTrainer, tmp_path, dataset, data_collator=collator)
    ours.train()
    torch.testing.assert_close(ours.model.state_dict(), stock.model.state_dict())
    assert ours.evaluate()["eval_loss"] == pytest.approx(stock.evaluate()["eval_loss"], rel=1e-4)
    assert ours.predict(dataset).label_ids.tolist() == list(range(22))
    assert ours.get_train_dataloader().explain().fused == (samples == "arrays")


@pytest.mark.skipif(torch.__version__ < "2.6", reason="Trainer loads no checkpoint on an older torch")
@pytest.mark.parametrize("step", [3, 4])
def test_it_resumes_as_the_unbroken_run(step, tmp_path):
    whole = make_trainer(lb.TensorizedTrainer, tmp_path, numbered(22), save_steps=step)
    whole.train()
    resumed = make_trainer(lb.TensorizedTrainer, tmp_path / "resumed", numbered(22))
    resumed.train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_options_reach_the_loaders_that_they_are_for(tmp_path):
    options = {
        "loader_options": {"dtype": torch.bfloat16},
        "train_loader_options": {"batch_transform": v2.MixUp(num_classes=22)},
    }
    trainer = make_trainer(lb.TensorizedTrainer, tmp_path, numbered(22), **options)
    train, val = (next(iter(loader)) for loader in (trainer.get_train_dataloader(), trainer.get_eval_dataloader()))
    assert train["pixel_values"].dtype == val["pixel_values"].dtype == torch.bfloat16
    assert train["labels"].shape == (4, 22) and val["labels"].shape == (4,)


def test_fields_that_do_not_fit_the_samples_are_refused(tmp_path):
    with pytest.raises(ValueError, match="A sample has 2 fields"):
        make_trainer(lb.TensorizedTrainer, tmp_path, plain(22), fields=["pixel_values"]).evaluate()


def test_trainer_s_private_api_is_as_the_adapter_expects():
    changed = "transformers has changed: update loading/frameworks/transformers.py"
    assert "self.accelerator.prepare(DataLoader(" in inspect.getsource(Trainer._get_dataloader), changed
    assert "is_training=True" in inspect.getsource(Trainer.get_train_dataloader), changed
    for method in (Trainer.get_train_dataloader, Trainer.get_eval_dataloader, Trainer.get_test_dataloader):
        assert "self._get_dataloader(" in inspect.getsource(method), changed
