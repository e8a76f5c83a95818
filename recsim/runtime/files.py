"""Files that appear whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsim.errors import FileError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if all goes well.

    Nobody can read the new file who couldn't read the old one.
    """
    target = Path(path)
    # It keeps the suffix, from which writers choose a format.
    temporary = target.parent / f".{secrets.token_hex(4)}.{target.name}"
    try:
        try:
            if old := target.stat() if target.is_file() else None:
                temporary.touch(0o600)
            yield temporary
            if old:
                _give_access(temporary, old)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror or error}.") from error


def _give_access(path: Path, like: os.stat_result) -> None:
    mode, now = stat.S_IMODE(like.st_mode), path.stat()
    if (now.st_uid, now.st_gid) != (like.st_uid, like.st_gid):
        try:  # Only root can give a file away.
            os.chown(path, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG
    path.chmod(mode)
