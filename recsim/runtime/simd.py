"""Vector instructions for the kernels, on any processor that LLVM knows.

LLVM vectorises plain loops by itself, but keeps their sums in memory. `Lanes` stay in registers.
Like Numba's own indexing, nothing here checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # Kernels call one without its first argument.

LINE_BYTES = 64  # A cache line.
MASK_BITS = 64


class Lanes(types.Type):
    """A sum for each cell of a line: uint16 for bytes, float64 for floats."""

    def __init__(self, cell: Any) -> None:
        self.exact = cell == types.uint8
        self.dtype = types.uint16 if self.exact else types.float64
        self.count = 8 * LINE_BYTES // cell.bitwidth
        super().__init__(f"Lanes({cell})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


@intrinsic
def zero_lanes(typing_context: Any, lines: Any) -> Any:
    """Empty sums for a line of this two-dimensional array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return Lanes(lines.dtype)(lines), generate


@intrinsic(prefer_literal=True)
def plus_line(typing_context: Any, sums: Any, factor: Any, lines: Any, at: Any, power: Any) -> Any:
    """`sums + factor * lines[at] ** power`. Power 0 gives 1 for a cell with any bit set, else 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, scale, array, line, _ = arguments
        add, times = (builder.add, builder.mul) if sums.exact else (builder.fadd, builder.fmul)
        scale = _repeat(builder, context.cast(builder, scale, factor, sums.dtype), sums.count)
        start = builder.mul(line, line.type(sums.count))
        cells = builder.load(_address(context, builder, lines, array, start, sums.count), align=1)
        if sums.exact:
            cells = _even_then_odd(builder, cells)
        if power.literal_value == 0:
            width = 16 if sums.exact else lines.dtype.bitwidth
            bits = ir.VectorType(ir.IntType(width), sums.count)
            absent = builder.icmp_unsigned("==", builder.bitcast(cells, bits), bits(None))
            if sums.exact:
                return add(
                    total, builder.and_(builder.not_(builder.sext(absent, total.type)), scale)
                )
            return add(total, builder.select(absent, total.type(None), scale))
        if not sums.exact:
            cells = builder.fpext(cells, total.type)
        return add(total, times(scale, cells if power.literal_value == 1 else times(cells, cells)))

    return sums(sums, factor, lines, types.uint64, power), generate


@intrinsic
def add_lanes(typing_context: Any, totals: Any, sums: Any) -> Any:
    """Add the lanes to an array: of uint32 for bytes, of float64 for floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, lanes = arguments
        address = _address(context, builder, totals, array, cgutils.intp_t(0), sums.count)
        before = builder.load(address, align=1)
        if sums.exact:
            in_order = [lane // 2 + lane % 2 * sums.count // 2 for lane in range(sums.count)]
            lanes = builder.zext(_shuffle(builder, lanes, lanes, in_order), before.type)
        builder.store(
            (builder.add if sums.exact else builder.fadd)(before, lanes), address, align=1
        )

    return types.void(totals, sums), generate


@intrinsic
def reaching(typing_context: Any, scores: Any, start: Any, least: Any) -> Any:
    """Bit i tells if `scores[start + i] >= least`, a number, or `>= least[i]`, an array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, first, bar = arguments
        values = builder.load(_address(context, builder, scores, array, first, MASK_BITS), align=1)
        if isinstance(least, types.Array):
            address = _address(context, builder, least, bar, first.type(0), MASK_BITS)
            bars = builder.load(address, align=1)
        else:
            bars = _repeat(builder, context.cast(builder, bar, least, scores.dtype), MASK_BITS)
        return builder.bitcast(builder.fcmp_ordered(">=", values, bars), ir.IntType(MASK_BITS))

    return types.uint64(scores, types.uint64, least), generate


@intrinsic
def lowest_bit(typing_context: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.uint64(types.uint64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]`. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = flag(0), flag(3), flag(1)
        builder.call(function, [address, for_reading, keep_close, as_data])

    return types.void(array, types.uint64), generate


def _reaching_in_python(scores: np.ndarray, start: int, least: Any) -> np.uint64:
    bars = least[:MASK_BITS] if isinstance(least, np.ndarray) else scores.dtype.type(least)
    passed = scores[start : start + MASK_BITS] >= bars
    return np.packbits(passed, bitorder="little").view("<u8")[0]


# For a kernel that runs uncompiled. No request uses lanes.
IN_PYTHON: dict[Any, Any] = {
    reaching: _reaching_in_python,
    lowest_bit: lambda mask: np.uint64((int(mask) & -int(mask)).bit_length() - 1),
    prefetch: lambda array, index: None,
}


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any, count: int = 1) -> Any:
    """Of `count` cells of a contiguous array, as one vector."""
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _repeat(builder: Any, value: Any, count: int) -> Any:
    empty = ir.VectorType(value.type, count)(None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return _shuffle(builder, first, empty, [0] * count)


def _even_then_odd(builder: Any, cells: Any) -> Any:
    """Bytes as 16-bit lanes. A mask and a shift are quicker than widening them in order."""
    words = builder.bitcast(cells, ir.VectorType(ir.IntType(16), LINE_BYTES // 2))
    even, odd = builder.and_(words, words.type(0xFF)), builder.lshr(words, words.type(8))
    return _shuffle(builder, even, odd, list(range(LINE_BYTES)))


def _shuffle(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(places))(places))
