"""The command line: thin commands over the library, which each imports only when it runs."""

import atexit
import gc
import sys

import typer

from recsim import errors
from recsim.cli import (
    analysis,
    answers,
    builds,
    compiling,
    demo,
    experiments,
    export,
    grouping,
    importing,
    searches,
    shop_lists,
    withdrawing,
)
from recsim.cli.output import say

# Codes that a script can act on. 7 is that of a stale build.
_EXIT_CODES: dict[type[Exception], int] = {
    errors.BuildRefusedError: 3,
    errors.RebuildRunningError: 4,
    errors.DatabaseError: 5,
    errors.ClusterError: 5,
    errors.NotBuiltError: 6,
    errors.DamagedBuildError: 6,
    errors.RecsimError: 2,  # Like any other mistake in how a command was called.
}

app = typer.Typer(
    help="A recommender engine: import orders, events or ratings, then rebuild, and ask.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's help takes longer to import than everything else here.
    rich_markup_mode=None,
    # Its tracebacks would show local variables, and so database passwords.
    pretty_exceptions_enable=False,
)
for module in (
    demo,
    importing,
    builds,
    compiling,
    answers,
    shop_lists,
    searches,
    export,
    analysis,
    experiments,
    grouping,
    withdrawing,
):
    app.add_typer(module.commands)


def main() -> None:
    # Collecting among the libraries' objects, as they load and at exit, is a fifth of a small job.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except errors.RecsimError as error:
        say(f"Error: {error}")
        sys.exit(next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)))
