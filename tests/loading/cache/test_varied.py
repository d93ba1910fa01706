"""First steps that take many forms are kept only if they follow from the photo."""

import random

from PIL import Image
from torchvision.transforms import functional

from tests.loading.cache.photos import assert_same_epochs, decodes, jpegs, needs_cache, pair
from tests.loading.deferred.own import Own

pytestmark = needs_cache
COUNT = 30


def resized(root, side_of):
    paths = sorted(jpegs(root, COUNT).glob("*/*"))

    def body(index):
        image = functional.resize(Image.open(paths[index]), side_of(index))
        return (functional.to_tensor(functional.center_crop(image, 32)),)

    return Own(body, COUNT)


def test_sizes_that_are_drawn_do_not_fill_the_cache(tmp_path):
    loaders = pair(resized(tmp_path, lambda _: random.randint(40, 300)), batch_size=2)
    assert_same_epochs(loaders, 4)
    use = loaders[0].explain().cache
    assert use.results <= COUNT + 4 * 10  # each photo's first, and each epoch's first few
    assert use.checkpoints + use.decoded >= COUNT * 2 // 3


def test_sizes_that_follow_from_the_photo_are_kept(tmp_path):
    loaders = pair(resized(tmp_path, lambda index: 40 + index), batch_size=2)
    assert_same_epochs(loaders, 2)
    assert loaders[0].explain().cache.results == COUNT
    assert decodes(loaders[0]) == 0
