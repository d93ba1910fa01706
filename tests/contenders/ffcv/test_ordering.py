import importlib.util

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import transforms

from loaderbench import ArrayDataset
from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Job
from loaderbench.sampling.metric_samplers import TripletSampler

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ffcv"), reason="FFCV is not installed")
IMAGES = np.random.default_rng(0).integers(0, 256, (40, 16, 16, 3), np.uint8)
DATASET = ArrayDataset(IMAGES, np.arange(40) // 10, transform=transforms.ToTensor())
JOB = Job(DATASET, 24, drop_last=True)


@pytest.fixture
def ordering():
    make_contender("ffcv", JOB)  # imports FFCV without changing torch's threads
    return importlib.import_module("loaderbench.contenders.ffcv.ordering")


def test_ffcv_reads_a_samplers_triplets_from_small_pages(ordering, tmp_path):
    def triplets():
        return TripletSampler(DATASET.targets, 8, generator=torch.Generator().manual_seed(0))

    assert ordering.write_in_order(DATASET, range(40), tmp_path / "small.beton", page_kib=4) == 5
    ours = ordering.ffcv_loader(tmp_path / "small.beton", JOB, batch_sampler=triplets(), num_workers=1)
    stock = DataLoader(DATASET, batch_sampler=triplets())
    assert len(ours) == len(stock) == 5
    for _ in range(2):
        torch.testing.assert_close([[field.clone() for field in batch] for batch in ours], list(stock))


@pytest.mark.parametrize("page_kib", [0, 3])
def test_a_page_that_ffcv_cannot_use_is_refused(ordering, tmp_path, page_kib):
    with pytest.raises(ValueError, match=f"page_kib is {page_kib}"):
        ordering.write_in_order(DATASET, range(40), tmp_path / "small.beton", page_kib)
