"""A first look: a synthetic shop, from import to answers."""

from typing import TYPE_CHECKING

import typer

from recsim.cli import builds, importing, options
from recsim.cli.answers import name_of, show_items, show_list
from recsim.cli.options import DEFAULT_DB, Db
from recsim.cli.output import say
from recsim.errors import InputError

if TYPE_CHECKING:
    from recsim.demo import Shop
    from recsim.store.store import Store

commands = typer.Typer()

_USER = "user-17"
_QUERY = "tent"


@commands.command()
def demo(db: Db = DEFAULT_DB) -> None:
    """Import a synthetic shop, rebuild, and show some answers."""
    from recsim import job
    from recsim.demo import shop
    from recsim.serving.recommender import Recommender

    data = shop()
    with options.opened(db, stages=True) as store:
        _fill(store, data)
        say(builds.summary_of(job.rebuild(store)) + "\n")
    with options.opened(db) as store, Recommender(store, timeout=60) as rec:
        item = data.items.item.iloc[0]
        show_items(store, rec.similar_items(item, 5), f"Like {name_of(store, item)}")
        show_items(store, rec.bought_together(item, 5), f"Bought with {name_of(store, item)}")
        best = rec.recommend(_USER, 5)
        show_items(store, best, f"For {_USER}")
        show_items(store, rec.explain(_USER, best[0].id)[:3], f"Why {name_of(store, best[0].id)}")
        show_items(store, rec.buy_again(_USER, 5), f"To buy again, for {_USER}")
        viewed, carted = data.items.item.iloc[[24, 28]]
        visit = f"viewed {name_of(store, viewed)} and put {name_of(store, carted)} in the cart"
        next_steps = rec.recommend(history=[(viewed, "view"), (carted, "cart")], n=5)
        show_items(store, next_steps, f"For a visitor who {visit}")
        show_list(rec.related_queries(_QUERY), f'Searches related to "{_QUERY}"')
    say("All of this is synthetic. Keep your own data in another database, named with --db.")


def _fill(store: "Store", data: "Shop") -> None:
    is_new = store.schema_version() is None
    if not is_new and set(store.titles(data.items.item).values()) != set(data.items.title):
        raise InputError(
            "This database is already in use, and the demo would mix synthetic data into it. "
            "Name a new one: recsim demo --db demo.db"
        )
    store.migrate()
    for subject in "items", "ratings", "events", "searches":
        report = getattr(store, f"add_{subject}")(getattr(data, subject))
        say(importing.summary_of(subject, report))
