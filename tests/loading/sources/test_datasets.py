"""Each kind of dataset gives DataLoader's batches."""

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset, TensorDataset, random_split
from torchvision import datasets
from torchvision import transforms as T

import loaderbench as lb
from tests.loading.replay import photo_like
from tests.loading.sets import PLAIN, assert_same, pictures

RGB, LABELS = photo_like(0, 23, 37, 21, 3), np.arange(23) % 10


def like(kind, **attributes):
    """One of torchvision's datasets, holding what its constructor would have read, in the same memory order."""
    dataset = kind.__new__(kind)
    vars(dataset).update({"transform": PLAIN, "target_transform": None, **attributes})
    return dataset


def planes():
    return np.ascontiguousarray(RGB.transpose(0, 3, 1, 2))


def columns():
    return np.ascontiguousarray(RGB.transpose(0, 3, 2, 1)).transpose(0, 1, 3, 2)


def gray():
    return torch.from_numpy(RGB[..., 0].copy())


def arrays(images=RGB, labels=LABELS, *extras, **options):
    return lb.ArrayDataset(images, labels, *extras, **{"transform": PLAIN, **options})


FAST = {
    "cifar10": lambda: like(datasets.CIFAR10, data=planes().transpose(0, 2, 3, 1), targets=LABELS.tolist()),
    "cifar100, relabelled": lambda: like(datasets.CIFAR100, data=RGB, targets=LABELS.astype(np.int32)),
    "cifar10, soft labels": lambda: like(datasets.CIFAR10, data=RGB, targets=list(torch.eye(10)[LABELS])),
    "mnist": lambda: like(datasets.MNIST, data=gray(), targets=torch.from_numpy(LABELS)),
    "fashion": lambda: like(datasets.FashionMNIST, data=gray(), targets=torch.from_numpy(LABELS).byte()),
    "emnist": lambda: like(datasets.EMNIST, data=gray().transpose(1, 2), targets=torch.from_numpy(LABELS)),
    "qmnist": lambda: like(datasets.QMNIST, data=gray(), targets=torch.arange(23 * 8).view(23, 8), compat=True),
    "qmnist, full": lambda: like(datasets.QMNIST, data=gray(), targets=torch.arange(23 * 8).view(23, 8), compat=False),
    "svhn": lambda: like(datasets.SVHN, data=columns(), labels=LABELS),
    "stl10": lambda: like(datasets.STL10, data=columns(), labels=LABELS.astype(np.uint8)),
    "gray": lambda: arrays(RGB[..., 0]),
    "gray with an axis": lambda: arrays(RGB[..., :1].copy()),
    "rgba": lambda: arrays(photo_like(0, 23, 20, 20, 4)),
    "reversed channels": lambda: arrays(RGB[..., ::-1]),
    "strided": lambda: arrays(RGB[::-1, ::2, 1:]),
    "fortran": lambda: arrays(np.asfortranarray(RGB)),
    "one pixel wide": lambda: arrays(RGB[:, :, :1].copy()),
    "narrow labels": lambda: arrays(labels=LABELS.astype(np.uint8)),
    "regression": lambda: arrays(labels=np.linspace(0, 1, 23, dtype=np.float32)),
    "extras": lambda: arrays(RGB, LABELS, np.ones((23, 2, 3)), LABELS > 4, [f"{n}.png" for n in range(23)]),
    "target_transform": lambda: arrays(target_transform=lambda label: {"class": label + 1, "name": str(label)}),
    "tensors": lambda: TensorDataset(torch.randn(23, 20), torch.arange(23), torch.rand(2, 23).bfloat16().T),
    "subset": lambda: Subset(Subset(arrays(), [5, -1, 7, 7, 0]), torch.tensor([4, 1, 2])),
    "random_split": lambda: random_split(arrays(), [0.7, 0.3])[0],
    "concat": lambda: ConcatDataset(
        [arrays(), Subset(FAST["svhn"](), range(3, 9)), pictures(5, T.Compose([T.Resize(16), T.ToTensor()]))]
    ),
    "empty": lambda: arrays(RGB[:0], LABELS[:0]),
}


