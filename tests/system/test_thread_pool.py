import threading
from itertools import count

import pytest

from loaderbench.system.thread_pool import ThreadPool, await_exit, for_each, run_ahead


def test_outcomes_keep_their_order_and_an_error_its_place():
    tasks = run_ahead(lambda number: 6 // number, iter([1, 0, 2, 3]), threads=3, ahead=2)
    assert next(tasks)[1].outcome() == 6
    with pytest.raises(ZeroDivisionError):
        next(tasks)[1].outcome()
    assert [(number, task.outcome()) for number, task in tasks] == [(2, 3), (3, 2)]


def test_it_reads_no_further_than_it_may_and_closing_ends_its_threads():
    before, numbers = set(threading.enumerate()), count()
    tasks = run_ahead(str, numbers, threads=2, ahead=4)
    next(tasks)
    tasks.close()
    assert next(numbers) == 5 and set(threading.enumerate()) <= before


def test_for_each_shares_with_the_caller_and_raises_the_lowest_numbers_error():
    pool = ThreadPool(3, "shared-")
    together = threading.Barrier(3, timeout=60)
    threads = set()

    def work(number):
        threads.add(threading.current_thread())
        together.wait()
        if number > 3:
            raise IndexError(number)

    with pytest.raises(IndexError, match="4"):
        pool.sharing(for_each, work, range(6))
    pool.close()
    await_exit("shared-")
    assert len(threads) == 3
    assert threading.current_thread() in threads


def test_tasks_that_come_at_once_wake_every_waiting_thread_and_idle_threads_end():
    pool = ThreadPool(4, "idle-")
    together = threading.Barrier(4, timeout=60)
    for _ in range(50):
        tasks = [pool.submit(together.wait) for _ in range(4)]
        assert all(map(pool.wait, tasks))
        assert sorted(task.outcome() for task in tasks) == [0, 1, 2, 3]
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("idle-")]
    for thread in threads:
        thread.join(60)
    assert not any(thread.is_alive() for thread in threads)
