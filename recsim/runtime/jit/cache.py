"""Compiled code on disk: one file for each kernel and argument types.

Numba's own cache ignores a folder that it can't write to, misses a change in another file that a
kernel inlines, and has an index over which two processes can race.
"""

import atexit
import hashlib
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from recsim.errors import FileError
from recsim.runtime.files import replacing
from recsim.runtime.progress import compiler_log

_DIGEST_BYTES = 8
_LONGEST_COMPILE_SECONDS = 20
_COMPILER = "compiled.py", "jit/linking.py"  # They decide what code is made.

write_errors: list[str] = []


@cache
def folders() -> list[Path]:
    """Code is read from any of these, and written to the first that allows it."""
    chosen, package = os.environ.get("NUMBA_CACHE_DIR"), Path(__file__).parents[2]
    found = [Path(chosen, "recsim").absolute() if chosen else package / "__pycache__"]
    with suppress(KeyError, RuntimeError):  # The user has no home.
        if not _is_writable(found[0]) and (own := user_cache_path("recsim-code")).is_absolute():
            found.append(own)
    return found


def writable_folder() -> Path | None:
    return next(filter(_is_writable, folders()), None)


def folder_to_share() -> Path:
    """For another process to write to. Where nothing else is writable, a private, temporary one."""
    if (folder := writable_folder()) is None:
        folders().append(folder := Path(tempfile.mkdtemp(prefix="recsim-")))
        owner = os.getpid()
        atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    return folder


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK | os.X_OK)


class CodeCache(NullCache):
    """A damaged file or a full disk costs a compilation, and fails no call."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def holds(self, types: tuple[Any, ...]) -> bool:
        return bool(self._files(types))

    def is_empty(self) -> bool:
        return not any(any(folder.glob(self._name(None, self._stamp))) for folder in folders())

    @contextmanager
    def claimed(self, types: tuple[Any, ...]) -> Iterator[None]:
        """Wait while another process compiles the same, as its result will do."""
        with ExitStack() as claim:
            with suppress(OSError, ImportError):
                if not self.holds(types) and (folder := writable_folder()):
                    path = (folder / self._name(types, "claim")).with_suffix(".lock")
                    _lock(claim.enter_context(path.open("a")))
            yield

    def load_overload(self, types: tuple[Any, ...], context: Any) -> Any:
        # Running needs only this. The rest of the compiler would take longer to load than the code.
        rtsys.initialize(context)
        for path in self._files(types):
            try:
                content = path.read_bytes()
                if content[:_DIGEST_BYTES] == _digest(body := content[_DIGEST_BYTES:]):
                    return CompileResult._rebuild(context, *pickle.loads(body))
            except Exception as error:  # Unpickling can raise anything.
                compiler_log.debug("Could not load %s: %s", path, error)
        return None

    def save_overload(self, types: tuple[Any, ...], result: Any) -> None:
        if (folder := writable_folder()) is None or result.library.has_dynamic_globals:
            return
        body, path = dumps(result._reduce()), folder / self._name(types, self._stamp)
        try:
            with replacing(path) as temporary:
                temporary.write_bytes(_digest(body) + body)
            for outdated in set(folder.glob(self._name(types, "*"))) - {path}:
                outdated.unlink(missing_ok=True)
        except (FileError, OSError) as error:
            compiler_log.debug("Could not keep the compiled code: %s", error)
            write_errors.append(str(error))

    def _files(self, types: tuple[Any, ...]) -> list[Path]:
        name = self._name(types, self._stamp)
        return [folder / name for folder in folders() if os.access(folder / name, os.R_OK)]

    def _name(self, types: tuple[Any, ...] | None, stamp: str) -> str:
        """Without types, a pattern for all."""
        processor = cpu_target.target_context.codegen().magic_tuple()
        machine = _hex((processor, sys.implementation.cache_tag))
        signature = "*" if types is None else _hex(list(map(_described, types)))
        name = f"{self._function.__module__}.{self._function.__name__}"
        return f"{name}-{machine}-{signature}-{stamp}.nbc"

    @cached_property
    def _stamp(self) -> str:
        ours = (_source(str(Path(__file__).parents[1] / name)) for name in _COMPILER)
        parts = numba.__version__, np.__version__, *ours, *_ingredients(self._function, set())
        return _hex(parts)


def _lock(file: IO[str]) -> None:
    """Until the file is closed. It is not worth waiting long for: the holder may be stopped."""
    import fcntl

    deadline = time.monotonic() + _LONGEST_COMPILE_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.01)


def _described(kind: Any) -> object:
    """A named tuple's own text leaves out its fields."""
    members = getattr(kind, "types", ())
    return str(kind), getattr(kind, "fields", None), *map(_described, members)


def _ingredients(value: Any, seen: set[FunctionType]) -> Iterator[object]:
    """The source files and the constants that go into a function's machine code."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # Or an intrinsic's.
    if isinstance(value, FunctionType):
        if value not in seen:
            seen.add(value)
            yield _source(value.__code__.co_filename)
            enclosed = (cell.cell_contents for cell in value.__closure__ or ())
            for used in *_globals_of(value.__code__, value.__globals__), *enclosed:
                yield from _ingredients(used, seen)
    elif isinstance(value, int | float | str | tuple | np.generic):
        yield value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.tobytes()
    elif isinstance(value, type):
        yield getattr(value, "_fields", None)


def _globals_of(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    for used in (namespace[name] for name in code.co_names if name in namespace):
        yield used
        if isinstance(used, ModuleType) and used.__name__.startswith("recsim."):
            yield from (vars(used)[name] for name in code.co_names if name in vars(used))


@cache
def _source(path: str) -> bytes:
    try:
        return _digest(Path(path).read_bytes())
    except OSError:  # Nothing then says that kept code is current, so none is found.
        return os.urandom(_DIGEST_BYTES)


def _hex(value: object) -> str:
    return _digest(repr(value).encode()).hex()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_DIGEST_BYTES]
