"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsim.errors import FileError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if all goes well."""
    target = Path(path)
    # It keeps the suffix, from which writers choose a format.
    temporary = target.parent / f".{secrets.token_hex(4)}.{target.name}"
    try:
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror or error}.") from error
