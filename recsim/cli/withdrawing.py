"""Commands that take items, queries and people out of the answers."""

from datetime import timedelta
from enum import StrEnum
from typing import Annotated

import typer

from recsim.cli import options
from recsim.cli.builds import summary_of
from recsim.cli.options import DEFAULT_DB, ConfigFile, Db, Json
from recsim.cli.output import show, show_json
from recsim.errors import InputError

commands = typer.Typer()

Undo = Annotated[bool, typer.Option("--undo", help="Let them back in.")]


class Log(StrEnum):
    searches = "searches"
    events = "events"


@commands.command()
def hide(items: list[str], undo: Undo = False, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Keep items out of every list, at once."""
    with options.opened(db) as store:
        (store.show_item if undo else store.hide_item)(*items)
    show_done("shown" if undo else "hidden", items, as_json)


@commands.command()
def forget(
    users: Annotated[list[str] | None, typer.Argument()] = None,
    item: Annotated[list[str] | None, typer.Option(help="Erase this item. Repeatable.")] = None,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also rebuild now, and drop every older build.")
    ] = False,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Erase users' ratings, events and searches for good."""
    users, items = users or [], item or []
    if not (users or items or purge):
        raise InputError("Name a user, an --item, or --purge for those erased earlier.")
    from recsim.config import load_config

    settings = None if config is None else load_config(config)
    with options.opened(db, stages=True) as store:
        if users:
            store.forget_user(*users)
        if items:
            store.forget_item(*items)
        lines = [f"Erased: {', '.join(users + items)}."] if users or items else []
        if purge:
            from recsim import job

            build = job.purge(store, settings)
            lines += ["The older builds are gone.", *([summary_of(build)] if build else [])]
    show({"users": users, "items": items, "purged": purge}, "\n".join(lines), as_json)


@commands.command()
def prune(
    keep_days: Annotated[float, typer.Option(min=1, max=36_500, help="How many days to keep.")],
    log: Annotated[Log, typer.Argument()] = Log.searches,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Delete old searches, or old events."""
    with options.opened(db) as store:
        deleted = getattr(store, f"prune_{log}")(timedelta(days=keep_days))
    name = "search" if log is Log.searches else "event"
    show({"deleted": deleted}, f"Deleted {deleted:,} rows of the {name} log.", as_json)


@commands.command()
def merge(
    users: list[str],
    into: Annotated[str, typer.Option(metavar="USER", help="Who gets their rows.")],
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Give users' ratings, events and searches to another user."""
    with options.opened(db) as store:
        store.merge_users(users, into=into)
    show({"merged": users, "into": into}, f"Merged into {into}: {', '.join(users)}.", as_json)


@commands.command()
def export_user(user: str, db: Db = DEFAULT_DB, as_json: Json = True) -> None:
    """Print all that is stored about one person, as JSON."""
    with options.opened(db) as store:
        show_json(store.export_user(user))


def show_done(state: str, subjects: list[str], as_json: bool) -> None:
    show({state: subjects}, f"{state.capitalize()}: {', '.join(subjects)}.", as_json)
