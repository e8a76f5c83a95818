"""Commands about searches."""

from typing import Annotated

import typer

from recsim.cli import options
from recsim.cli.answers import show_items, show_list
from recsim.cli.options import DEFAULT_DB, Count, Db, Json
from recsim.cli.withdrawing import Undo, show_done

commands = typer.Typer()


@commands.command()
def related(
    query: str,
    n: Count = 5,
    popularity_weight: Annotated[
        float | None, typer.Option(help="From 0 to 1. By default, the build's.")
    ] = None,
    items: Annotated[bool, typer.Option("--items", help="Show what searchers clicked.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show searches related to a query."""
    with options.serving(db) as rec:
        if items:
            show_items(rec.store, rec.items_for_query(query, n), f'Clicked for "{query}"', as_json)
        else:
            entries = rec.related_queries(query, n, popularity_weight=popularity_weight)
            show_list(entries, f'Related to "{query}"', as_json)


@commands.command()
def complete(prefix: str, n: Count = 5, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Show the searches that a half-typed one may become."""
    with options.serving(db) as rec:
        show_list(rec.complete_query(prefix, n), f'Completions of "{prefix}"', as_json)


@commands.command()
def block(
    queries: list[str], undo: Undo = False, db: Db = DEFAULT_DB, as_json: Json = False
) -> None:
    """Stop suggesting these searches, at once."""
    with options.opened(db) as store:
        (store.unblock_query if undo else store.block_query)(*queries)
    show_done("unblocked" if undo else "blocked", queries, as_json)


@commands.command()
def block_word(
    words: list[str], undo: Undo = False, db: Db = DEFAULT_DB, as_json: Json = False
) -> None:
    """Stop suggesting any search that holds these words, at once."""
    with options.opened(db) as store:
        (store.unblock_word if undo else store.block_word)(*words)
    show_done("unblocked" if undo else "blocked", words, as_json)
