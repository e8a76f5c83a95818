"""Checked data waits here for its transaction, so that a slow source holds no lock."""

import io
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from recsim.errors import FileError

_BYTES_IN_MEMORY = 16 << 20


class Spool:
    """Values in a private, nameless file, which vanishes with the process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115

    def put(self, value: Any) -> int:
        """The place at which `get` finds the value."""
        with _explained():
            place = self._file.seek(0, io.SEEK_END)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return place

    def get(self, place: int) -> Any:
        with _explained():
            self._file.seek(place)
            return pickle.load(self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # On a full disk, closing tries the failed write again.
            self._file.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"Can't use a temporary file: {error.strerror or error}. "
            "Point TMPDIR at a folder with room. Nothing was stored."
        ) from error
