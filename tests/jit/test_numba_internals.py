"""What jit/compiler.py and jit/intrinsics.py take from Numba's private API, and what happens if it changes."""

import os

import numba
import pytest

from loaderbench.jit.compiler import with_prologue
from loaderbench.jit.work_queue import can_share
from tests.jit.test_compiler import run


def test_a_prologue_can_be_put_before_a_function():
    def count_down(number, marks):
        while number:
            marks[0] += 1
            number -= 1

    is_odd = numba.njit(lambda number: number % 2 == 1)
    kernel = numba.njit(pipeline_class=with_prologue(lambda: is_odd))(count_down)
    marks = bytearray(1)
    kernel(3, marks)
    kernel(4, marks)
    assert marks[0] == 4


@pytest.mark.skipif(os.name != "posix", reason="kernels are not shared here")
def test_a_kernel_can_call_itself_by_numbas_calling_convention():
    assert can_share(), "Numba's calling convention has changed, so no kernel is shared. Adapt intrinsics.this_call."


CHANGED = """
import numpy as np
from loaderbench.jit import intrinsics, spin_pool, work_queue
from loaderbench.jit.work_queue import parallel, samples, whole

intrinsics.cgutils = None
spin_pool.cores_per_rank = lambda: 4

@parallel
def double(part, values):
    for i in samples(part):
        values[i] *= 2

values = np.arange(3)
double(whole(3, 2**30), values)
print(work_queue.can_share(), spin_pool.spin_pool_size(4), *values)
"""


def test_otherwise_a_kernel_runs_on_the_calling_thread(tmp_path):
    assert run(CHANGED, tmp_path).split() == ["False", "1", "0", "2", "4"]
