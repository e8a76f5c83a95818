"""Commands that measure: how good the lists are, which settings do better, what a build holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from recsim.cli import options
from recsim.cli.options import DEFAULT_DB, ConfigFile, Count, Db, Json, Method
from recsim.cli.output import say, show
from recsim.cli.progress import narrating
from recsim.runtime.files import replacing

commands = typer.Typer()

RatingsFile = Annotated[
    Path | None, typer.Argument(help="A ratings file, to read instead of the database.")
]
EventsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="An event log, to read instead of the database.")
]
ItemsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A catalogue, instead of the database's.")
]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")]


@commands.command()
def evaluate(
    ratings: RatingsFile = None,
    events: EventsFile = None,
    items: ItemsFile = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows to score against, not a split.")
    ] = None,
    split: Annotated[
        str, typer.Option(help="auto, order, session, newest, time or random.")
    ] = "auto",
    searches: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A query log, instead of the database's.")
    ] = None,
    n: Count = 20,
    method: Method = "items",
    seed: Annotated[int, typer.Option(help="For the split.")] = 0,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Score settings on held-out data, beside the best simple rival."""
    from recsim.evaluation import run

    with _source(ratings, events, db) as source:
        result = run.evaluate(
            source,
            config,
            test,
            n,
            events=events,
            items=items,
            searches=searches,
            split=cast(run.SplitName, split),  # The library checks it.
            method=method,
            seed=seed,
        )
    show(result.to_dict(), str(result), as_json)


@commands.command()
def tune(
    ratings: RatingsFile = None,
    events: EventsFile = None,
    items: ItemsFile = None,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="How long to search.")] = 60,
    output: Output = Path("tuned.toml"),
    n: Count = 20,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Compare a few rankings, and write the best settings as TOML."""
    from recsim.evaluation.tuning import search_settings

    with replacing(output) as temporary, _source(ratings, events, db) as source:
        temporary.touch()  # A wrong path fails before the search, not after it.
        found = search_settings(source, budget, events=events, items=items, config=config, n=n)
        text = f"# {found.summary}\n{found.config.to_toml()}"
        temporary.write_text(text, encoding="utf-8")
    show(found.config.given(), text.rstrip(), as_json)
    say(f"Wrote {output}. Use it with: recsim rebuild --config {output}")


@commands.command()
def report(
    output: Output = Path("report.html"),
    accuracy: Annotated[
        bool, typer.Option(help="Measure accuracy, which takes about as long as a rebuild.")
    ] = True,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write an HTML page on the live build."""
    from recsim.evaluation.report import write_report

    with options.opened(db, stages=True) as store:
        write_report(store, output, accuracy=accuracy)
    show({"to": output}, f"Wrote {output}.", as_json)


@contextmanager
def _source(ratings: Path | None, events: Path | None, db: str) -> Iterator[Any]:
    """The store, unless a file of ratings or events is named."""
    if ratings or events:
        with narrating():
            yield ratings
    else:
        with options.opened(db, stages=True) as store:
            yield store
