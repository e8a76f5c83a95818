"""The command that compiles ahead of time."""

import typer

commands = typer.Typer()
