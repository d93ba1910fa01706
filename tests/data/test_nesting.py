import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, Subset

from loaderbench.data.nesting import leaves, locate, walk


def subsets(dataset):
    indices = st.lists(st.integers(-len(dataset), len(dataset) - 1), min_size=1, max_size=5)
    return indices.map(lambda chosen: Subset(dataset, chosen))


NESTED = st.recursive(
    st.integers(1, 4).map(lambda size: [object() for _ in range(size)]),
    lambda inner: inner.flatmap(subsets) | st.lists(inner, min_size=1, max_size=3).map(ConcatDataset),
    max_leaves=5,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(NESTED)
def test_samples_are_located_where_torch_reads_them(dataset):
    indices = np.arange(-len(dataset), len(dataset))
    found = {at: leaf[row] for leaf, rows, ats in locate(dataset, indices) for row, at in zip(rows, ats, strict=True)}
    assert found == {at: dataset[index] for at, index in enumerate(indices.tolist())}


def test_an_index_past_the_end_is_refused():
    with pytest.raises(IndexError):
        list(locate(ConcatDataset([[1]]), np.array([1])))


def test_a_subclass_with_its_own_getitem_is_an_exact_leaf():
    class Doubled(ConcatDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    doubled = Doubled([[1]])
    whole = ConcatDataset([doubled, [2]])
    assert list(walk(whole)) == [whole, doubled, [1], [2]]
    assert leaves(whole) == [[1], [2]]
    assert leaves(whole, exact=True) == [doubled, [2]]
