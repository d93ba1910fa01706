"""Vectors for writing LLVM code as arithmetic. LLVM lowers them to AVX-512, AVX2 or NEON."""

import math
from collections.abc import Iterable
from typing import Any

from llvmlite import ir

STREAM_ALIGNMENT = 64
_FLOAT_OPERATIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul"}


class Vector:
    """Each operation appends an instruction. A plain number on the right stands for a vector of it."""

    def __init__(self, builder: Any, value: Any) -> None:
        self._builder = builder
        self.value = value

    @classmethod
    def load(cls, builder: Any, pointer: Any, lanes: int) -> "Vector":
        kind = ir.VectorType(pointer.type.pointee, lanes)
        return cls(builder, builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1))

    def store(self, pointer: Any, streaming: bool = False) -> None:
        """A streaming store bypasses the cache, and needs an address aligned as the vector's size is."""
        builder, kind = self._builder, self.value.type
        size = kind.count * getattr(kind.element, "width", 32) // 8
        align = math.gcd(size, STREAM_ALIGNMENT) if streaming else 1
        store = builder.store(self.value, builder.bitcast(pointer, self.value.type.as_pointer()), align=align)
        if streaming:
            store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    def _with(self, operation: str, other: "Vector | float") -> "Vector":
        right = other.value if isinstance(other, Vector) else self.value.type(other)
        if isinstance(self.value.type.element, ir.FloatType):  # a product and a sum may fuse
            result = getattr(self._builder, _FLOAT_OPERATIONS[operation])(self.value, right, flags=["contract"])
        else:
            result = getattr(self._builder, operation)(self.value, right)
        return Vector(self._builder, result)

    def __and__(self, other: "Vector | int") -> "Vector":
        return self._with("and_", other)

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._with("add", other)

    def __sub__(self, other: "Vector | int") -> "Vector":
        return self._with("sub", other)

    def __mul__(self, other: "Vector | int") -> "Vector":
        return self._with("mul", other)

    def __rshift__(self, count: int) -> "Vector":
        return self._with("ashr", count)

    def zeros(self) -> "Vector":
        return Vector(self._builder, self.value.type(0))

    def pick(self, lanes: Iterable[int], other: "Vector | None" = None) -> "Vector":
        """These lanes, counting on into `other`."""
        chosen = list(lanes)
        mask = ir.VectorType(ir.IntType(32), len(chosen))(chosen)
        return Vector(self._builder, self._builder.shuffle_vector(self.value, (other or self).value, mask))

    def join(self, other: "Vector") -> "Vector":
        return self.pick(range(2 * self.value.type.count), other)

    def replaced(self, first: Any, count: Any, other: "Vector") -> "Vector":
        """With `count` of `other`'s lanes, from `first` on. Both are int64 values, and may reach past either end."""
        builder, kind = self._builder, ir.VectorType(ir.IntType(32), self.value.type.count)
        firsts, counts = (
            Vector(builder, builder.insert_element(kind(0), builder.trunc(value, kind.element), kind.element(0)))
            .pick([0] * kind.count)
            .value
            for value in (first, count)
        )
        inside = builder.icmp_unsigned("<", builder.sub(kind(list(range(kind.count))), firsts), counts)
        return Vector(builder, builder.select(inside, other.value, self.value))

    def if_below(self, bound: int, chosen: "Vector", otherwise: "Vector") -> "Vector":
        """`chosen` in the lanes that are less than `bound`."""
        less = self._builder.icmp_signed("<", self.value, self.value.type(bound))
        return Vector(self._builder, self._builder.select(less, chosen.value, otherwise.value))

    def cast(self, instruction: str, element: Any) -> "Vector":
        wanted = ir.VectorType(element, self.value.type.count)
        return Vector(self._builder, getattr(self._builder, instruction)(self.value, wanted))

    def to(self, bits: int) -> "Vector":
        """Lanes of another width. Bytes are unsigned, and the rest signed."""
        old = self.value.type
        change = "trunc" if bits < old.element.width else "zext" if old.element.width == 8 else "sext"
        return self.cast(change, ir.IntType(bits))

    def high_halves(self) -> "Vector":
        """The top 16 bits of 32-bit lanes, by one shuffle. Machines are little-endian."""
        lanes = 2 * self.value.type.count
        halves = self._builder.bitcast(self.value, ir.VectorType(ir.IntType(16), lanes))
        return Vector(self._builder, halves).pick(range(1, lanes, 2))

    def to_bytes(self) -> "Vector":
        """Clamped to 0..255."""
        value = self.value
        for comparison, bound in [("<", value.type(0)), (">", value.type(255))]:
            value = self._builder.select(self._builder.icmp_signed(comparison, value, bound), bound, value)
        return Vector(self._builder, value).to(8)
