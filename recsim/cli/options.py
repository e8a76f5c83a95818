"""The options that several commands share, and what they open."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recsim.cli.progress import narrating
from recsim.errors import InputError

if TYPE_CHECKING:
    from recsim.serving.recommender import Recommender
    from recsim.store.store import Store

DEFAULT_DB = "recsim.db"

Db = Annotated[
    str,
    typer.Option(
        envvar="RECSIM_DB", metavar="URL", help="A database URL, or the path of a SQLite file."
    ),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A TOML file of settings.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Count = Annotated[int, typer.Option("-n", "--n", help="How many entries a list has.")]
if TYPE_CHECKING:
    from recsim.sources import Method as Method
else:  # The library checks the name, and is too slow to import for --help.
    Method = Annotated[str, typer.Option(help="items, users, als or content.")]
Fallback = Annotated[bool, typer.Option(help="Fill a short list with popular items.")]
Allow = Annotated[
    list[str] | None, typer.Option(metavar="ITEM", help="Only this item. Repeatable.")
]
Deny = Annotated[list[str] | None, typer.Option(metavar="ITEM", help="Not this item. Repeatable.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RULE",
        help="""Such as brand=acme, or JSON such as '{"price": {"max": 50}}'. Repeatable.""",
    ),
]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]


@contextmanager
def opened(db: str, *, stages: bool = False) -> Iterator["Store"]:
    from recsim.store.store import Store

    url = db if "://" in db else f"sqlite:///{Path(db).expanduser()}"
    with narrating(stages=stages), closing(Store(url)) as store:
        yield store


@contextmanager
def serving(db: str, *, stages: bool = False) -> Iterator["Recommender"]:
    from recsim.serving.recommender import Recommender

    # Nobody waits on a command as on a web page, so it gives a slow database its time.
    with opened(db, stages=stages) as store, Recommender(store, timeout=60) as recommender:
        yield recommender


def where_of(rules: list[str] | None) -> dict[str, Any]:
    """Several values for one attribute mean any of them."""
    listed: dict[str, Any] = {}
    given: dict[str, Any] = {}
    for rule in rules or []:
        if rule.startswith("{"):
            try:
                given |= json.loads(rule)
            except ValueError as error:
                raise InputError(f"--where {rule}: this is not JSON: {error}") from None
        else:
            name, value = pair_of(rule, "--where")
            listed.setdefault(name, []).append(value)
    return listed | given


def pair_of(text: str, option: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{option} {text}: write it as NAME=VALUE.")
    return name, value
