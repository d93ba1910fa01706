"""Node features that are either dense or a CSR matrix, whose rows torch can neither select nor stack."""

import warnings

import torch
from torch import Tensor
from torch.nn.functional import normalize

SPARSE_BELOW = 0.2  # the share of values that are not zero: 0.01 in Cora and Citeseer, 0.1 in Pubmed


def normalised(x: Tensor) -> Tensor:
    """Each row divided by the sum of its magnitudes; as a CSR matrix if most values are zero."""
    x = normalize(x.to_dense().float(), p=1)
    if x.count_nonzero() >= SPARSE_BELOW * x.numel():
        return x
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls CSR a beta
        return x.to_sparse_csr()


def rows(x: Tensor, ids: Tensor) -> Tensor:
    """`x[ids]`."""
    ids = ids.to(x.device)
    if x.layout != torch.sparse_csr:
        return x[ids]
    starts = x.crow_indices()[ids]
    counts = x.crow_indices()[ids + 1] - starts
    bounds = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    places = (starts - bounds[:-1]).repeat_interleave(counts)
    places += torch.arange(len(places), device=x.device)
    return _csr(bounds, x.col_indices()[places], x.values()[places], x.shape[1])


def stacked(x: Tensor, more: Tensor) -> Tensor:
    """`x` with dense rows below it. Their zeros are stored too, so that they have a gradient."""
    if x.layout != torch.sparse_csr:
        return torch.cat([x, more])
    (count, width), bounds = more.shape, x.crow_indices()
    bounds = torch.cat([bounds, bounds[-1] + width * torch.arange(1, count + 1, device=x.device)])
    columns = torch.cat([x.col_indices(), torch.arange(width, device=x.device).repeat(count)])
    return _csr(bounds, columns, torch.cat([x.values(), more.flatten()]), width)


def _csr(bounds: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
    return torch.sparse_csr_tensor(bounds, columns.long(), values, (len(bounds) - 1, width), check_invariants=False)
