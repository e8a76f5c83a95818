"""What happens when a kernel is called with types that it has no machine code for."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from recsim.runtime.jit import background, cache
from recsim.runtime.jit.linking import optimising_once
from recsim.runtime.progress import compiler_log

Types = tuple[Any, ...]

_POLL_SECONDS = 0.02


class _Allowance:
    """Time for uncompiled calls: a second, then a quarter of the clock. Past it, calls wait.

    So a large call or heavy traffic loses little, and leaves the processor to the compiler.
    """

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self._seconds, self._as_of = 1.0, time.monotonic()

    def left(self) -> float:
        return min(1.0, self._seconds + (time.monotonic() - self._as_of) / 4)

    def spend(self, seconds: float) -> None:
        self._seconds, self._as_of = self.left() - seconds, time.monotonic()


_allowance = _Allowance()
_postponed: ContextVar[list[tuple[Kernel, Types]] | None] = ContextVar("postponed", default=None)


class Kernel(CPUDispatcher):
    """Numba calls `compile` only on a miss, so a compiled call costs nothing more."""

    # A process that has waited for the compiler once is a job, and wants full speed from then on.
    may_postpone = True

    def __init__(self, function: Any, **options: Any) -> None:
        options |= {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        super().__init__(function, {}, options)
        self._cache: cache.CodeCache = cache.CodeCache(function)
        compiler = self._compiler  # type: ignore[attr-defined]
        compiler.compile = partial(self._translate, compiler.compile)
        self.expected: dict[Types, background.CompilerProcess] = {}

    def __reduce__(self) -> Any:
        return self.py_func.__qualname__

    @property
    def _numba_type_(self) -> Any:
        return self._as_callee._numba_type_

    @cached_property
    def _as_callee(self) -> Any:
        """Other kernels call a version without the wrapper that Python needs."""
        return CPUDispatcher(self.py_func, {}, self.targetoptions | {"no_cpython_wrapper": True})

    def compile(self, types: Any) -> Any:
        postponed = _postponed.get()
        if self._is_on_its_way(types):
            return partial(self._call_uncompiled, types)
        if postponed is not None and not self._is_ready(types):
            postponed.append((self, types))
            return partial(self._call_uncompiled, types)
        return self._load_or_compile(types)

    def _load_or_compile(self, types: Types) -> Any:
        # Numba's lock first, so that no fork happens while the claim is held.
        with (
            global_compiler_lock,
            self._cache.claimed(types),
        ):
            return super().compile(types)

    def _is_ready(self, types: Types) -> bool:
        return types in self.overloads or self._cache.holds(types)

    def _is_on_its_way(self, types: Types) -> bool:
        process = self.expected.get(types)
        return process is not None and process.is_running() and not self._is_ready(types)

    def _call_uncompiled(self, types: Types, *arguments: Any) -> Any:
        from recsim.runtime.jit.interpreter import NotInterpretedError, interpret

        began = time.thread_time()

        def should_stop() -> bool:
            return time.thread_time() - began > _allowance.left() or self._is_ready(types)

        try:
            if _allowance.left() > 0:
                return interpret(self.py_func, arguments, should_stop)
        except NotInterpretedError as reason:
            compiler_log.debug("%s waits for its machine code: %s", self, reason)
        finally:
            _allowance.spend(time.thread_time() - began)
        while self._is_on_its_way(types):
            time.sleep(_POLL_SECONDS)
        return self._load_or_compile(types)(*arguments)

    def _translate(self, translate: Any, *signature: Any) -> Any:
        if Kernel.may_postpone:
            Kernel.may_postpone = False
            compiler_log.info("Compiling for this machine. Later runs reuse the result.")
        with optimising_once(self.targetctx):
            return translate(*signature)


@contextmanager
def compiling_in_background() -> Iterator[None]:
    """The kernels that the block calls run uncompiled, until another process has compiled them."""
    if not (Kernel.may_postpone and background.can_start()):
        yield
        return
    postponed: list[tuple[Kernel, Types]] = []
    token = _postponed.set(postponed)
    try:
        yield
    finally:
        _postponed.reset(token)
    if not (wanted := list(dict.fromkeys(postponed))):
        return
    with suppress(OSError):
        calls = [partial(kernel.compile, types) for kernel, types in wanted]
        process = background.CompilerProcess(calls, cache.folder_to_share())
        for kernel, types in wanted:
            kernel.expected[types] = process
        _allowance.renew()
    for kernel, types in wanted:
        kernel.compile(types)  # Here and now, if the process could not be started.


def compile_ahead(rehearsal: Callable[[], None], *, unless_compiled: Any) -> None:
    """Have another process make this call, if a kernel that it needs has no code yet."""
    if Kernel.may_postpone and background.can_start() and unless_compiled._cache.is_empty():
        with suppress(OSError):
            background.CompilerProcess([rehearsal], cache.folder_to_share())


if hasattr(os, "register_at_fork"):  # A child can't finish what another thread was compiling.
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock.release,
    )
