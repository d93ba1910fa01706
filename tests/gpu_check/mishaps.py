"""Stands in for the command's tasks, without torch."""

import json
import multiprocessing
import os
import time
from pathlib import Path
from unittest import SkipTest

from loaderbench.gpu_check.record import FIRST_CHECK
from loaderbench.gpu_check.usable import Trial
from loaderbench.results.facts import environment_facts

NAMES = (FIRST_CHECK, "raises", "hangs", "poisons", "crashes", "skips", "reads the record")
poisoned = False


def try_torch():
    return Trial("2.11.0", "13.0")


def describe(rehearsal):
    environment = environment_facts()
    environment["hardware"]["accelerator"] = "A card"
    return {"environment": environment, "gpu": {"count": 1}, "checks": {name: [name] for name in NAMES}}


def check(rehearsal, triton, name):
    global poisoned
    assert not poisoned
    print(f"In {name}", flush=True)
    if name in ("raises", "poisons"):
        poisoned = name == "poisons"
        raise RuntimeError("planted")
    if name in ("crashes", "hangs"):
        child = multiprocessing.Process(target=time.sleep, args=(600,))
        child.start()
        print(child.pid, flush=True)
        os.abort() if name == "crashes" else time.sleep(600)
    if name == "skips":
        raise SkipTest("for a reason")
    if name == "reads the record":
        print(json.loads(Path("out/gpu-checks.json").read_text())["checks"][FIRST_CHECK]["status"])
    return [name]


def timing(rehearsal, triton, experiment, seconds):
    raise RuntimeError("planted")


def is_healthy():
    return not poisoned
