# ruff: noqa: F401, F821
from torchvision.datasets import ImageFolder

next(iter(loader))  # a kernel that is in use before FFCV alters Numba's types, as in a user's notebook
batch_size, mean, std = 4, [0.5] * 3, [0.25] * 3
