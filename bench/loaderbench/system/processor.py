"""Which kind of CPU this is, how wide its vectors are, and how to hold a new process to AVX2."""

import os
import platform
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_CPUINFO = Path("/proc/cpuinfo")
_SVE_BYTES = Path("/proc/sys/abi/sve_default_vector_length")
_WIDTHS = {"avx512f": 512, "avx": 256, "sse2": 128, "neon": 128}  # by LLVM's names, widest first

# Each library reads its variable once, as it is loaded.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+f16c,+fma",  # or Numba would add all of the host's
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    # NumPy renamed its targets in 2.4, and passes over the names that it lacks.
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR",
    "OPENCV_CPU_DISABLE": "AVX512F,AVX512-COMMON,AVX512-SKX,AVX512-CNL,AVX512-CLX,AVX512-ICL",
    "OPENCV_IPP": "avx2",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512CD,-AVX512BW,-AVX512DQ,-AVX512VL",  # memcpy and its like
}


@dataclass(frozen=True)
class Processor:
    """A virtual machine may give several generations one name, but not one family and model."""

    name: str
    family: str | None  # on Arm, the number of its maker
    model: str  # on Arm, the number of the part; without Linux, LLVM's name for it


def processor() -> Processor:
    """The first core's, where they differ."""
    facts: dict[str, str] = {}
    with suppress(OSError):
        for line in _CPUINFO.read_text(errors="replace").splitlines():
            name, _, value = line.partition(":")
            facts.setdefault(name.strip(), value.strip())
    return Processor(
        name=facts.get("model name") or platform.processor() or platform.machine(),
        family=facts.get("cpu family") or facts.get("CPU implementer"),
        model=facts.get("model") or facts.get("CPU part") or _llvm_name(),
    )


def vector_bits() -> int | None:
    """The widest vectors that this process may use. None if that is not known."""
    features = _features()
    if "avx2" in features and AVX2_ONLY.items() <= os.environ.items():
        return 256
    if "sve" in features:
        with suppress(OSError, ValueError):
            return 8 * int(_SVE_BYTES.read_text())
    on_arm = platform.machine().lower() in ("arm64", "aarch64")  # LLVM lists no features of Apple's
    return next((bits for name, bits in _WIDTHS.items() if name in features), 128 if on_arm else None)


def has_avx2() -> bool:
    return "avx2" in _features()


def _features() -> set[str]:
    from llvmlite.binding import get_host_cpu_features  # only now, so that no loader's memory or start includes it

    try:
        return {name for name, present in get_host_cpu_features().items() if present}
    except RuntimeError:
        return set()


def _llvm_name() -> str:
    from llvmlite.binding import get_host_cpu_name

    return str(get_host_cpu_name())
