import pytest
import torch

from loaderbench.training.embedding import pair_auc


def test_the_auc_is_the_share_of_rightly_ordered_couples():
    generator = torch.Generator().manual_seed(0)
    matching = torch.rand(200, generator=generator) < 0.1
    distances = (torch.randint(6, (200,), generator=generator) - 2 * matching).float()
    near, far = distances[matching, None], distances[~matching]
    assert pair_auc(distances, matching) == pytest.approx(((near < far) + (near == far) / 2).mean().item())
    assert pair_auc(torch.ones(200), matching) == 0.5


def test_pairs_of_one_kind_have_no_auc():
    with pytest.raises(ValueError, match="one kind"):
        pair_auc(torch.ones(3), torch.ones(3, dtype=torch.bool))
