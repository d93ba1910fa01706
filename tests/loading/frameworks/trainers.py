"""A small Hugging Face Trainer, for the tests on one and on two processes."""

import torch
from torch.utils.data import default_collate
from transformers import ResNetConfig, ResNetForImageClassification, TrainingArguments


def make_trainer(kind, folder, dataset, save_steps=100, **options):
    torch.manual_seed(0)
    model = ResNetForImageClassification(ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=22))
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=3,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        gradient_accumulation_steps=2,
        optim="sgd",
        learning_rate=0.05,
        save_steps=save_steps,
        eval_strategy="epoch",
        disable_tqdm=True,
        report_to="none",
    )
    return kind(model, arguments, train_dataset=dataset, eval_dataset=dataset, **options)


def as_dict(samples):
    return dict(zip(("pixel_values", "labels"), default_collate(samples), strict=True))
