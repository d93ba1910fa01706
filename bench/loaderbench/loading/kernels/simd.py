"""Vector instructions that Numba's optimiser does not find by itself.

They are written in LLVM's portable vector types, which it lowers to AVX-512, AVX2 or NEON. They take plain addresses
and check nothing: the kernels that call them own the bounds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import register_jitable

intrinsic: Any = extending.intrinsic  # its declared type keeps the typing context, which callers leave out

# NumPy holds the two half-width floats as bits.
STORAGE = {"uint8": np.uint8, "float32": np.float32, "float16": np.uint16, "bfloat16": np.uint16}
STREAM_ALIGNMENT = 64
LANES = 32
TILE = 16
WEIGHT_BITS = 22  # Pillow's, so that uint8 resizing gives its very pixels

_I8, _I16, _I32, _I64, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_ELEMENTS = {"uint8": _I8, "float32": _F32, "float16": _I16, "bfloat16": _I16}


def images_type(dtype: str, readonly: bool = False) -> Any:
    """Numba's type for a batch with any strides."""
    return types.Array(getattr(types, np.dtype(STORAGE[dtype]).name), 4, "A", readonly=readonly)


class _Vectors:
    """An IR builder with short names for vector work."""

    def __init__(self, builder: Any) -> None:
        self.ir = builder

    def step(self, address: Any, stride: Any, count: int) -> Any:
        return self.ir.add(address, self.ir.mul(stride, _I64(count)))

    def load(self, address: Any, element: Any, count: int) -> Any:
        return self.ir.load(self.ir.inttoptr(address, ir.VectorType(element, count).as_pointer()), align=1)

    def store(self, address: Any, vector: Any, streaming: bool = False) -> None:
        store = self.ir.store(vector, self.ir.inttoptr(address, vector.type.as_pointer()), align=1)
        if streaming:
            store.align = STREAM_ALIGNMENT
            store.set_metadata("nontemporal", self.ir.module.add_metadata([_I32(1)]))

    def pick(self, lanes: Any, first: Any, second: Any = None) -> Any:
        mask = ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))
        return self.ir.shuffle_vector(first, first if second is None else second, mask)

    def join(self, first: Any, second: Any) -> Any:
        return self.pick(range(2 * first.type.count), first, second)

    def broadcast(self, address: Any, element: Any, count: int) -> Any:
        return self.pick([0] * count, self.load(address, element, 1))

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.ir.fadd(self.ir.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    def narrow(self, floats: Any, dtype: str) -> Any:
        """float32 to `dtype`, rounding to nearest even as torch does."""
        count = floats.type.count
        halves, words = ir.VectorType(_I16, count), ir.VectorType(_I32, count)
        if dtype == "float16":
            return self.ir.bitcast(self.ir.fptrunc(floats, ir.VectorType(ir.HalfType(), count)), halves)
        if dtype == "bfloat16":
            bits = self.ir.bitcast(floats, words)
            odd = self.ir.and_(self.ir.lshr(bits, words(16)), words(1))
            return self.ir.trunc(self.ir.lshr(self.ir.add(self.ir.add(bits, words(0x7FFF)), odd), words(16)), halves)
        return floats


def _procedure(constants: tuple[Any, ...], addresses: int, write: Callable[..., None]) -> Any:
    """The signature and code of an intrinsic that takes compile-time constants, then integers."""
    if not all(isinstance(constant, types.Literal) for constant in constants):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write(_Vectors(builder), *(constant.literal_value for constant in constants), *arguments[len(constants) :])
        return context.get_dummy_value()

    return types.void(*constants, *[types.int64] * addresses), generate


def pixel_move(lanes: int, channels: int, source: str, target: str, **traits: bool) -> str:
    """Describe a `move_pixels`. Its traits are:

    - `from_packed`, `to_packed`: channels lie side by side, not in planes;
    - `mirror`: the run is reversed;
    - `streaming`: stores bypass the cache, and need addresses that are multiples of STREAM_ALIGNMENT.
    """
    return " ".join([str(lanes), str(channels), source, target, *(trait for trait, holds in traits.items() if holds)])


@intrinsic(prefer_literal=True)
def move_pixels(_: Any, move: Any, scaled: Any, src: Any, src_plane: Any, dst: Any, dst_plane: Any, affine: Any) -> Any:
    """Move a run of pixels, changing layout, direction and type. `affine` holds C scales, then C offsets."""

    def write(
        v: _Vectors, move: str, scaled: int, src: Any, src_plane: Any, dst: Any, dst_plane: Any, affine: Any
    ) -> None:
        count, depth, source, target, *traits = move.split()
        lanes, channels, streaming = int(count), int(depth), "streaming" in traits
        order = range(lanes)[::-1] if "mirror" in traits else range(lanes)
        if "from_packed" in traits:
            packed = v.load(src, _ELEMENTS[source], lanes * channels)
            planes = [v.pick([x * channels + c for x in order], packed) for c in range(channels)]
        else:
            planes = [
                v.pick(order, v.load(v.step(src, src_plane, c), _ELEMENTS[source], lanes)) for c in range(channels)
            ]
        if scaled:
            for c, plane in enumerate(planes):
                floats = v.ir.uitofp(plane, ir.VectorType(_F32, lanes)) if source == "uint8" else plane
                scale, offset = (v.broadcast(v.step(affine, _I64(4), k), _F32, lanes) for k in (c, channels + c))
                planes[c] = v.narrow(v.multiply_add(floats, scale, offset), target)
        if "to_packed" in traits:
            four = (planes * 4)[:4]
            weave = [c * lanes + x for x in range(lanes) for c in range(channels)]
            v.store(dst, v.pick(weave, v.join(*four[:2]), v.join(*four[2:])), streaming)
        else:
            for c, plane in enumerate(planes):
                v.store(v.step(dst, dst_plane, c), plane, streaming)

    return _procedure((move, scaled), 5, write)


@intrinsic(prefer_literal=True)
def transpose_tile(_: Any, dtype: Any, src: Any, src_stride: Any, dst: Any, dst_stride: Any) -> Any:
    """Turn LANES rows of TILE elements into TILE rows of LANES: four rounds of zipping, two square tiles at once."""

    def write(v: _Vectors, dtype: str, src: Any, src_stride: Any, dst: Any, dst_stride: Any) -> None:
        loaded = [v.load(v.step(src, src_stride, row), _ELEMENTS[dtype], TILE) for row in range(LANES)]
        rows = [v.join(loaded[row], loaded[row + TILE]) for row in range(TILE)]
        half = TILE // 2
        zips = [
            [side * LANES + tile + start + k for tile in (0, TILE) for k in range(half) for side in (0, 1)]
            for start in (0, half)
        ]
        for _round in range(4):
            rows = [v.pick(lanes, rows[row], rows[row + half]) for row in range(half) for lanes in zips]
        for row, vector in enumerate(rows):
            v.store(v.step(dst, dst_stride, row), vector)

    return _procedure((dtype,), 4, write)


@intrinsic(prefer_literal=True)
def blend_rows(_: Any, dtype: Any, src: Any, src_stride: Any, weights: Any, taps: Any, dst: Any) -> Any:
    """The weighted sum of `taps` rows of LANES elements. Weights are fixed-point int32 for uint8, else float32."""

    def write(v: _Vectors, dtype: str, src: Any, src_stride: Any, weights: Any, taps: Any, dst: Any) -> None:
        whole = dtype == "uint8"
        wide = ir.VectorType(_I32 if whole else _F32, LANES)
        total = cgutils.alloca_once_value(v.ir, wide(1 << (WEIGHT_BITS - 1) if whole else 0.0))
        with cgutils.for_range(v.ir, taps) as loop:
            row = v.load(v.ir.add(src, v.ir.mul(src_stride, loop.index)), _ELEMENTS[dtype], LANES)
            weight = v.broadcast(v.step(weights, loop.index, 4), wide.element, LANES)
            if whole:
                v.ir.store(v.ir.add(v.ir.mul(v.ir.zext(row, wide), weight), v.ir.load(total)), total)
            else:
                v.ir.store(v.multiply_add(row, weight, v.ir.load(total)), total)
        result = v.ir.load(total)
        if whole:
            result = v.ir.ashr(result, wide(WEIGHT_BITS))
            result = v.ir.select(v.ir.icmp_signed("<", result, wide(0)), wide(0), result)
            result = v.ir.select(v.ir.icmp_signed(">", result, wide(255)), wide(255), result)
            result = v.ir.trunc(result, ir.VectorType(_I8, LANES))
        v.store(dst, result)

    return _procedure((dtype,), 5, write)


@intrinsic
def copy_bytes(_: Any, src: Any, dst: Any, count: Any) -> Any:
    """memcpy."""

    def write(v: _Vectors, src: Any, dst: Any, count: Any) -> None:
        cgutils.raw_memcpy(v.ir, v.ir.inttoptr(dst, _I8.as_pointer()), v.ir.inttoptr(src, _I8.as_pointer()), count, 1)

    return _procedure((), 3, write)


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a cache line. Any address is safe."""

    def write(v: _Vectors, address: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(v.ir.module, kind, "llvm.prefetch.p0")
        v.ir.call(function, [v.ir.inttoptr(address, _I8.as_pointer()), _I32(0), _I32(3), _I32(1)])

    return _procedure((), 1, write)


@intrinsic
def finish_stores(_: Any) -> Any:
    """Make streamed stores visible to other threads."""
    return _procedure((), 0, lambda v: v.ir.fence("seq_cst"))


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    """Where an array starts. Numba frees an array after its last mention, so scratch space comes from the caller."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, arguments[0]).data, _I64)

    return types.int64(array), generate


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
