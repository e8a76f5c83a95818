"""Commands for the lists of a shop's pages."""

from typing import Annotated

import typer

from recsim.cli import options
from recsim.cli.answers import name_of, show_items, show_list
from recsim.cli.options import DEFAULT_DB, Allow, Boost, Count, Db, Deny, Json, MaxPer, Pin, Where

commands = typer.Typer()

Items = Annotated[list[str], typer.Argument(metavar="ITEM...")]


@commands.command()
def bought_together(
    items: Items,
    n: Count = 10,
    why: Annotated[
        str | None, typer.Option(metavar="ITEM", help="Show what each item adds to this one.")
    ] = None,
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    max_per: MaxPer = None,
    boost: Boost = None,
    pin: Pin = None,
    fallback: options.Fallback = True,
    build: options.BuildName = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show what goes with an item, or with a cart of them."""
    rules = options.rules_of(
        allow=allow, deny=deny, where=where, max_per=max_per, boost=boost, pin=pin
    )
    with options.serving(db, name=build) as rec:
        if why is None:
            entries = rec.bought_together(items, n, fallback=fallback, **rules)
            heading = f"With {', '.join(name_of(rec.store, item) for item in items)}"
        else:
            entries, heading = rec.explain_together(items, why), f"Why {name_of(rec.store, why)}"
        show_items(rec.store, entries, heading, as_json)


@commands.command()
def buy_again(
    user: str,
    n: Count = 10,
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    max_per: MaxPer = None,
    boost: Boost = None,
    pin: Pin = None,
    fallback: Annotated[bool, typer.Option(help="Also show what is not due now.")] = True,
    build: options.BuildName = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show what a user is likely to buy again."""
    rules = options.rules_of(
        allow=allow, deny=deny, where=where, max_per=max_per, boost=boost, pin=pin
    )
    with options.serving(db, name=build) as rec:
        entries = rec.buy_again(user, n, fallback=fallback, **rules)
        show_items(rec.store, entries, f"To buy again, for user {user}", as_json)


@commands.command()
def trending(
    n: Count = 10,
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    max_per: MaxPer = None,
    boost: Boost = None,
    pin: Pin = None,
    fallback: options.Fallback = True,
    build: options.BuildName = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show what sells best now."""
    rules = options.rules_of(
        allow=allow, deny=deny, where=where, max_per=max_per, boost=boost, pin=pin
    )
    with options.serving(db, name=build) as rec:
        show_items(rec.store, rec.trending(n, fallback=fallback, **rules), "Trending", as_json)


@commands.command()
def rerank(
    user: str,
    items: Items,
    where: Where = None,
    boost: Boost = None,
    pin: Pin = None,
    build: options.BuildName = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Put some items in the best order for a user."""
    rules = options.rules_of(where=where, boost=boost, pin=pin)
    with options.serving(db, name=build) as rec:
        show_items(rec.store, rec.rerank(user, items, **rules), f"For user {user}", as_json)


@commands.command()
def users_for_item(
    item: str,
    n: Count = 10,
    new: Annotated[
        bool, typer.Option("--new", help="Only users who have never touched the item.")
    ] = False,
    build: options.BuildName = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show the users to tell about an item."""
    with options.serving(db, name=build) as rec:
        entries = rec.users_for_item(item, n, include_seen=False if new else None)
        show_list(entries, f"Users for {name_of(rec.store, item)}", as_json)
