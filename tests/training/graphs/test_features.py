import pytest
import torch

from loaderbench.training.graphs.features import normalised, rows, stacked


@pytest.mark.parametrize("seed", range(10))
def test_sparse_rows_are_the_dense_ones(seed):
    generator = torch.Generator().manual_seed(seed)
    counts = torch.randint(1, 4, (12, 9), generator=generator) * (torch.rand(12, 9, generator=generator) < 0.08)
    x, expected = normalised(counts), (counts / counts.sum(1, keepdim=True)).nan_to_num()
    ids, more = torch.randint(12, (seed * 2,), generator=generator), torch.randn(2, 9, generator=generator)
    assert x.layout == torch.sparse_csr
    torch.testing.assert_close(rows(x, ids).to_dense(), expected[ids])
    torch.testing.assert_close(stacked(x, more).to_dense(), torch.cat([expected, more]))


def test_dense_features_stay_dense():
    assert normalised(torch.tensor([[1.0, -3.0]])).tolist() == [[0.25, -0.75]]
