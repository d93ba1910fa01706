# ruff: noqa: F821
from ignite.engine import create_supervised_evaluator

stock_loader = DataLoader(val, 64)
fast_loader = lb.TensorizedLoader(val, 64)
evaluator = create_supervised_evaluator(model)
