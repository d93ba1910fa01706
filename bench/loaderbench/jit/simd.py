"""Vector instructions that Numba's optimiser does not find by itself.

They take plain addresses and check nothing: the kernels that call them own the bounds.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import register_jitable

from loaderbench.jit import intrinsics
from loaderbench.jit.intrinsics import counted_loop, intrinsic, local_variable, memcpy, procedure
from loaderbench.jit.vectors import Vector

# NumPy holds the two half-width floats as bits.
_STORED_AS = {"uint8": "uint8", "float32": "float32", "float16": "uint16", "bfloat16": "uint16"}
STORAGE = {name: np.dtype(kind) for name, kind in _STORED_AS.items()}
LANES = 32
TILE = 16
WEIGHT_BITS = 22  # Pillow's, so that uint8 resizing gives its very pixels
_I8, _I16, _I32, _I64, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_ELEMENTS = {"uint8": _I8, "float32": _F32, "float16": _I16, "bfloat16": _I16}


def images_type(dtype: str, readonly: bool = False) -> Any:
    """Numba's type for a batch with any strides."""
    return types.Array(getattr(types, STORAGE[dtype].name), 4, "A", readonly=readonly)


def _pointer(builder: Any, element: Any, address: Any, stride: Any = None, steps: int = 0) -> Any:
    moved = builder.add(address, builder.mul(stride, _I64(steps))) if steps else address
    return builder.inttoptr(moved, element.as_pointer())


def _broadcast(builder: Any, element: Any, address: Any, index: Any, lanes: int) -> Vector:
    return Vector.load(builder, builder.gep(_pointer(builder, element, address), [index]), 1).pick([0] * lanes)


