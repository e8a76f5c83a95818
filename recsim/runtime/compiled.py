"""How recsim declares its kernels."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from recsim.runtime.jit.dispatcher import Kernel


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, to run without the GIL and to be kept on disk."""
    return cast(Function, Kernel(function, nogil=True))


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """A named part of a kernel, which LLVM inlines into it."""
    return cast(Function, Kernel(function, forceinline=True))


def bare_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that allocates nothing, and so need not count references to each array it passes."""
    return Kernel(function, nogil=True, _nrt=False)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of one kernel, pasted into it before its types are worked out."""
    return numba.njit(inline="always")(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock an array. Numba would compile a kernel again for each mix of locked and writable."""
    array.setflags(write=False)
    return array
