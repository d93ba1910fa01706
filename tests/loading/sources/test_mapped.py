"""Memory-mapped arrays that are larger than memory."""

import mmap

import numpy as np
import pytest
from torch.utils.data import DataLoader
from torchvision import transforms as T

import loaderbench as lb
from loaderbench.loading.sources import mapped
from tests.loading.replay import photo_like
from tests.loading.sets import assert_same

pytestmark = pytest.mark.skipif(not hasattr(mmap, "MADV_WILLNEED"), reason="this system takes no advice on mappings")


class Listening(mmap.mmap):
    def madvise(self, advice, start, length):
        self.asked.append(range(start, start + length))
        super().madvise(advice, start, length)


@pytest.mark.parametrize("memory", [0, 2**30])
def test_only_a_batch_is_asked_for_and_only_of_an_array_too_large(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "_memory_bytes", lambda: memory)
    pixels, header, size = photo_like(0, 30, 40, 40, 3), 100, 40 * 40 * 3
    (path := tmp_path / "pixels").write_bytes(bytes(header) + pixels.tobytes())
    with path.open("rb") as file:
        mapping = Listening(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapping.asked = []
    images = np.ndarray(pixels.shape, np.uint8, mapping, header)[10:]
    dataset, order = lb.ArrayDataset(images, np.arange(20), transform=T.ToTensor()), [19, 0, 7]
    assert_same(lb.TensorizedLoader(dataset, 3, sampler=order), DataLoader(dataset, 3, sampler=order), 1e-6)
    starts = [] if memory else [header + (10 + row) * size for row in order]
    assert mapping.asked == [range(start - start % mmap.PAGESIZE, start + size) for start in starts]
