"""Commands for the lists of a shop's pages."""

import typer

commands = typer.Typer()
