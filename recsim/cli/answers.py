"""Commands that ask the live build a question."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recsim.cli import options
from recsim.cli.options import DEFAULT_DB, Allow, Count, Db, Deny, Fallback, Json, Method, Where
from recsim.cli.output import show, show_rows

if TYPE_CHECKING:
    from recsim.data.scored import Scored
    from recsim.store.store import Store

commands = typer.Typer()
similar = typer.Typer(help="Show the items or users most like one.", no_args_is_help=True)
commands.add_typer(similar, name="similar")


@commands.command()
def recommend(
    user: Annotated[str | None, typer.Argument(help="Leave it out for a visitor.")] = None,
    history: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ITEM[:TYPE]", help="What a visitor did, as in sku-1:cart. Repeatable."
        ),
    ] = None,
    n: Count = 10,
    method: Method = "items",
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    max_per: options.MaxPer = None,
    boost: options.Boost = None,
    pin: options.Pin = None,
    fallback: Fallback = True,
    build: options.BuildName = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show the best items for a user."""
    rules = options.rules_of(
        allow=allow, deny=deny, where=where, max_per=max_per, boost=boost, pin=pin
    )
    with options.serving(db, name=build) as rec:
        visit = _visit(history) if history else None
        entries = rec.recommend(user, n, fallback=fallback, method=method, history=visit, **rules)
        show_items(rec.store, entries, f"For {f'user {user}' if user else 'a visitor'}", as_json)


@similar.command("items")
def similar_items(
    item: str,
    n: Count = 10,
    method: Method = "items",
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    max_per: options.MaxPer = None,
    boost: options.Boost = None,
    pin: options.Pin = None,
    fallback: Fallback = True,
    build: options.BuildName = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show the items most like this one."""
    rules = options.rules_of(
        allow=allow, deny=deny, where=where, max_per=max_per, boost=boost, pin=pin
    )
    with options.serving(db, name=build) as rec:
        entries = rec.similar_items(item, n, fallback=fallback, method=method, **rules)
        show_items(rec.store, entries, f"Like {name_of(rec.store, item)}", as_json)


@similar.command("users")
def similar_users(user: str, n: Count = 10, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Show the users most like this one."""
    with options.serving(db) as rec:
        show_list(rec.similar_users(user, n), f"Like user {user}", as_json)


@commands.command()
def explain(
    user: str, item: str, method: Method = "items", db: Db = DEFAULT_DB, as_json: Json = False
) -> None:
    """Show what each of a user's past items adds to an item's score."""
    with options.serving(db) as rec:
        entries = rec.explain(user, item, method)
        total = sum(entry.score for entry in entries)
        heading = f"{name_of(rec.store, item)} scores {total:.4f} for user {user}, from"
        if method == "users":
            show_list(entries, heading, as_json)
        else:
            show_items(rec.store, entries, heading, as_json)


@commands.command()
def predict(user: str, item: str, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Estimate the rating that a user would give an item."""
    with options.serving(db) as rec:
        rating = rec.predict(user, item)
    show({"user": user, "item": item, "rating": rating}, f"{rating:.2f}", as_json)


def _visit(steps: list[str]) -> list[Any]:
    """An id may hold a colon too, so only a known type is taken for one."""
    from recsim.data.events import KNOWN_TYPES, type_named

    split = ((step, *step.rpartition(":")[::2]) for step in steps)
    return [
        (item, own) if item and type_named(own) in KNOWN_TYPES else step
        for step, item, own in split
    ]


def show_list(entries: Sequence["Scored"], heading: str, as_json: bool = False) -> None:
    show_rows([entry._asdict() for entry in entries], heading, as_json)


def show_items(
    store: "Store", entries: Sequence["Scored"], heading: str, as_json: bool = False
) -> None:
    titles = store.titles([str(entry.id) for entry in entries if entry.id is not None])
    rows = [
        {
            "id": id_,
            "title": "(hidden)" if id_ is None else titles.get(str(id_)),
            "score": score,
            "source": source,
        }
        for id_, score, source in entries
    ]
    show_rows(rows, heading, as_json)


def name_of(store: "Store", item: Any) -> str:
    return store.titles([str(item)]).get(str(item)) or f"item {item}"
