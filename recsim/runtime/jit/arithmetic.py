"""Numba's scalar arithmetic, in Python, so that an uncompiled kernel gives the very same bits.

NumPy would add two int32 in 32 bits, keep `float32 * 0.7` in single precision, and has logarithms
of its own. Here a Python int stands for an int64, and every float is a NumPy scalar.
"""

import ctypes
import math
import operator
from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import Any

import numpy as np

Operation = Callable[..., Any]

_SIGN, _BITS = 1 << 63, (1 << 64) - 1
_BITWISE = operator.and_, operator.or_, operator.xor
_SHIFTS = operator.lshift, operator.rshift
_BINARY = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
    "BitXor": operator.xor,
    "LShift": operator.lshift,
    "RShift": operator.rshift,
}


def _dtype(kind: type) -> np.dtype:
    if not issubclass(kind, int | float | np.bool_ | np.integer | np.floating):
        raise NotImplementedError(f"arithmetic on {kind.__name__}")
    return np.dtype(kind)


def _int64(value: Any) -> int:
    value = int(value)
    return value if -_SIGN <= value < _SIGN else (value + _SIGN & _BITS) - _SIGN


@cache
def cast_to(dtype: np.dtype) -> Operation:
    """Integers wrap round, as they do in a register."""
    if dtype.kind not in "iu":
        return dtype.type
    kind, least, mask = dtype.type, int(np.iinfo(dtype).min), (1 << 8 * dtype.itemsize) - 1
    return lambda value: kind((int(value) - least & mask) + least)


def _for_types(operation: Operation, left: np.dtype, right: np.dtype) -> Operation:
    kinds = left.kind + right.kind
    if "f" in kinds or operation is operator.truediv:
        may_be_single = "f" in kinds and np.dtype(np.uint16) not in (left, right)
        real = np.promote_types(left, right).type if may_be_single else np.float64
        if left == right == real:
            return operation
        return lambda a, b: operation(real(a), real(b))
    if kinds == "bb" and operation in _BITWISE:
        return operation
    if kinds == "uu" or (operation in _SHIFTS and left.kind == "u"):
        return lambda a, b: np.uint64(operation(int(a), int(b)) & _BITS)
    read = _int64 if np.dtype(np.uint64) in (left, right) else int
    return lambda a, b: _int64(operation(read(a), read(b)))


def _binary(operation: Operation) -> Operation:
    known: dict[tuple[type, type], Operation] = {}

    def apply(a: Any, b: Any) -> Any:
        types = type(a), type(b)
        if types not in known:
            known[types] = _for_types(operation, *map(_dtype, types))
        return known[types](a, b)

    return apply


def _unary(operation: Operation) -> Operation:
    def apply(value: Any) -> Any:
        kind = _dtype(type(value)).kind
        if kind == "b" and operation is operator.invert:
            return not value
        if kind == "f":
            return operation(value)
        result = operation(int(value))
        return np.uint64(result & _BITS) if kind == "u" else _int64(result)

    return apply


@cache
def _c_function(name: str, real: Any, arguments: int) -> Operation:
    """From the C library, which compiled code calls too."""
    single = real is np.float32
    kind = ctypes.c_float if single else ctypes.c_double
    return ctypes.PYFUNCTYPE(kind, *[kind] * arguments)((name + "f" * single, ctypes.CDLL(None)))


def _from_c(name: str) -> Operation:
    def apply(*values: Any) -> Any:
        real: Any = _widest(*map(type, values)).type
        if real in (np.int32, np.int64, np.uint32, np.uint64):
            real = np.float64
        if real not in (np.float32, np.float64):
            raise NotImplementedError(f"{name} of {real.__name__}")
        return real(_c_function(name, real, len(values))(*map(float, values)))

    return apply


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, np.floating) and isinstance(exponent, np.floating):
        return _from_c("pow")(base, exponent)
    if isinstance(base, np.floating) and exponent == 2:
        return base * base
    raise NotImplementedError("whole powers")


@cache
def _widest(*types: Any) -> np.dtype:
    return reduce(np.promote_types, map(_dtype, types))


def _extreme(choose: Operation) -> Operation:
    def apply(*values: Any) -> Any:
        dtype = _widest(*map(type, values))
        if dtype.kind == "f" and any(map(math.isnan, values)):
            raise NotImplementedError("an order with NaN")  # Numba's releases differ.
        return dtype.type(choose(map(dtype.type, values)))

    return apply


def _range(*bounds: Any) -> Iterable[Any]:
    if all(isinstance(bound, np.unsignedinteger) for bound in bounds):
        return map(np.uint64, range(*bounds))
    return range(*bounds)


# By the names of Python's syntax nodes.
OPERATORS: dict[str, Operation] = {
    **{name: _binary(operation) for name, operation in _BINARY.items()},
    "Pow": _power,
    "USub": _unary(operator.neg),
    "Invert": _unary(operator.invert),
    "Not": operator.not_,
}
_SCALARS = "bool_", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"
# By what a kernel calls. It can call nothing else and still run uncompiled.
FUNCTIONS: dict[Any, Operation] = {
    **{same: same for same in (len, slice, enumerate, zip, bool, np.isnan, np.float32, np.float64)},
    **{getattr(np, name): cast_to(np.dtype(name)) for name in _SCALARS},
    **{getattr(np, name): _from_c(name) for name in ("sqrt", "exp", "log", "log1p", "log2")},
    abs: lambda value: cast_to(_dtype(type(value)))(abs(value)),
    float: lambda value: value if isinstance(value, np.floating) else np.float64(value),
    int: lambda value: value if isinstance(value, np.integer) else _int64(value),
    min: _extreme(min),
    max: _extreme(max),
    range: _range,
}
