"""Hugging Face's Trainer, which builds its own loaders. All that is used of its private API is here."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

from torch.utils.data import DataLoader, IterableDataset, default_collate
from transformers import DataCollatorWithPadding, Trainer, default_data_collator

from loaderbench.loading.frameworks.wrappers import MappedLoader
from loaderbench.loading.loader import TensorizedLoader

_KEPT = ("pin_memory", "persistent_workers", "prefetch_factor", "multiprocessing_context")


class TensorizedTrainer(Trainer):
    """A `transformers.Trainer` that reads its datasets through `TensorizedLoader`.

    Args:
        *args: Trainer's arguments.
        fields: the model's arguments that a sample's fields go to, where samples are tuples.
        loader_options: further arguments of every loader, such as `channels_last`.
        train_loader_options: those of the training loader alone, such as `batch_transform`.
        **kwargs: Trainer's arguments.

    Example:
        ```python
        from transformers import ResNetConfig, ResNetForImageClassification, TrainingArguments

        resnet = ResNetForImageClassification(ResNetConfig(hidden_sizes=[16], depths=[1], num_labels=10))
        arguments = TrainingArguments("output", max_steps=2, report_to="none")
        lb.TensorizedTrainer(resnet, arguments, train_dataset=train, eval_dataset=val).train()
        ```
    """

    def __init__(
        self,
        *args: Any,
        fields: Sequence[str] = ("pixel_values", "labels"),
        loader_options: Mapping[str, Any] | None = None,
        train_loader_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.fields = tuple(fields)
        self.loader_options = dict(loader_options or {})
        self.train_loader_options = dict(train_loader_options or {})

    def _get_dataloader(self, *args: Any, **kwargs: Any) -> Any:
        prepare = partial(self._prepare_tensorized, self.accelerator.prepare, kwargs.get("is_training", False))
        with patch.object(self.accelerator, "prepare", prepare):
            return super()._get_dataloader(*args, **kwargs)

    def _prepare_tensorized(self, prepare: Callable[[Any], Any], is_training: bool, stock: DataLoader[Any]) -> Any:
        options = {name: getattr(stock, name) for name in _KEPT}
        options["num_workers"] = stock.num_workers or None
        if stock.batch_size is None:
            options["batch_sampler"] = stock.batch_sampler
        else:
            options |= {"batch_size": stock.batch_size, "drop_last": stock.drop_last}
            options["sampler"] = None if isinstance(stock.dataset, IterableDataset) else stock.sampler
        if self.data_collator is not default_data_collator and type(self.data_collator) is not DataCollatorWithPadding:
            options["collate_fn"] = stock.collate_fn
        elif TensorizedLoader(stock.dataset).explain().reason is not None:  # the samples may be dicts
            options["collate_fn"] = partial(_collate, stock.collate_fn)
        options |= self.loader_options
        if is_training:
            options |= self.train_loader_options
        return MappedLoader(prepare(TensorizedLoader(stock.dataset, **options)), partial(_named, self.fields))


def _collate(collator: Callable[[Any], Any], samples: list[Any]) -> Any:
    """Trainer's default collators take only dicts."""
    return default_collate(samples) if isinstance(samples[0], tuple | list) else collator(samples)


def _named(fields: tuple[str, ...], batch: Any) -> Any:
    if not isinstance(batch, list | tuple):
        return batch
    if len(batch) != len(fields):
        raise ValueError(
            f"A sample has {len(batch)} fields, and fields is {fields}. Name the model's argument for each."
        )
    return dict(zip(fields, batch, strict=True))
