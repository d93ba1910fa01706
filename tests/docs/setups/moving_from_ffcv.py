# ruff: noqa: F401
from torchvision.datasets import ImageFolder

batch_size, mean, std = 4, [0.5] * 3, [0.25] * 3
