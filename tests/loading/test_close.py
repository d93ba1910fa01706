import multiprocessing
import threading

import pytest

import loaderbench as lb
from tests.loading.sets import NOISY, assert_same, pictures


def test_closing_ends_the_threads_of_a_kept_iterator_and_keeps_the_position(eager_threads):
    expected = list(lb.TensorizedLoader(pictures(), 4, True, seed=0))
    loader = lb.TensorizedLoader(pictures(), 4, True, seed=0, num_workers=2)
    before = set(threading.enumerate())
    batches = iter(loader)
    taken = [next(batches), next(batches)]
    loader.close()
    assert set(threading.enumerate()) <= before
    with pytest.raises(RuntimeError, match="closed during this epoch"):
        next(batches)
    loader.load_state_dict(loader.state_dict())
    assert_same([*taken, *loader], expected)


@pytest.mark.parametrize("mid_epoch", [False, True])
def test_closing_ends_persistent_workers_and_a_new_loop_starts_others(mid_epoch):
    before = set(multiprocessing.active_children())
    loader = lb.TensorizedLoader(pictures(transform=NOISY), 8, num_workers=1, persistent_workers=True)
    batches = iter(loader)
    next(batches) if mid_epoch else list(batches)
    assert len(set(multiprocessing.active_children()) - before) == 1
    loader.close()
    assert set(multiprocessing.active_children()) <= before
    assert len(list(loader)) == 5
    loader.close()


def test_an_iterator_that_has_ended_stays_ended():
    loader = lb.TensorizedLoader(pictures(), 8)
    batches = iter(loader)
    list(batches)
    loader.close()
    assert list(batches) == []