def _narrow(floats: Vector, dtype: str) -> Vector:
    """float32 to `dtype`, rounding to nearest even as torch does."""
    if dtype == "float16":
        return floats.cast("fptrunc", ir.HalfType()).cast("bitcast", _I16) if _has_float16() else _float16_bits(floats)
    if dtype == "bfloat16":
        bits = floats.cast("bitcast", _I32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to(16)
    return floats


def _has_float16() -> bool:
    """Without an instruction for the conversion, LLVM calls a run-time library that Numba does not link."""
    triple, flags = intrinsics.target()
    return triple.startswith(("aarch64", "arm64")) or ("+f16c" in flags and "-avx" not in flags)


def _float16_bits(floats: Vector) -> Vector:
    """The conversion in integers. Adding a half shifts a subnormal result into the last bits, and rounds it."""
    bits = floats.cast("bitcast", _I32)
    size = bits & 0x7FFFFFFF
    subnormal = (size.cast("bitcast", _F32) + 0.5).cast("bitcast", _I32) - 0x3F000000
    normal = (size - ((127 - 15) << 23) + 0xFFF + (size >> 13 & 1)) >> 13
    infinity = size.zeros() + 0x7C00
    beyond = size.if_below(0x7F800001, infinity, infinity + 0x200)  # or NaN
    half = size.if_below((127 - 14) << 23, subnormal, size.if_below((127 + 16) << 23, normal, beyond))
    return (half + (bits >> 16 & 0x8000)).to(16)


def pixel_move(lanes: int, channels: int, source: str, target: str, **traits: bool) -> str:
    """Describe a `move_pixels`. Its traits are:

    - `from_packed`, `to_packed`: channels lie side by side, not in planes;
    - `mirror`: the run is reversed;
    - `streaming`: stores bypass the cache;
    - `erasing`: some of the pixels are replaced.
    """
    return " ".join([str(lanes), str(channels), source, target, *(trait for trait, holds in traits.items() if holds)])


@intrinsic(prefer_literal=True)
def move_pixels(
    _: Any, move: Any, scaled: Any, src: Any, src_plane: Any, dst: Any, dst_plane: Any, affine: Any, x: Any, wide: Any
) -> Any:
    """Move a run of pixels, changing layout, direction and type. `affine` holds C scales, then C offsets.

    For `erasing`, C values follow. They stand in `wide` pixels, from pixel `x` of the run that is written.
    """

    def write(b: Any, move: str, scaled: int, *arguments: Any) -> None:
        src, src_plane, dst, dst_plane, affine, left, wide = arguments
        count, depth, source, target, *traits = move.split()
        lanes, channels, streaming = int(count), int(depth), "streaming" in traits
        order = range(lanes)[::-1] if "mirror" in traits else range(lanes)
        if "from_packed" in traits:
            packed = Vector.load(b, _pointer(b, _ELEMENTS[source], src), lanes * channels)
            planes = [packed.pick(x * channels + c for x in order) for c in range(channels)]
        else:
            starts = [_pointer(b, _ELEMENTS[source], src, src_plane, c) for c in range(channels)]
            planes = [Vector.load(b, start, lanes).pick(order) for start in starts]
        for c, plane in enumerate(planes):
            scale, offset, blank = (
                partial(_broadcast, b, _F32, affine, _I64(k * channels + c), lanes) for k in range(3)
            )
            pixels = (
                (plane.cast("uitofp", _F32) if source == "uint8" else plane) * scale() + offset() if scaled else plane
            )
            if "erasing" in traits:
                pixels = pixels.replaced(left, wide, blank() if scaled else blank().cast("fptoui", _I8))
            planes[c] = _narrow(pixels, target) if scaled else pixels
        if "to_packed" in traits:
            four = (planes * 4)[:4]
            weave = [c * lanes + x for x in range(lanes) for c in range(channels)]
            planes = [four[0].join(four[1]).pick(weave, four[2].join(four[3]))]
        for c, plane in enumerate(planes):
            plane.store(_pointer(b, _I8, dst, dst_plane, c), streaming)

    return procedure(write, [types.int64] * 7, constants=(move, scaled))


@intrinsic(prefer_literal=True)
def transpose_tile(_: Any, dtype: Any, src: Any, src_stride: Any, dst: Any, dst_stride: Any) -> Any:
    """Turn LANES rows of TILE elements into TILE rows of LANES: four rounds of zipping, two square tiles at once."""

    def write(b: Any, dtype: str, src: Any, src_stride: Any, dst: Any, dst_stride: Any) -> None:
        loaded = [Vector.load(b, _pointer(b, _ELEMENTS[dtype], src, src_stride, row), TILE) for row in range(LANES)]
        rows = [loaded[row].join(loaded[row + TILE]) for row in range(TILE)]
        half = TILE // 2
        zips = [
            [side * LANES + tile + start + k for tile in (0, TILE) for k in range(half) for side in (0, 1)]
            for start in (0, half)
        ]
        for _round in range(4):
            rows = [rows[row].pick(lanes, rows[row + half]) for row in range(half) for lanes in zips]
        for row, vector in enumerate(rows):
            vector.store(_pointer(b, _I8, dst, dst_stride, row))

    return procedure(write, [types.int64] * 4, constants=(dtype,))


@intrinsic(prefer_literal=True)
def blend_rows(_: Any, dtype: Any, src: Any, src_stride: Any, weights: Any, taps: Any, dst: Any) -> Any:
    """The weighted sum of `taps` rows of LANES elements. Weights are fixed-point int32 for uint8, else float32."""

    def write(b: Any, dtype: str, src: Any, src_stride: Any, weights: Any, taps: Any, dst: Any) -> None:
        whole = dtype == "uint8"
        element = _I32 if whole else _F32
        start = ir.VectorType(element, LANES)(1 << (WEIGHT_BITS - 1) if whole else 0.0)
        total = b.bitcast(local_variable(b, start), element.as_pointer())

        def add(index: Any) -> None:
            row = Vector.load(b, _pointer(b, _ELEMENTS[dtype], b.add(src, b.mul(src_stride, index))), LANES)
            weighted = (row.to(32) if whole else row) * _broadcast(b, element, weights, index, LANES)
            (weighted + Vector.load(b, total, LANES)).store(total)

        with b.if_else(b.icmp_signed("==", taps, _I64(2))) as (enlarging, otherwise):
            with enlarging:
                add(_I64(0))
                add(_I64(1))
            with otherwise, counted_loop(b, taps) as loop:
                add(loop.index)
        result = Vector.load(b, total, LANES)
        if whole:  # narrowing in two steps takes half the instructions
            result = (result.high_halves() >> WEIGHT_BITS - 16).to_bytes()
        result.store(_pointer(b, _I8, dst))

    return procedure(write, [types.int64] * 5, constants=(dtype,))


@intrinsic
def copy_bytes(_: Any, src: Any, dst: Any, count: Any) -> Any:
    def write(b: Any, src: Any, dst: Any, count: Any) -> None:
        memcpy(b, _pointer(b, _I8, dst), _pointer(b, _I8, src), count, 1)

    return procedure(write, [types.int64] * 3)


def _ask(builder: Any, address: Any, locality: int) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [_pointer(builder, _I8, address), _I32(0), _I32(locality), _I32(1)])


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a cache line. Any address is safe."""
    return procedure(partial(_ask, locality=3), [types.int64])


@intrinsic
def prefetch_once(_: Any, address: Any) -> Any:
    """The same, for a line that is read once. On Zen it then displaces nothing from L3; Intel's would skip L2 too."""
    return procedure(partial(_ask, locality=0 if binding.get_host_cpu_name().startswith("znver") else 3), [types.int64])


@intrinsic
def finish_stores(_: Any) -> Any:
    """Make streamed stores visible to other threads."""
    return procedure(lambda b: b.fence("seq_cst"), [])


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    """Where an array starts. Numba frees an array after its last mention, which an address does not count as."""
    return procedure(lambda b, data: b.ptrtoint(data, _I64), [array], returns=types.int64)


@register_jitable
def lesser(a: Any, b: Any) -> Any:
    """One instruction, where `min` on floats takes several to mind NaNs."""
    return a if a < b else b


@register_jitable
def greater(a: Any, b: Any) -> Any:
    return a if a > b else b


@register_jitable
def clamp(value: Any, low: Any, high: Any) -> Any:
    return lesser(greater(value, low), high)
