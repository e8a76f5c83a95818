"""Every error that recsim raises."""

from collections.abc import Iterable


class RecsimError(Exception):
    """The base of all of recsim's errors."""


class InputError(RecsimError, ValueError):
    """A file, a row or an argument can't be used as it is."""


class ConfigError(InputError):
    """A setting is unknown or out of range."""


class LimitError(InputError):
    """The request is past one of the stated limits."""


class MissingExtraError(RecsimError, ImportError):
    """The feature needs an optional dependency."""


class NotBuiltError(RecsimError):
    """There is no build yet, or the build lacks the part that the question needs."""


class DamagedBuildError(RecsimError):
    """A stored build fails its checksum, or has a format that this release can't read."""


class BuildRefusedError(RecsimError):
    """The new build failed the check before publishing. The live one stays."""


class RebuildRunningError(RecsimError):
    """Another rebuild holds the lock."""


class DatabaseError(RecsimError):
    """The database can't be reached, or refused the work."""


class SchemaError(DatabaseError):
    """The database's tables are missing, too old or too new for this release."""


class ClusterError(RecsimError):
    """The Dask cluster can't be reached, or can't finish the work."""


class FileError(RecsimError, OSError):
    """A file can't be written."""


def nearest_hint(name: object, known: Iterable[str]) -> str:
    """The sentence that follows "there is no such name"."""
    from difflib import get_close_matches

    names = sorted(known)
    close = get_close_matches(str(name), names, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(names)}."
