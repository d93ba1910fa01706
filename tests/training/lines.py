"""The smallest task that a trainer takes: points on either side of a line."""

import torch
from ignite.metrics import Metric
from torch import nn

from loaderbench.training.trainer import Trainer

X = torch.tensor([[1.0, 2], [2, -1], [-1, 1], [-2, -2], [3, 1], [-3, 0.5]])
Y = (X[:, 0] > 0).long()


class Lines:
    def __init__(self):
        self.sizes = [4, 2]

    def training_batches(self, model, epoch, seed):
        return list(zip(X.split(self.sizes), Y.split(self.sizes), strict=True))

    def validation_batches(self):
        return [(X, Y)]

    def predict(self, model, batch):
        return model(batch[0]), batch[1]

    def identity(self):
        return "lines"

    def state_dict(self):
        return {"sizes": self.sizes}

    def load_state_dict(self, state):
        self.sizes = state["sizes"]


class Scripted(Metric):
    """Gives the scores that a test has written down."""

    def __init__(self, scores):
        self.scores = iter(scores)
        super().__init__()

    def reset(self):
        pass

    def update(self, output):
        pass

    def compute(self):
        return float(next(self.scores))


def new_model():
    model = nn.Linear(2, 2)
    model.load_state_dict({"weight": torch.tensor([[0.1, -0.2], [0.3, 0.4]]), "bias": torch.zeros(2)})
    return model


def new_trainer(**options):
    model = new_model()
    return Trainer(
        model, Lines(), torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), **{"progress": None} | options
    )
