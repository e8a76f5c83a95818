"""The command line: thin commands over the library, which each imports only when it runs."""

import typer

from recsim.cli import analysis, answers, builds, demo, export, grouping, importing, withdrawing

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
    from recsim.cli.exits import reporting_errors

    with reporting_errors():
        app()
