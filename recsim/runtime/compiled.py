"""How recsim compiles its kernels."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

from recsim.runtime.progress import compiler_log

Function = TypeVar("Function", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):
    """A damaged file or a full disk costs a compilation, and fails no call."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # Unpickling can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception as error:
            compiler_log.debug("Could not keep the compiled code: %s", error)
            # The index is written first, and would name a file that holds older code.
            with suppress(OSError):
                os.unlink(self._cache_file._index_path)


def kernel(function: Function) -> Function:
    """Compile on first call, to run without the GIL and to be kept on disk."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba found no writable folder.
        compiled._cache = _ForgivingCache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """A named part of a kernel, which LLVM inlines into it."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def bare_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that allocates nothing, and so need not count references to each array it passes."""
    compiled: Any = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of one kernel, pasted into it. A `step` is optimised twice, which takes long."""
    return numba.njit(inline="always")(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock an array. Numba would compile a kernel again for each mix of locked and writable."""
    array.setflags(write=False)
    return array


class _CompileNotice(event.Listener):
    """Explains the pause of a first run, once."""

    given = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.given and compiling.data["dispatcher"].__module__.startswith("recsim."):
            self.given = True
            compiler_log.info("Compiling for this machine. Later runs reuse the result.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
