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
        help="""Such as brand=acme, 'brand!=acme' or 'price<=50', or JSON. Repeatable.""",
    ),
]
MaxPer = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=COUNT", help="Such as brand=2, for two of a brand. Repeatable."),
]
Boost = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE:FACTOR", help="Such as brand=acme:1.5. Repeatable."),
]
Pin = Annotated[
    list[str] | None, typer.Option(metavar="ITEM", help="Put this item first. Repeatable.")
]
BuildName = Annotated[
    str, typer.Option("--build", metavar="NAME", help="Which live build answers.")
]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]


@contextmanager
def opened(db: str, *, stages: bool = False) -> Iterator["Store"]:
    from recsim.store.store import Store

    url = db if "://" in db else f"sqlite:///{Path(db).expanduser()}"
    with narrating(stages=stages), closing(Store(url)) as store:
        yield store


@contextmanager
def serving(db: str, *, stages: bool = False, name: str = "default") -> Iterator["Recommender"]:
    from recsim.serving.recommender import Recommender

    # Nobody waits on a command as on a web page, so it gives a slow database its time.
    with opened(db, stages=stages) as store, Recommender(store, name=name, timeout=60) as rec:
        yield rec


def rules_of(
    *,
    where: list[str] | None = None,
    max_per: list[str] | None = None,
    boost: list[str] | None = None,
    **ids: list[str] | None,
) -> dict[str, Any]:
    """A list's keyword arguments, from those of its options that were given."""
    rules: dict[str, Any] = {"where": where_of(where), "max_per": {}, "boost": {}, **ids}
    for rule in max_per or []:
        name, count = pair_of(rule, "--max-per")
        if not count.isdecimal():
            raise InputError(f"--max-per {rule}: write it as NAME=COUNT, such as brand=2.")
        rules["max_per"][name] = int(count)
    for rule in boost or []:
        try:
            name, rest = rule.split("=", 1)
            value, factor = rest.rsplit(":", 1)
            rules["boost"].setdefault(name, {})[value] = float(factor)
        except ValueError:
            raise InputError(f"--boost {rule}: write it as in brand=acme:1.5.") from None
    return {name: rule for name, rule in rules.items() if rule}


def where_of(rules: list[str] | None) -> dict[str, Any]:
    """Several values for one attribute mean any of them, or with != none of them."""
    listed: dict[str, Any] = {}
    limits: dict[str, Any] = {}
    given: dict[str, Any] = {}
    for rule in rules or []:
        if rule.startswith("{"):
            try:
                given |= json.loads(rule)
            except ValueError as error:
                raise InputError(f"--where {rule}: this is not JSON: {error}") from None
        elif "=" not in rule:
            raise InputError(f"--where {rule}: write it with =, !=, <= or >=, as in price<=50.")
        else:
            name, value = pair_of(rule, "--where")
            if name.endswith(("<", ">")):
                limits.setdefault(name[:-1], {})["max" if name[-1] == "<" else "min"] = value
            elif name.endswith("!"):
                limits.setdefault(name[:-1], {}).setdefault("not", []).append(value)
            else:
                listed.setdefault(name, []).append(value)
    for name in listed.keys() & limits.keys():
        raise InputError(f"--where: give {name} either values with =, or rules with != <= >=.")
    return listed | limits | given


def pair_of(text: str, option: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{option} {text}: write it as NAME=VALUE.")
    return name, value
