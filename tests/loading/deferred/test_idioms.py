"""Less common ways in which users' code treats its images."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image, ImageFile
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision.transforms import v2

import loaderbench as lb
from loaderbench.loading.deferred import calls
from tests.loading.deferred.conftest import picture
from tests.loading.deferred.own import Own, assert_alike

AUGMENT = v1.Compose([v1.RandomResizedCrop(16), v1.ColorJitter(0.5), v1.ToTensor()])
STEADY = v1.Compose([v1.CenterCrop(32), v1.ToTensor()])


def assert_as_dataloader(body):
    dataset = Own(body, 2)
    assert_alike(list(lb.TensorizedLoader(dataset, 2, collate_fn=list)), list(DataLoader(dataset, 2, collate_fn=list)))


@pytest.mark.parametrize("prepare", [lambda image: image, v1.Resize(40), v1.RandomHorizontalFlip()])
@pytest.mark.parametrize("looks", [False, True])
def test_samples_that_share_a_cached_image_draw_for_themselves(files, prepare, looks):
    read = functools.cache(lambda: prepare(Image.open(files["rgb.jpg"][0]).convert("RGB")))
    (batch,) = lb.TensorizedLoader(Own(lambda _: AUGMENT(read()).clone() if looks else AUGMENT(read())), 6, seed=0)
    assert len(batch.unique(dim=0)) == 6


def test_views_that_a_collate_fn_makes_draw_for_themselves(files):
    def collate_fn(images):
        return torch.stack([AUGMENT(image) for _ in range(3) for image in images])

    dataset = Own(lambda _: v1.Resize(40)(Image.open(files["rgb.jpg"][0])))
    (batch,) = lb.TensorizedLoader(dataset, 6, collate_fn=collate_fn, seed=0)
    assert len(batch.unique(dim=0)) == 18


@pytest.mark.parametrize("mode", [None, "RGB"])
def test_a_method_that_replaces_the_pixels_in_place_is_obeyed(files, mode):
    def body(index):
        image = Image.open(files["rgb.png"][index])
        image = image.convert(mode) if mode else image
        image.thumbnail((40, 40), Image.Resampling.NEAREST, reducing_gap=None)
        return image.size, v1.ToTensor()(image)

    assert_as_dataloader(body)


@pytest.fixture
def truncated(files, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(files["rgb.jpg"][0].read_bytes()[:-200])
    return tmp_path / "cut.jpg"


@pytest.mark.parametrize("use", [lambda image: image.load(), lambda image: image.convert("RGB"), STEADY])
def test_a_try_that_begins_after_the_file_was_opened_catches_the_decoders_error(truncated, use):
    def is_sound(image):
        try:
            use(image)
        except OSError:
            return False
        return True

    assert_as_dataloader(lambda _: is_sound(Image.open(truncated)))


def test_truncated_files_may_be_allowed_for_one_call(truncated):
    def body(_):
        ImageFile.LOAD_TRUNCATED_IMAGES = True
        image = Image.open(truncated).convert("RGB")
        ImageFile.LOAD_TRUNCATED_IMAGES = False
        return STEADY(image)

    assert_as_dataloader(body)


@pytest.mark.parametrize(
    "use", [lambda mask: v1.functional.pad(mask, 3, 255), lambda mask: mask.rotate(30, fillcolor=(0, 0, 0))]
)
def test_a_large_mask_keeps_its_palette(tmp_path, use):
    picture(0, 730, 730).quantize(9).save(tmp_path / "mask.png")
    assert_as_dataloader(lambda _: use(Image.open(tmp_path / "mask.png").resize((50, 40))))


def test_classes_have_the_names_of_the_real_ones(files):
    def body(index):
        image = Image.open(files["rgb.jpg"][index])
        floats = v2.ToImage()(STEADY(image))
        made = image, image.convert("L"), STEADY(image), v2.ToImage()(image), floats.to(torch.float32), floats.float()
        return [(type(one).__name__, str(type(one))) for one in made]

    assert_as_dataloader(body)


@pytest.mark.parametrize("whole", [picture(0, 300, 300), torch.zeros(3, 300, 300)])
def test_a_patch_of_a_large_image_in_memory_does_not_copy_the_whole(whole, monkeypatch):
    sizes = []
    copied = calls.copied
    monkeypatch.setattr(
        calls,
        "copied",
        lambda recording, image: sizes.append(v2.functional.get_size(image)) or copied(recording, image),
    )
    transform = v2.Compose([v2.RandomCrop(16), v2.RandomHorizontalFlip(), v2.ToImage()])
    (batch,) = lb.TensorizedLoader(Own(lambda _: transform(whole)), 6)
    assert batch.shape == (6, 3, 16, 16)
    assert sizes == [[16, 16]] * 6


@pytest.mark.parametrize(
    ("prepare", "use"),
    [(v1.CenterCrop(50), STEADY), (v1.CenterCrop(40), lambda image: image.histogram()), (STEADY, torch.clone)],
)
def test_several_threads_may_use_one_image(files, prepare, use):
    def body(index):
        image = prepare(Image.open(files["rgb.jpg"][index]).convert("RGB"))
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(use, [image] * 4))

    for _ in range(5):
        assert_as_dataloader(body)


def test_a_tensor_that_was_read_in_inference_mode_can_still_be_changed(files):
    def body(index):
        image = STEADY(Image.open(files["rgb.jpg"][index]))
        with torch.inference_mode():
            mean = image.mean()
        return image.sub_(mean)

    assert_as_dataloader(body)


def test_a_body_that_tests_classes_with_is_gets_real_images(files):
    def body(index):
        image = Image.open(files["rgb.jpg"][index]).convert("RGB")
        blank = Image.fromarray(torch.zeros(9, 9, dtype=torch.uint8).numpy())
        return type(image) is Image.Image, type(blank) is Image.Image, type(STEADY(image)) is not torch.Tensor

    assert_as_dataloader(body)


class DoubleTensors:
    def __call__(self, image):
        return image * 2 if type(image) is torch.Tensor else image


@pytest.mark.parametrize("step", [DoubleTensors(), v1.Lambda(lambda image: type(image) is torch.Tensor)])
def test_a_step_that_tests_classes_with_is_gets_real_images(files, step):
    transform = v1.Compose([STEADY, step])
    assert_as_dataloader(lambda index: transform(Image.open(files["rgb.jpg"][index])))


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.fork)])
@pytest.mark.parametrize("shape", [(5, 301, 299, 3), (1, 301, 299, 3), (400, 33, 31, 3), (3, 1, 40_000, 3)])
def test_permuted_arrays_are_stacked_as_by_torch(shape, workers):
    images = torch.rand(shape).permute(0, 3, 1, 2)
    (ours,) = lb.TensorizedLoader(Own(images.__getitem__, len(images)), len(images), num_workers=workers)
    (theirs,) = DataLoader(Own(images.__getitem__, len(images)), len(images), num_workers=workers)
    assert ours.stride() == theirs.stride()
    assert torch.equal(ours, theirs)
