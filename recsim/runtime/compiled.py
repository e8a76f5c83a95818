"""How recsim compiles its kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, to run without the GIL and to be kept on disk."""
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
    except RuntimeError:  # Numba found no writable folder for its cache.
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))


def step(function: Function) -> Function:
    """A named part of a kernel, which LLVM inlines into it."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))