def agree(dataset, **options):
    order = np.random.default_rng(0).permutation(len(dataset)).tolist()
    loader = lb.TensorizedLoader(dataset, 6, sampler=order, **options)
    assert_same(loader, DataLoader(dataset, 6, sampler=order, **options), 1e-6)
    return loader.explain()


@pytest.mark.parametrize("collate_fn", [None, list])
@pytest.mark.parametrize("name", FAST)
def test_known_data_sets_are_read_directly(name, collate_fn):
    assert agree(FAST[name](), collate_fn=collate_fn).reason is None


def test_a_memory_mapped_array_is_read_in_place(tmp_path):
    np.save(tmp_path / "images.npy", RGB)
    mapped = np.load(tmp_path / "images.npy", mmap_mode="r")
    dataset = arrays(mapped)
    assert np.shares_memory(dataset.data, mapped)
    assert agree(dataset).fused


class WithIndex(lb.ArrayDataset):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


class Doubled(Subset):
    def __getitems__(self, indices):
        return [(2 * image, label) for image, label in super().__getitems__(indices)]


class Records(Dataset):
    def __len__(self):
        return 11

    def __getitem__(self, index):
        assert type(index) is int
        return {"x": np.full(2, index), "name": str(index), "pair": (index, 0.5)}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        (WithIndex(RGB, LABELS, transform=PLAIN), "WithIndex has its own __getitem__"),
        (Subset(WithIndex(RGB, LABELS, transform=PLAIN), [3, 1]), "WithIndex has its own __getitem__"),
        (Doubled(arrays(), range(9)), "Doubled has its own __getitems__"),
        (Records(), "does not know how Records stores"),
        ([(1, 2.0), (3, 4.0)], "does not know how list stores"),
    ],
)
def test_other_data_sets_are_never_bypassed(dataset, reason, workers):
    assert reason in agree(dataset, num_workers=workers).reason


def test_an_iterable_data_set_goes_to_dataloader():
    class Counting(IterableDataset):
        def __iter__(self):
            return iter(torch.arange(10.0))

    assert_same(lb.TensorizedLoader(Counting(), 4), DataLoader(Counting(), 4))
    assert next(iter(lb.TensorizedLoader(Counting(), 4, dtype=torch.float16))).dtype == torch.float16
    assert "IterableDataset" in lb.TensorizedLoader(Counting(), 4).explain().reason


def half(image):
    return image / 2


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
@pytest.mark.parametrize("kind", [lb.ArrayDataset, WithIndex])
@pytest.mark.parametrize("last", [[], [half]])
def test_a_changed_data_set_is_never_stale(kind, last, options):
    dataset = kind(RGB.copy(), LABELS.copy(), transform=T.Compose([T.CenterCrop(8), T.ToTensor(), *last]))
    loader = lb.TensorizedLoader(dataset, 6, **options)
    changes = [
        lambda: None,
        lambda: dataset.data[7, 15:20].fill(3),
        lambda: dataset.targets.fill(1),
        lambda: setattr(dataset.transform.transforms[0], "size", (5, 5)),
        lambda: vars(dataset).update(data=RGB[:9], targets=LABELS[:9]),
    ]
    for change in changes:
        change()
        assert_same(loader, DataLoader(dataset, 6), 1e-6)


@pytest.mark.parametrize("index", [23, -24])
def test_an_index_out_of_range_is_an_error(index):
    with pytest.raises(IndexError, match=f"Index {index} is out of range"):
        list(lb.TensorizedLoader(arrays(), 2, sampler=[0, index]))


def test_gradients_flow_to_a_tensor_data_set():
    weights = torch.ones(6, 2, requires_grad=True)
    for (batch,) in lb.TensorizedLoader(TensorDataset(weights), 4, shuffle=True):
        batch.sum().backward()
    assert torch.equal(weights.grad, torch.ones(6, 2))


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (RGB / 255, LABELS, "not uint8"),
        (planes(), LABELS, "If channels come first"),
        (RGB, LABELS[:5], "23 images, but labels"),
    ],
)
def test_array_dataset_explains_bad_input(images, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lb.ArrayDataset(images, labels)
