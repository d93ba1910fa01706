"""The kind of CPU, from files laid out as Linux does, and what AVX2_ONLY does to real libraries."""

import json
import os
import platform
import subprocess
import sys

import pytest

from loaderbench.system import processor
from loaderbench.system.processor import AVX2_ONLY, Processor

EPYC = "processor\t: 0\ncpu family\t: {}\nmodel\t\t: {}\nmodel name\t: AMD EPYC\n\nprocessor\t: 1\nmodel\t\t: 99\n"
GRAVITON = "processor\t: 0\nFeatures\t: fp asimd sve\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd40\n"

LIBRARIES = """
import json, numpy as np, torch
from numpy.lib.introspect import opt_func_info
from loaderbench.results.environment import describe_hardware
torch.nn.functional.conv2d(torch.ones(8, 8, 32, 32), torch.ones(8, 8, 3, 3))
targets = {loop["current"] for loops in opt_func_info().values() for loop in loops.values()}
print(json.dumps([torch.backends.cpu.get_cpu_capability(), sorted(targets), describe_hardware().vector_bits]))
"""
KERNEL = """
import numpy as np
from loaderbench.jit.compiler import compiled
def double(values):
    for at in range(len(values)):
        values[at] *= 2
kernel = compiled(double)
kernel(np.ones(64, np.float32))
assembly = "" if kernel.stats.cache_hits else kernel.inspect_asm(kernel.signatures[0])
print(len(kernel.stats.cache_hits), "ymm" in assembly, "zmm" in assembly)
"""
needs_avx2 = pytest.mark.skipif(not processor.has_avx2(), reason="needs AVX2")


def printed(*arguments, **variables):
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | variables, text=True).strip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (EPYC.format(25, 17), Processor("AMD EPYC", "25", "17")),
        (EPYC.format(26, 2), Processor("AMD EPYC", "26", "2")),
        (GRAVITON, Processor("aarch64", "0x41", "0xd40")),
        (None, Processor("aarch64", None, "apple-m2")),
    ],
)
def test_generations_are_told_apart(tmp_path, monkeypatch, text, expected):
    monkeypatch.setattr(processor, "_CPUINFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(platform, "processor", lambda: "aarch64")
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "apple-m2")
    if text:
        (tmp_path / "cpuinfo").write_text(text)
    assert processor.processor() == expected


@pytest.mark.parametrize(
    ("machine", "features", "variables", "bits"),
    [
        ("x86_64", "sse2 avx avx2 avx512f", {}, 512),
        ("x86_64", "sse2 avx avx2 avx512f", AVX2_ONLY, 256),
        ("x86_64", "sse2 avx avx2 avx512f", {"ATEN_CPU_CAPABILITY": "avx2"}, 512),
        ("x86_64", "sse2 avx avx2", {}, 256),
        ("x86_64", "sse2", AVX2_ONLY, 128),
        ("aarch64", "neon", {}, 128),
        ("aarch64", "neon sve", {}, 256),
        ("arm64", "", {}, 128),
        ("s390x", "", {}, None),
    ],
)
def test_the_widest_vectors_that_may_be_used(tmp_path, monkeypatch, machine, features, variables, bits):
    (tmp_path / "sve").write_text("32\n")
    monkeypatch.setattr(processor, "_SVE_BYTES", tmp_path / "sve")
    monkeypatch.setattr(processor, "_features", lambda: set(features.split()))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(os, "environ", dict(variables))
    assert processor.vector_bits() == bits


@needs_avx2
def test_torch_onednn_and_numpy_keep_to_avx2():
    pytest.importorskip("numpy.lib.introspect")
    *log, facts = printed("-c", LIBRARIES, ONEDNN_VERBOSE="1", **AVX2_ONLY).splitlines()
    capability, targets, bits = json.loads(facts)
    assert (capability, bits) == ("AVX2", 256)
    assert targets and [name for name in targets if "512" in name or "V4" in name] == []
    assert "avx2" in "".join(log) and "avx512" not in "".join(log)


@needs_avx2
def test_opencv_keeps_to_avx2():
    pytest.importorskip("cv2")
    features = printed("-c", "import cv2; print(cv2.getCPUFeaturesLine())", **AVX2_ONLY).split()
    assert "*AVX2" in features and all(name.endswith("?") for name in features if "512" in name)  # "?" is for "off"


@needs_avx2
def test_kernels_are_compiled_for_avx2_and_cached_apart(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "compiled")}
    assert printed(tmp_path / "kernel.py", **cache).startswith("0")
    assert printed(tmp_path / "kernel.py", **cache, **AVX2_ONLY) == "0 True False"
    assert printed(tmp_path / "kernel.py", **cache).startswith("1")
