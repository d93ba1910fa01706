"""A competing job that comes and goes. `python competitor.py SEED CORE CORES PARENT` is its process for one core."""

import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager


def bursts(seed, cores):
    """Without end: the seconds of a pause, those of the burst after it, and how many cores that takes."""
    draw = random.Random(seed)
    while True:
        yield draw.uniform(1, 10), draw.uniform(0.5, 4), draw.randint(1, cores)


@contextmanager
def competing(seed, cores):
    with ExitStack() as stack:
        for core in range(cores):
            arguments = map(str, (seed, core, cores, os.getpid()))
            process = stack.enter_context(subprocess.Popen([sys.executable, __file__, *arguments]))
            stack.callback(process.kill)
        yield


def compete(seed, core, cores, parent):
    memory = bytearray(32 << 20)
    end = time.monotonic()
    for pause, length, width in bursts(seed, cores):
        start = end + pause
        end = start + length
        time.sleep(max(start - time.monotonic(), 0))
        if os.getppid() != parent:
            return
        while core < width and time.monotonic() < end:
            memory.reverse()  # it takes the caches too


if __name__ == "__main__":
    compete(*map(int, sys.argv[1:]))
