# ruff: noqa: F401, F821
from ignite.engine import create_supervised_evaluator, create_supervised_trainer

evaluator, loss = create_supervised_evaluator(model), loss_fn


def prepare_batch(batch, device, non_blocking):
    return batch
