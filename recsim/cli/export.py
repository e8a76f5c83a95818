"""Whole lists, for backends in other languages."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recsim.cli import options
from recsim.cli.options import DEFAULT_DB, Count, Dask, Db, Fallback, Json, Method, Where
from recsim.cli.output import show
from recsim.errors import InputError
from recsim.runtime.progress import stage

if TYPE_CHECKING:
    import pandas as pd

    from recsim.store.store import Store

commands = typer.Typer()


class Exported(StrEnum):
    recommendations = "recommendations"
    items = "items"
    users = "users"
    bought_together = "bought-together"
    buy_again = "buy-again"


@commands.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="A .csv, .csv.gz or .parquet file.")] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="A table in the database, instead of a file.")
    ] = None,
    lists: Annotated[
        Exported,
        typer.Option(help="Which list of each user or item; items and users are neighbours."),
    ] = Exported.recommendations,
    titles: Annotated[bool, typer.Option("--titles", help="Add the listed items' titles.")] = False,
    n: Count = 10,
    method: Method = "items",
    user: Annotated[
        list[str] | None, typer.Option(help="Only this user's recommendations. Repeatable.")
    ] = None,
    deny: options.Deny = None,
    where: Where = None,
    max_per: options.MaxPer = None,
    boost: options.Boost = None,
    pin: options.Pin = None,
    fallback: Fallback = True,
    dask: Dask = None,
    build: options.BuildName = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write every user's or every item's list to a file or a table."""
    if (file is None) == (table is None):
        raise InputError("Name a file to write, or --table NAME, but not both.")
    rules = options.rules_of(deny=deny, where=where, max_per=max_per, boost=boost, pin=pin)
    if lists is Exported.users and (rules or titles or method != "items"):
        raise InputError("Rules, --method and --titles apply to items, not to --lists users.")
    if user and lists is not Exported.recommendations:
        raise InputError(f"--user applies to recommendations, not to --lists {lists}.")
    if lists in (Exported.bought_together, Exported.buy_again) and method != "items":
        raise InputError(f"--method does not apply to --lists {lists}.")
    from recsim.files.formats.writing import write_frames

    with options.serving(db, stages=True, name=build) as rec, stage("exporting"):
        frames: Iterable[pd.DataFrame]
        if lists is Exported.recommendations:
            frames = rec.recommend_all(
                n, users=user or None, fallback=fallback, method=method, dask=dask, **rules
            )
        elif lists is Exported.items:
            frames = rec.similar_items_all(n, fallback=fallback, method=method, **rules)
        elif lists is Exported.bought_together:
            frames = rec.bought_together_all(n, fallback=fallback, **rules)
        elif lists is Exported.buy_again:
            frames = rec.buy_again_all(n, fallback=fallback, **rules)
        else:
            frames = rec.similar_users_all(n)
        if titles:
            is_by_item = lists in (Exported.items, Exported.bought_together)
            frames = with_titles(rec.store, frames, "neighbour" if is_by_item else "item")
        rows = write_frames(frames, file) if file else rec.store.write_table(str(table), frames)
    show({"rows": rows, "to": file or table}, f"Wrote {rows:,} rows to {file or table}.", as_json)


def with_titles(
    store: "Store", frames: Iterable["pd.DataFrame"], column: str
) -> Iterator["pd.DataFrame"]:
    for frame in frames:
        keys = frame[column].astype(str)
        titles = keys.map(store.titles(keys.unique().tolist()))
        yield frame.assign(title=titles.astype("string"))
