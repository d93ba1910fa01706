"""Writing intrinsics, with all of Numba's private API that this takes, and those that threads need to work together."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target

intrinsic: Any = extending.intrinsic  # untyped, since Numba's hints do not describe how an intrinsic is called
counted_loop = cgutils.for_range
local_variable = cgutils.alloca_once_value
memcpy = cgutils.raw_memcpy
_I64 = ir.IntType(64)
_CALLED = ir.FunctionType(_I64, [_I64] * 4)


def procedure(
    write: Callable[..., Any], kinds: Sequence[Any], constants: Sequence[Any] = (), returns: Any = types.void
) -> Any:
    """The signature and code of an intrinsic that takes compile-time constants, then arguments of these kinds.

    `write` gets a builder, the constants' values, a pointer for each array, and int64 for the rest.
    """
    if not all(isinstance(constant, types.Literal) for constant in constants):
        return None
    kinds = [kind if isinstance(kind, types.Array) else types.int64 for kind in kinds]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(kinds, arguments[len(constants) :], strict=True)
        ]
        result = write(builder, *(constant.literal_value for constant in constants), *values)
        return context.get_dummy_value() if returns == types.void else result

    return returns(*constants, *kinds), generate


def target() -> tuple[str, list[str]]:
    """The triple and the CPU features that Numba compiles for."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, features.split(",")


def _word(builder: Any, words: Any, at: Any) -> Any:
    return builder.gep(builder.inttoptr(words, _I64.as_pointer()), [at])


@intrinsic
def get(_: Any, words: Any, at: Any) -> Any:
    """This and the next three are atomic, on word `at` from the address `words`."""
    return procedure(lambda b, *place: b.load_atomic(_word(b, *place), "acquire", 8), [words, at], returns=types.int64)


@intrinsic
def put(_: Any, words: Any, at: Any, value: Any) -> Any:
    return procedure(
        lambda b, words, at, value: b.store_atomic(value, _word(b, words, at), "release", 8), [words, at, value]
    )


@intrinsic
def add(_: Any, words: Any, at: Any, value: Any) -> Any:
    return procedure(
        lambda b, words, at, value: b.atomic_rmw("add", _word(b, words, at), value, "acq_rel"), [words, at, value]
    )


@intrinsic
def exchange(_: Any, words: Any, at: Any, old: Any, new: Any) -> Any:
    """Put `new` there if it still holds `old`, and say whether it did."""

    def write(b: Any, words: Any, at: Any, old: Any, new: Any) -> Any:
        return b.extract_value(b.cmpxchg(_word(b, words, at), old, new, "acq_rel", "acquire"), 1)

    return procedure(write, [types.int64] * 4, returns=types.boolean)


@intrinsic
def call(_: Any, address: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Call a C function that takes up to four words."""

    def write(b: Any, address: Any, *arguments: Any) -> Any:
        return b.call(b.inttoptr(address, _CALLED.as_pointer()), arguments)

    return procedure(write, [types.int64] * 5, returns=types.int64)


@intrinsic(prefer_literal=True)
def on_stack(_: Any, size: Any) -> Any:
    """The address of `size` bytes that last until the calling function returns."""

    def write(b: Any, size: int) -> Any:
        return b.ptrtoint(cgutils.alloca_once(b, ir.ArrayType(_I64, size // 8)), _I64)

    return procedure(write, [], constants=(size,), returns=types.int64)


@intrinsic(prefer_literal=True)
def this_call(_: Any, room: Any, address: Any) -> Any:
    """Store the arguments of the kernel that this stands in, but for its first, in `room` bytes at `address`.

    Returns a C function of that address and three words, which calls the kernel again and says whether it raised.
    The words, then zeros, make up the tuple that is its first argument. Arrays are borrowed: their views are not
    counted, which spares atomic instructions, and the caller must keep them alive.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kernel, kinds, convention = builder.function, context.fndesc.argtypes, context.call_conv
        values = list(convention.decode_arguments(builder, kinds, kernel))[1:]
        for at, kind in enumerate(kinds[1:]):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, values[at])
                array.meminfo = array.meminfo.type(None)
                values[at] = array._getvalue()
        stored = cgutils.make_anonymous_struct(builder, values)
        assert context.get_abi_sizeof(stored.type) <= room.literal_value
        builder.store(stored, builder.inttoptr(arguments[1], stored.type.as_pointer()))

        again = ir.Function(builder.module, _CALLED, f"{kernel.name}.again")
        again.linkage = "internal"
        inner, (place, *words) = ir.IRBuilder(again.append_basic_block()), again.args
        values = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(place, stored.type.as_pointer())))
        first = context.make_tuple(inner, kinds[0], words + [_I64(0)] * (len(kinds[0]) - len(words)))
        status, _ = convention.call_function(
            inner, kernel, context.fndesc.restype, kinds, [first, *values], ("noinline",)
        )
        inner.ret(inner.zext(status.is_error, _I64))
        return builder.ptrtoint(again, _I64)

    return types.int64(room, types.int64), generate
