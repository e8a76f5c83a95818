"""Results go to standard output, as a table or as JSON. Everything else goes to standard error."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import typer

# Control characters and text-direction overrides: a title could redraw the terminal with them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: object, *, result: bool = False) -> None:
    typer.echo("\n".join(map(printable, str(text).split("\n"))), err=not result)


def show_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2, default=str))


def show(value: Any, text: str, as_json: bool) -> None:
    if as_json:
        show_json(value)
    else:
        say(text, result=True)


def show_rows(rows: Sequence[Mapping[str, Any]], heading: str, as_json: bool = False) -> None:
    if as_json:
        show_json(rows)
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    typer.secho(printable(heading), bold=True)
    if not rows:
        typer.echo("  (nothing)\n")
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    for name in names:
        is_number = isinstance(rows[0][name], int | float)
        table.add_column(name, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(row[name])) for name in names))
    # In a pipe or a log, a row stays on one line.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
    typer.echo()


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) >= 0.001 or value == 0 else f"{value:.2e}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "" if value is None else printable(value)
