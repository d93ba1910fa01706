"""Photos whose kept pixels stay on the GPU, against the host's batches without a cache."""

import pytest
from torch.utils.data import ConcatDataset, Subset
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

import loaderbench as lb
from loaderbench.gpu_check.checks.check import assert_alike
from loaderbench.loading.gpu import device_cache
from loaderbench.loading.sources.photos import PhotoSource
from loaderbench.system import file_stamps
from tests.data.pictures import encoded, picture
from tests.loading.cache.photos import SETTLED_SECONDS, folder_of, needs_cache, settle
from tests.loading.gpu.test_dispatch import AS_UINT8, STAYS

pytestmark = needs_cache
REST = [T.RandomCrop(20, padding=2), T.RandomHorizontalFlip(), T.ToTensor(), T.RandomErasing()]
RESIZED = T.Compose([T.Resize(24), T.CenterCrop(22), *REST])


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(file_stamps, "SETTLED_NANOSECONDS", SETTLED_SECONDS * 1e9)
    folder_of(tmp_path / "alike", [encoded(picture(24, 24, seed), "PNG") for seed in range(12)])
    folder_of(tmp_path / "mixed", [encoded(picture(40 + 3 * seed, 60, seed)) for seed in range(12)])
    return tmp_path


def pair(dataset):
    return [
        lb.TensorizedLoader(dataset, 4, shuffle=True, seed=0, **one) for one in ({"device": "cuda"}, {"cache": False})
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda root: ImageFolder(root / "mixed", RESIZED),
        lambda root: ImageFolder(root / "alike", T.Compose(REST)),
        lambda root: ConcatDataset(
            [Subset(ImageFolder(root / "mixed", RESIZED), [7, 2]), ImageFolder(root / "alike", RESIZED)]
        ),
    ],
)
def test_from_the_second_epoch_the_host_makes_no_batch(gpu, root, make, monkeypatch):
    loader, host = pair(make(root))
    assert "not kept yet" in str(loader.explain()) and AS_UINT8 in str(loader.explain())
    assert_alike(loader, host)
    assert STAYS in str(loader.explain())
    expected = [*host, *host]
    monkeypatch.setattr(PhotoSource, "prepare", None)
    monkeypatch.setattr(device_cache, "_digest", None)
    assert_alike([*loader, *loader], expected)
    assert len(device_cache._copies) == 1


def test_changes_show(gpu, root):
    dataset = ImageFolder(root / "mixed", RESIZED)
    loader, host = pair(dataset)
    for epoch in range(5):
        if epoch == 2:
            (root / "mixed/c0/000.jpg").write_bytes(encoded(picture(seed=50)))
            settle()
        assert_alike(loader, host)
    ours, theirs = iter(loader), iter(host)
    assert_alike([next(ours)], [next(theirs)])
    dataset.samples[:] = [(dataset.samples[0][0], label) for _, label in dataset.samples]
    assert_alike(ours, theirs)


def test_pixels_of_differing_sizes_are_streamed(gpu, root):
    loader, host = pair(ImageFolder(root / "mixed", T.Compose([T.Resize(24), *REST])))
    assert_alike([*loader, *loader], [*host, *host])
    assert "differ in size" in str(loader.explain())
