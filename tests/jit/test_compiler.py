"""Compiling kernels: beside FFCV, forks and signals, with a damaged cache, and for an old CPU."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import numba
import numpy as np
from loaderbench.jit.compiler import compiled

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


def run(program, folder, **environment):
    """What the program prints. It has a compile cache of its own."""
    script = folder / "program.py"
    script.write_text(program)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, script]
    return subprocess.run(command, env=environment, check=True, timeout=240, stdout=subprocess.PIPE, text=True).stdout


DAMAGING = """
import random, resource, shutil, signal
from pathlib import Path
from loaderbench.jit.compiler import compiled

def is_cached():
    def double(value):
        return 2 * value

    kernel = compiled(double)
    assert kernel(21) == 42
    return bool(kernel.stats.cache_hits)

def flip(content):
    at = chance.randrange(len(content))
    return content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]

chance, cache = random.Random(0), Path(__file__).with_name("cache")
assert not is_cached() and is_cached()
for pattern in ("*.nbi", "*.nbc"):
    for damage in [lambda _: b"", lambda old: old[: len(old) // 2], lambda old: bytes(len(old)), *[flip] * 10]:
        (path,) = cache.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        is_cached()
        assert is_cached()
        shutil.rmtree(cache)
        assert not is_cached()

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for room in (0, 1000):  # for nothing, and for the index alone
    shutil.rmtree(cache)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    assert not is_cached() and not is_cached()
"""


@pytest.mark.linux
def test_a_damaged_or_full_cache_only_costs_a_compilation(tmp_path):
    run(DAMAGING, tmp_path)


SLOW_KERNEL = """
import os, signal, threading, time, weakref
from numba.extending import overload
from loaderbench.jit.compiler import compiled

def step():
    pass

@overload(step)
def while_compiling():
    meanwhile()
    return lambda: None

def slow():
    step()

def double(value):
    return 2 * value
"""

FORKING = """
begun = threading.Event()

def meanwhile():
    if not begun.is_set():
        begun.set()
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.3)

signal.signal(signal.SIGTERM, signal.default_int_handler)
threading.Thread(target=compiled(slow)).start()
begun.wait()
try:
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(compiled(double)(21))
    time.sleep(60)
except KeyboardInterrupt:
    print("interrupted")
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.fork
def test_a_fork_waits_for_a_thread_that_compiles_and_loses_no_signal(tmp_path):
    assert run(SLOW_KERNEL + FORKING, tmp_path).split() == ["interrupted", "42"]


INTERRUPTED = """
def meanwhile():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    compiled(slow)()
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_in_one_of_the_compilers_finalisers_is_not_lost(tmp_path):
    assert run(SLOW_KERNEL + INTERRUPTED, tmp_path).split() == ["interrupted"]


HALVES = """
import numpy as np, torch
from loaderbench.transforms.families.window import Scale, Window
from loaderbench.transforms.image_spec import ImageSpec

halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32).view(np.uint32)
ties = (halves[:, None] + np.array([0, 0xFFF, 0x1000, 0x1001], np.uint32)).ravel()
bits = np.concatenate([ties, np.random.default_rng(0).integers(0, 2**32, 2**18, np.uint32)])
floats = bits.view(np.float32).reshape(1, 1, -1, 256)
out = np.empty(floats.shape, np.uint16)
views = np.array([[0, 0, *floats.shape[2:], 0, 0, 0]])
Window(ImageSpec(torch.Tensor, "float32", 1), scaling=Scale()).write(floats, np.arange(1), views, out, "float16")
ours = torch.from_numpy(out.view(np.float16))
torch.testing.assert_close(ours, torch.from_numpy(floats).half(), rtol=0, atol=0, equal_nan=True)
"""


def test_float16_on_a_cpu_without_instructions_for_it(tmp_path):
    run(HALVES, tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
