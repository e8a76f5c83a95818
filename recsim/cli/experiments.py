"""Commands for experiments."""

import typer

commands = typer.Typer()
