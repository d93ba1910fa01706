from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from torchvision import transforms

from loaderbench import ArrayDataset, TensorizedLoader
from loaderbench.sampling.metric_samplers import PairSampler, TripletSampler

LABELS = np.arange(50) % 4
NUMBERED = TensorDataset(torch.arange(50), torch.tensor(LABELS))
both = pytest.mark.parametrize("kind", [PairSampler, TripletSampler])


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def roles(sampler, width):
    return np.concatenate([np.reshape(batch, (width, -1)) for batch in sampler], axis=1)


def numbers(batches):
    return [batch[0].tolist() for batch in batches]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.integers(-3, 5), max_size=40), st.integers(1, 9), st.booleans())
def test_every_triplet_is_valid_and_no_anchor_comes_twice(more, size, drop_last):
    labels = np.array([*more, 7, 7, 8])
    sampler = TripletSampler(labels, size, drop_last=drop_last, generator=seeded())
    assert len(list(sampler)) == len(sampler) == (len(labels) // size if drop_last else -(-len(labels) // size))
    if len(sampler):
        anchors, positives, negatives = roles(sampler, 3)
        assert len(set(anchors)) == len(anchors) == len(labels) - drop_last * (len(labels) % size)
        assert (labels[anchors] == labels[positives]).all() and (labels[anchors] != labels[negatives]).all()
        assert (anchors == positives).tolist() == [Counter(labels)[label] == 1 for label in labels[anchors]]


def test_partners_have_the_stated_distribution_on_unequal_classes():
    labels = ["a", "b", "a", "c", "a", "c", "a", "c"]
    positive = np.array([0, 0, 1, 0, 1, 0, 1, 0]) / 3
    negative = np.array([0, 3, 0, 1, 0, 1, 0, 1]) / 6
    triplets = roles(TripletSampler(labels, 500, sampler=[0] * 6000, generator=seeded()), 3)
    pairs = roles(PairSampler(labels, 500, sampler=[0] * 6000, generator=seeded()), 2)
    for drawn, chances in [(triplets[1], positive), (triplets[2], negative), (pairs[1], (positive + negative) / 2)]:
        assert chisquare(np.bincount(drawn, minlength=8)[chances > 0], 6000 * chances[chances > 0]).pvalue > 0.001


@both
def test_each_pass_is_new_and_follows_the_global_seed(kind):
    def two_epochs(seed):
        torch.manual_seed(seed)
        loader = DataLoader(NUMBERED, batch_sampler=kind(LABELS, 8))
        return numbers(loader), numbers(loader)

    first, second = two_epochs(0)
    assert first != second and (first, second) == two_epochs(0) != two_epochs(1)


@both
def test_both_loaders_give_the_same_batches_from_one_generator(kind):
    images = np.random.default_rng(0).integers(0, 256, (50, 8, 8, 3), np.uint8)
    dataset = ArrayDataset(images, LABELS, transform=transforms.ToTensor())
    stock = DataLoader(dataset, batch_sampler=kind(LABELS, 8, generator=seeded()), num_workers=1)
    ours = TensorizedLoader(dataset, batch_sampler=kind(LABELS, 8, generator=seeded()))
    assert ours.explain().fused
    for _ in range(2):
        torch.testing.assert_close(list(ours), list(stock))


@both
@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("taken", [0, 3, 7])
def test_a_resumed_loader_gives_the_uninterrupted_stream(kind, own_generator, taken):
    def new_loader(seed):
        sampler = kind(LABELS, 8, generator=seeded(seed) if own_generator else None)
        return TensorizedLoader(NUMBERED, batch_sampler=sampler, seed=seed, num_workers=2)

    whole, stopped, resumed = new_loader(0), new_loader(0), new_loader(1)
    expected = [batch for _ in range(4) for batch in numbers(whole)]
    stream = numbers(stopped) + numbers(islice(stopped, taken))
    resumed.load_state_dict(stopped.state_dict())
    stream += numbers(resumed) + numbers(resumed)
    assert len(stream) >= 21 and stream == expected[: len(stream)]


def test_ranks_share_out_the_anchors_and_draw_other_partners():
    shards = [DistributedSampler(range(400), 2, rank) for rank in range(2)]
    labels = np.arange(400) % 2
    first, second = (roles(TripletSampler(labels, 8, sampler=shard, generator=seeded()), 3) for shard in shards)
    assert sorted([*first[0], *second[0]]) == list(range(400)) and (first[2] == second[2]).mean() < 0.05


@pytest.mark.parametrize(
    "labels",
    [LABELS.tolist(), torch.tensor(LABELS), LABELS[:, None], LABELS.astype(float), LABELS.astype(str).astype(object)],
)
def test_labels_may_come_in_any_usual_form(labels):
    assert list(TripletSampler(labels, 8, generator=seeded())) == list(TripletSampler(LABELS, 8, generator=seeded()))


@pytest.mark.parametrize(
    ("labels", "options", "words"),
    [
        ([], {}, "fewer than two classes"),
        ([1, 1], {}, "fewer than two classes"),
        ([1, 2, 3], {}, "no positive"),
        ([0, 0, 0.5], {}, r"labels\[2\] is 0.5"),
        (["a", None, "b"], {}, r"labels\[1\] is None"),
        (np.eye(3), {}, "argmax"),
        (NUMBERED, {}, "dataset.targets"),
        (LABELS, {"batch_size": 0}, "batch_size is 0"),
        (LABELS, {"sampler": [50]}, "index 50"),
    ],
)
def test_bad_input_is_named(labels, options, words):
    with pytest.raises((ValueError, TypeError, IndexError), match=words):
        list(TripletSampler(labels, **({"batch_size": 4} | options)))


def test_skipping_samples_is_refused():
    with pytest.raises(ValueError, match="misalign"):
        TensorizedLoader(range(4), batch_sampler=TripletSampler([0, 0, 1, 1], 2), skip_bad=True)
