"""Runs a kernel's own source in Python, for the seconds until its machine code is ready.

The source is rewritten to use Numba's arithmetic. A run can be given up at any point, on meeting
what it doesn't know or on taking too long, and then leaves its arguments as they were.
"""

import ast
import builtins
import inspect
import textwrap
import threading
import time
from collections.abc import Callable
from functools import cache, reduce
from types import FunctionType
from typing import Any

import numpy as np

from recsim.runtime.jit.arithmetic import FUNCTIONS, OPERATORS, cast_to
from recsim.runtime.simd import IN_PYTHON

_TURNS_A_CHECK = 500
_ALLOCATORS = np.empty, np.zeros, np.ones, np.full, np.empty_like, np.zeros_like
_METHODS = "view", "copy"


class NotInterpretedError(Exception):
    """The call has had no effect, and needs the compiled kernel."""


class _Run:
    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self.should_stop, self.turns = should_stop, 0
        self.own: dict[int, np.ndarray] = {}  # The arrays that it made.
        self.overwritten: list[tuple[np.ndarray, Any, Any]] = []


_run = _Run(bool)
_one_at_a_time = threading.Lock()


def interpret(function: Any, arguments: Any, should_stop: Callable[[], bool]) -> Any:
    global _run
    # With a limit, since a fork may have left the lock's holder behind.
    if not _one_at_a_time.acquire(timeout=1):
        raise NotInterpretedError("other calls are before it")
    _run = _Run(should_stop)
    try:
        with np.errstate(all="ignore"):
            return _to_python(_rewritten(function)(*_to_numpy(tuple(arguments))))
    except BaseException as error:
        for array, index, value in reversed(_run.overwritten):
            array[index] = value
        if isinstance(error, Exception):
            raise NotInterpretedError(repr(error)) from error
        raise
    finally:
        _run = _Run(bool)
        _one_at_a_time.release()


def _to_numpy(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_to_numpy, value))
    return np.float64(value) if isinstance(value, float) else value


def _to_python(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_to_python, value))
    return value.item() if isinstance(value, np.generic) else value


def _turn() -> None:
    _run.turns += 1
    if _run.turns % _TURNS_A_CHECK == 0:
        time.sleep(0)  # Or a thread that reads a history would wait 5 ms for each row.
        if _run.should_stop():
            raise TimeoutError


class _Cells:
    """An array to write to. Integers wrap round, and what a caller's array held is noted."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __setitem__(self, index: Any, value: Any) -> None:
        array = self._array
        if id(array) not in _run.own and id(array.base) not in _run.own:
            before = array[index]
            before = before.copy() if isinstance(before, np.ndarray) else before
            _run.overwritten.append((array, index, before))
        try:
            array[index] = value
        except OverflowError:
            array[index] = cast_to(array.dtype)(value)


def _stand_in(called: Any) -> Any:
    """What runs in place of a function that a kernel calls."""

    def allocate(*arguments: Any, **options: Any) -> np.ndarray:
        array = called(*arguments, **options)
        _run.own[id(array)] = array
        return array

    def unknown(*_: Any, **__: Any) -> None:
        raise NotImplementedError(called)

    if hasattr(called, "py_func"):
        return _rewritten(called.py_func)
    if isinstance(called, type) and issubclass(called, tuple):
        return called
    return allocate if called in _ALLOCATORS else (FUNCTIONS | IN_PYTHON).get(called, unknown)


@cache
def _rewritten(function: FunctionType) -> Any:
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    definition, rewriter = tree.body[0], _Rewriter(function)
    if not isinstance(definition, ast.FunctionDef) or definition.name != function.__name__:
        raise NotImplementedError("a source file that has changed")
    definition.decorator_list, definition.returns = [], None
    code = compile(ast.fix_missing_locations(rewriter.visit(tree)), definition.name, "exec")
    exec(code, rewriter.namespace)
    return rewriter.namespace[definition.name]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: FunctionType) -> None:
        self.namespace: dict[str, Any] = {}
        self._locals = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        self._globals = vars(builtins) | function.__globals__

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return self._named(np.float64(node.value)) if isinstance(node.value, float) else node

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        if self._is_global(node):
            return self._named(_to_numpy(self._value_of(node)))
        return self.generic_visit(node)

    visit_Attribute = visit_Name

    def visit_Call(self, node: ast.Call) -> ast.AST:
        called = node.func
        if self._is_global(called):
            node.func = self._named(_stand_in(self._value_of(called)))
        elif isinstance(called, ast.Attribute) and called.attr in _METHODS:
            node.func = self.visit(called)
        else:
            raise NotImplementedError(ast.unparse(called))
        node.args = list(map(self.visit, node.args))
        node.keywords = list(map(self.visit, node.keywords))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self._operation(node.op, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return self._operation(node.op, self.visit(node.operand))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = self._call(_Cells, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, value = node.target, self.visit(node.value)
        if isinstance(target, ast.Name):
            return [ast.Assign([target], self._operation(node.op, _read(target.id), value))]
        assert isinstance(target, ast.Subscript)
        # The place is worked out once.
        index = ast.Subscript(self._named(np.s_), self.visit(target.slice), ast.Load())
        before = ast.Subscript(_read("_array_"), _read("_index_"), ast.Load())
        after = ast.Subscript(self._call(_Cells, _read("_array_")), before.slice, ast.Store())
        return [
            ast.Assign([ast.Name("_array_", ast.Store())], self.visit(target.value)),
            ast.Assign([ast.Name("_index_", ast.Store())], index),
            ast.Assign([after], self._operation(node.op, before, value)),
        ]

    def visit_For(self, node: ast.For | ast.While) -> ast.stmt:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(self._call(_turn)))
        return node

    visit_While = visit_For

    def _is_global(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Attribute):
            return self._is_global(node.value)
        return isinstance(node, ast.Name) and node.id not in self._locals

    def _value_of(self, node: ast.expr) -> Any:
        first, *attributes = ast.unparse(node).split(".")
        return reduce(getattr, attributes, self._globals[first])

    def _operation(self, sign: ast.AST, *operands: ast.expr) -> ast.expr:
        return self._call(OPERATORS[type(sign).__name__], *operands)

    def _call(self, function: Any, *arguments: ast.expr) -> ast.expr:
        return ast.Call(self._named(function), list(arguments), [])

    def _named(self, value: Any) -> ast.Name:
        self.namespace[name := f"_global_{len(self.namespace)}"] = value
        return _read(name)


def _read(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())
