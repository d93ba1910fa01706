"""SVRG, SCSG and SGD as ignite training steps, and the variance of their directions."""

from loaderbench.training.variance_reduction.steps import SCSG, SGD, SVRG

METHODS: dict[str, type[SGD]] = {"sgd": SGD, "svrg": SVRG, "scsg": SCSG}

__all__ = ["METHODS", "SCSG", "SGD", "SVRG"]
