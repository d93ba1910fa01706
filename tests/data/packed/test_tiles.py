import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import loaderbench as lb
from loaderbench.data.image_file import open_photo
from loaderbench.data.packed.tiles import TiledPhoto, find_checkpoints
from loaderbench.data.photos import UnreadableImageError
from tests.data.pictures import box_of, decoded, encoded, picture, random_boxes


def checkpoints_of(jpeg):
    return find_checkpoints(np.frombuffer(jpeg, np.uint8)).tobytes()


def tiled(jpeg):
    checkpoints = checkpoints_of(jpeg)
    assert checkpoints
    height, width = decoded(jpeg).shape[:2]
    return TiledPhoto(np.frombuffer(checkpoints + jpeg, np.uint8), len(checkpoints) // 8, height, width, 0, "a")


def assert_exact(photo, expected, boxes):
    for top, left, bottom, right in boxes:
        np.testing.assert_array_equal(box_of(photo, top, left, bottom, right), expected[top:bottom, left:right])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    height=st.integers(1, 130),
    width=st.integers(1, 130),
    quality=st.sampled_from([1, 30, 90, 100]),
    kind=st.sampled_from(["gray", "optimised", "rgb", "444", "422", "420", "440", "411"]),
    seed=st.integers(0, 1000),
)
def test_any_box_has_the_pixels_of_the_whole_decode(height, width, quality, kind, seed):
    image = picture(height, width, seed)
    if kind.isdigit():
        jpeg = simplejpeg.encode_jpeg(np.asarray(image), quality, colorsubsampling=kind)
    else:
        image = image.convert("L") if kind == "gray" else image
        jpeg = encoded(image, quality=quality, optimize=kind == "optimised", keep_rgb=kind == "rgb")
    corners = [(0, 0, 1, 1), (height - 1, width - 1, height, width), (0, 0, height, width)]
    assert_exact(tiled(jpeg), decoded(jpeg), [*corners, *random_boxes(height, width, 10, seed)])


@pytest.mark.parametrize("size", [33, 34, 35, 36, 37, 48])
def test_every_edge(size):
    jpeg = encoded(picture(size, size), quality=95)
    assert_exact(tiled(jpeg), decoded(jpeg), [(y, x, y + 1, x + 1) for y in range(size) for x in range(size)])


def test_a_splice_may_need_codes_that_an_optimised_table_lacks():
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[None, :, None], (16, 256, 3))
    jpeg = encoded(Image.fromarray(ramp.copy()), quality=100, optimize=True)
    assert_exact(tiled(jpeg), decoded(jpeg), [(0, left, 16, 256) for left in range(0, 256, 7)])


def test_only_the_box_is_decoded_and_checkpoints_are_small():
    jpeg = encoded(picture(300, 400), quality=90)
    pixels, row, column = tiled(jpeg).decode(100, 200, 140, 230)
    assert (pixels.shape, row, column) == ((48, 48, 3), 96, 192)
    assert len(checkpoints_of(jpeg)) <= len(jpeg) / 16


@pytest.mark.parametrize("options", [{"progressive": True}, {"restart_marker_blocks": 2}])
def test_other_jpegs_get_no_checkpoints(options):
    assert not checkpoints_of(encoded(picture(), **options))


def test_no_offset_is_trusted():
    """Damage that has passed the checksum gives an error or an image, never a crash."""
    jpeg, rng, refused = encoded(picture(90, 120), quality=95), np.random.default_rng(0), 0
    count = len(checkpoints_of(jpeg)) // 8
    whole = checkpoints_of(jpeg) + jpeg
    for box in random_boxes(90, 120, 4000):
        sample = np.frombuffer(whole, np.uint8).copy()
        sample[rng.integers(0, rng.choice([8 * count, 8 * count + 700, len(sample)]), 3)] = rng.integers(0, 256, 3)
        data = sample[: rng.choice([len(sample), rng.integers(len(sample))], p=[0.9, 0.1])].tobytes()
        claimed = int(rng.choice([count, 0, 1, count + 1, 2**32 - 1], p=[0.8, 0.05, 0.05, 0.05, 0.05]))
        checkpoints_of(data[8 * count :])
        try:
            box_of(TiledPhoto(np.frombuffer(data, np.uint8), claimed, 90, 120, 0, "a"), *box)
        except UnreadableImageError:
            refused += 1
    assert refused > 2000


@pytest.mark.parametrize("folder", ["imagenet-sample", "awkward"])
def test_real_originals(test_data, tmp_path, folder):
    paths = lb.open_dataset(test_data / folder).paths
    packed = lb.open_dataset(lb.pack(test_data / folder, tmp_path / "a.lbp"))
    for index, path in enumerate(paths):
        expected = box_of(open_photo(path))
        assert_exact(packed.photo(index), expected, random_boxes(*expected.shape[:2], 3, index))
