"""The expected types are Numba's own, and the expected values those of compiled code."""

import operator
from itertools import product

import numpy as np
import pytest
from numba import typeof
from numba.core.registry import cpu_target

from recsim.runtime.compiled import kernel
from recsim.runtime.jit.arithmetic import OPERATORS
from recsim.runtime.jit.interpreter import interpret

pytestmark = pytest.mark.slow

WHOLE = [np.bool_, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.uint64, np.int64, int]
EVERY = [*WHOLE, np.float32, np.float64]


@pytest.mark.parametrize(
    ("name", "operation", "operands"),
    [
        ("Add", operator.add, [EVERY, EVERY]),
        ("Sub", operator.sub, [EVERY, EVERY]),
        ("Mult", operator.mul, [EVERY, EVERY]),
        ("Div", operator.truediv, [EVERY, EVERY]),
        ("FloorDiv", operator.floordiv, [EVERY, EVERY]),
        ("Mod", operator.mod, [EVERY, EVERY]),
        ("BitAnd", operator.and_, [WHOLE, WHOLE]),
        ("BitOr", operator.or_, [WHOLE, WHOLE]),
        ("BitXor", operator.xor, [WHOLE, WHOLE]),
        ("LShift", operator.lshift, [WHOLE, WHOLE]),
        ("RShift", operator.rshift, [WHOLE, WHOLE]),
        ("USub", operator.neg, [EVERY]),
        ("Invert", operator.invert, [WHOLE]),
    ],
)
def test_each_operator_gives_the_type_that_numba_does(name, operation, operands):
    cpu_target.target_context.refresh()
    wrong = []
    for kinds in product(*operands):
        values = [kind(1) for kind in kinds]
        types = tuple(map(typeof, values))
        expected = cpu_target.typing_context.resolve_function_type(operation, types, {}).return_type
        if typeof(OPERATORS[name](*values)) != expected:
            wrong.append((types, expected))
    assert wrong == []


@kernel
def mixed(reals, wholes, keys, out, bits, small):
    for at in range(len(reals)):
        real, whole, key = reals[at], wholes[at], keys[at]
        out[at, 0], out[at, 1] = real * 0.7, np.log(real) * np.exp(-real)
        out[at, 2], out[at, 3] = real ** np.float32(0.3), real**2 + np.sqrt(real) / whole
        out[at, 4], out[at, 5] = max(real, 0.1) * real, np.log(abs(whole) + 1) + np.log1p(real)
        bits[at, 0], bits[at, 1] = whole * 2_654_435_761 * 2_654_435_761, (whole + whole) // 7
        bits[at, 2], bits[at, 3] = key - np.uint64(whole) >> np.uint64(3), ~key % np.uint64(9)
        small[at] += whole


def test_rounding_and_overflow_are_those_of_compiled_code():
    def results(call):
        random, size = np.random.default_rng(0), 2_000
        reals = random.lognormal(0, 2, size).astype(np.float32)
        wholes = random.integers(-(2**31) + 1, 2**31, size, np.int32)
        keys = random.integers(0, 2**64, size, np.uint64)
        outputs = np.zeros((size, 6)), np.zeros((size, 4), np.int64), np.ones(size, np.int8)
        call(reals, wholes, keys, *outputs)
        return outputs

    uncompiled = results(lambda *arguments: interpret(mixed.py_func, arguments, lambda: False))
    for found, expected in zip(uncompiled, results(mixed), strict=True):
        np.testing.assert_array_equal(found, expected)
