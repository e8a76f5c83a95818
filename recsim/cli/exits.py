"""How a command ends when it fails: one message, and a code that a script can act on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from recsim import errors
from recsim.cli.output import say

STALE = 7
_CODES: dict[type[Exception], int] = {
    errors.BuildRefusedError: 3,
    errors.RebuildRunningError: 4,
    errors.DatabaseError: 5,
    errors.ClusterError: 5,
    errors.NotBuiltError: 6,
    errors.DamagedBuildError: 6,
    errors.RecsimError: 2,  # Like any other mistake in how a command was called.
}


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except errors.RecsimError as error:
        say(f"Error: {error}")
        sys.exit(next(code for kind, code in _CODES.items() if isinstance(error, kind)))
