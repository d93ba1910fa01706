"""Both device kernels against the CPU's, and Triton's through the compiler for real GPUs."""

import importlib.util
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from loaderbench.gpu_check.checks.kernels import REHEARSED, SEEDS, check_case, check_far_rows
from loaderbench.loading.gpu import torch_kernel
from loaderbench.loading.gpu.kernel_arguments import Blend, KernelArguments
from loaderbench.loading.gpu.launch import TORCH, Launcher, choose_kernel, load_triton

CPU = torch.device("cpu")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")


def check_cases(device, kernel):
    """Those that a rehearsal of `loaderbench gpu` leaves out."""
    for seed in SEEDS[REHEARSED:]:
        check_case(seed, device, kernel)
    check_far_rows(device, kernel)


def test_torch_operations_give_the_cpu_kernels_pixels():
    check_cases(CPU, TORCH)


@needs_triton
def test_tritons_interpreter_gives_the_cpu_kernels_pixels():
    """In a process of its own, since the interpreter patches Triton's language for good."""
    code = "from tests.loading.gpu.test_kernels import *; check_cases(CPU, load_triton())"
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[3], env=environment, check=True)


@needs_triton
@pytest.mark.parametrize("architecture", [75, 90])
@pytest.mark.parametrize(
    ("channels", "border", "erasing", "dtype", "channels_last", "blend"),
    [
        (3, 0, 1, "float32", True, None),
        (3, 2, 2, "bfloat16", False, Blend(0, 1, 16, 32, 0.25, 0.75)),
        (1, 3, 0, "float16", False, Blend(0, 0, 1, 1, 0.0, 1.0)),
        (4, 1, 1, "uint8", True, None),
    ],
)
def test_the_kernel_compiles_for_real_gpus(
    architecture, channels, border, erasing, dtype, channels_last, blend, monkeypatch, tmp_path
):
    """The real call, with the real arguments, down to machine code. Only the launch is left out."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    from loaderbench.loading.gpu import triton_kernel

    if not hasattr(driver, "_active"):
        pytest.skip("this Triton cannot be given a pretended GPU")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    pretended = SimpleNamespace(
        get_current_device=lambda: -architecture,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    monkeypatch.setattr(driver, "_active", pretended)
    function, compiled = triton_kernel.make_batch, []

    def only_compile(run, *arguments, warmup, **options):
        compiled.append(run(*arguments, warmup=True, **options))

    monkeypatch.setattr(function, "run", partial(only_compile, function.run))
    recipe = KernelArguments(((1.0,) * channels,) * 6, border, erasing, dtype, channels_last)
    for side, first, count in [(32, 0, 128), (1, 1, 1), (7, 48, 5)]:
        images, table = torch.zeros(2, channels, side, side, dtype=torch.uint8), torch.zeros(200, 10, dtype=torch.int64)
        Launcher(recipe, (side, side), CPU, load_triton()).make(images, table, first, count, blend)

    assert len(compiled) == 3 and len(set(map(id, compiled))) == 1  # no size or place compiles it again
    code = compiled[0].asm
    assert code["cubin"] and f".target sm_{architecture}" in code["ptx"]
    pixel_type = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "uint8": "i8"}[dtype]
    steps = re.findall(rf"tt\.addptr %(?:images|out)\b.*!tt\.ptr<(?:i8|{pixel_type})>, (i\d+)", code["ttir"])
    assert len(steps) >= 2 and set(steps) == {"i64"}  # from sample to sample


@pytest.mark.parametrize("fault", ["missing", "wrong"])
def test_torch_operations_stand_in_where_triton_fails(fault, monkeypatch):
    broken = SimpleNamespace(launch=lambda images, table, first, out, *rest: out.zero_())
    monkeypatch.setitem(sys.modules, "loaderbench.loading.gpu.triton_kernel", None if fault == "missing" else broken)
    kernel = choose_kernel(CPU)
    assert kernel.launch is torch_kernel.launch
    assert ("ModuleNotFoundError" if fault == "missing" else "wrong pixels") in kernel.description
