"""A fast form for one's own transform."""

from dataclasses import dataclass
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import kstest
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

import loaderbench as lb
from loaderbench.transforms.custom import fuse
from tests.loading.replay import photo_like
from tests.loading.sets import assert_same, pictures


@dataclass
class BlankTop:
    share: float = 0.25
    p: float = 1.0

    def __call__(self, image):
        pixels = np.array(image) if isinstance(image, Image.Image) else image.numpy().transpose(1, 2, 0).copy()
        pixels[: int(self.share * len(pixels)) * (torch.rand(()).item() < self.p)] = 0
        return Image.fromarray(pixels) if isinstance(image, Image.Image) else torch.from_numpy(pixels).permute(2, 0, 1)


def draw_rows(samples, share, p):
    return {"rows": (share * samples.height).astype(int) * (samples.uniform() < p)}


@fuse(BlankTop, draw=draw_rows)
@numba.njit(nogil=True)
def blank_top(images, rows):
    for i in range(len(images)):
        images[i, :, : rows[i]] = 0


def dimming(base=object, draw=lambda samples, by: {"by": by}, kernel=None, **options):
    """A new class, with a fast form in NumPy."""

    class Dim(base):
        by = 2.0

        def __call__(self, image):
            return image / self.by

    def dim(images, by):
        images /= by.reshape(-1, 1, 1, 1)

    fuse(Dim, draw=draw, **options)(kernel or dim)
    return Dim()


def after_to_tensor(transform):
    return pictures(16, T.Compose([T.ToTensor(), transform]))


def reasons(loader):
    return [step.reason for step in loader.explain().steps if step.reason]


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "class").mkdir()
    for at in range(8):
        Image.fromarray(photo_like(at, 1, 100 + 9 * at, 120, 3)[0]).save(tmp_path / "class" / f"{at}.png")
    return ImageFolder(tmp_path)


PIPELINES = {
    "first": [BlankTop(), T.CenterCrop(80), T.ToTensor()],
    "between": [T.Resize(18), BlankTop(), T.CenterCrop(16), T.ToTensor(), BlankTop(0.5), T.Normalize([0.5], [0.2])],
    "last": [T.CenterCrop(16), T.PILToTensor(), BlankTop()],
    "in a choice": [T.CenterCrop(16), T.RandomApply([BlankTop()], 1.0), T.ToTensor()],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_it_is_fused_and_gives_dataloaders_batches(name, photos, any_threads):
    for dataset in (pictures(), photos):
        dataset.transform = T.Compose(PIPELINES[name])
        expected = list(DataLoader(dataset, 8))
        loader = lb.TensorizedLoader(dataset, 8, num_workers=2)
        assert loader.explain().fused
        assert_same(loader, expected, 1e-5)
        assert_same(DataLoader(dataset, 8), expected)


def test_it_is_fused_between_unfused_steps():
    dataset = after_to_tensor(T.Compose([torch.sqrt, BlankTop(), torch.square, BlankTop(0.5)]))
    loader = lb.TensorizedLoader(dataset, 8, num_workers=0)
    assert len(reasons(loader)) == 2
    assert_same(loader, DataLoader(dataset, 8), 1e-5)


def test_each_number_depends_on_the_seed_and_the_position_alone():
    def draw(samples):
        return {"first": samples.uniform(), "second": samples.uniform()}

    def mark(images, first, second):
        images[:, 0, 0, 0] = first
        images[:, 0, 0, 1] = second

    dataset = pictures(600, T.Compose([T.ToTensor(), dimming(draw=draw, kernel=mark)]))

    def numbers(batch_size, seed, workers):
        loader = lb.TensorizedLoader(dataset, batch_size, seed=seed, num_workers=workers)
        return torch.cat([images[:, 0, 0, :2] for images, _ in loader]).numpy()

    drawn = numbers(600, 0, 0)
    assert np.array_equal(drawn, numbers(7, 0, 2))
    assert not (drawn == numbers(600, 1, 0)).any()
    assert kstest(drawn.ravel(), "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(drawn.T)[0, 1]) < 0.15


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: setattr(t, "by", 4.0),
        lambda t: setattr(type(t), "by", 4.0),
        lambda t: setattr(type(t), "__call__", lambda self, image: -image),
    ],
)
@pytest.mark.parametrize("base", [object, torch.nn.Module])
def test_an_edit_shows_in_the_next_batch(edit, base, any_threads):
    transform = dimming(base)
    dataset = after_to_tensor(transform)
    batches = iter(lb.TensorizedLoader(dataset, 4))
    assert_same([next(batches)], list(DataLoader(dataset, 4))[:1], 1e-6)
    edit(transform)
    assert_same(batches, list(DataLoader(dataset, 4))[1:], 1e-6)


@pytest.mark.parametrize("workers", [0, 2])
def test_an_edit_inside_an_attribute_shows_in_the_next_epoch(workers):
    transform = dimming(draw=lambda samples, config: {"by": config.by})
    transform.config = SimpleNamespace(by=2.0)
    loader = lb.TensorizedLoader(after_to_tensor(transform), 16, num_workers=workers)
    ((before, _),) = loader
    transform.config.by = 4.0
    assert_same([images for images, _ in loader], [before / 2])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: dimming(accepts=lambda spec, by: by > 2), "does not accept"),
        (lambda: dimming(draw=lambda samples, missing: {}), "no attribute 'missing'"),
        (lambda: type("Subclass", (BlankTop,), {})(), "no fast form"),
    ],
)
def test_what_the_fast_form_does_not_cover_runs_unfused(make, reason):
    dataset = after_to_tensor(make())
    loader = lb.TensorizedLoader(dataset, 8, num_workers=0)
    assert reason in reasons(loader)[0]
    assert_same(loader, DataLoader(dataset, 8), 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draw": lambda samples: (2.0,)}, "Return a dict"),
        ({"draw": lambda samples: {"by": [1.0, 2.0, 3.0]}}, "one for each sample"),
        ({"kernel": lambda images, by: images / 2}, "Write it into `images`"),
    ],
)
def test_a_mistaken_fast_form_is_reported(options, message):
    with pytest.raises(TypeError, match=message):
        list(lb.TensorizedLoader(after_to_tensor(dimming(**options)), 8))


def test_an_instance_in_place_of_the_class_is_refused():
    with pytest.raises(TypeError, match="takes classes"):
        fuse(BlankTop(), draw=draw_rows)
