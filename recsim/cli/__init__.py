"""The command line: thin commands over the library, which each imports only when it runs."""

import atexit
import gc

import typer

from recsim.cli import analysis, answers, builds, demo, export, grouping, importing, withdrawing
from recsim.cli.exits import reporting_errors

app = typer.Typer(
    help="A recommender engine: import ratings, rebuild, and ask.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's help takes longer to import than everything else here.
    rich_markup_mode=None,
    # Its tracebacks would show local variables, and so database passwords.
    pretty_exceptions_enable=False,
)
for module in demo, importing, builds, answers, export, analysis, grouping, withdrawing:
    app.add_typer(module.commands)


def main() -> None:
    # Collecting among the libraries' objects, as they load and at exit, is a fifth of a small job.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with reporting_errors():
        app()
