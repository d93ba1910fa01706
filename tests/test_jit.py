"""Kernels that compile after a user's own FFCV loader has altered Numba's types."""

import os
import subprocess
import sys

PROGRAM = """
import numba
import numpy as np
from loaderbench.jit import compiled

def counted(values):
    result = np.empty(len(values), np.uint8)
    for at in range(len(values)):
        result[at] = values[at] = values[at] + 1
    return result

def again(values):
    result = np.empty(len(values), np.uint8)
    result[0] = values[0] = 7
    return result

values = np.zeros(1, np.uint8)
before = compiled(counted)
assert before(values) == 1
shared = numba.uint8[::1]
shared.mutable = False  # as in FFCV's OSCacheManager.state_type
after = compiled(again)
assert after(values) == 7 and before(values) == 8
assert not shared.mutable
after._compile_for_args = None  # so that a call must be matched without the compiler's help
assert after(values) == 7
"""


def test_kernels_compile_and_match_as_before(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    subprocess.run([sys.executable, script], env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
