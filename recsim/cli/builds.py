"""Commands for the nightly job and whoever monitors it."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recsim.cli import options
from recsim.cli.options import DEFAULT_DB, ConfigFile, Dask, Db, Json
from recsim.cli.output import say, show
from recsim.errors import InputError

if TYPE_CHECKING:
    from recsim.store.tables.builds import Build

commands = typer.Typer()

Name = Annotated[str, typer.Option(help="Which build, where several are live.")]

_STALE = 7  # The exit code.
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


@commands.command()
def rebuild(
    config: ConfigFile = None,
    force: Annotated[
        bool, typer.Option("--force", help="Publish even if the check fails.")
    ] = False,
    dask: Dask = None,
    name: Name = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Read the data, build, check and publish."""
    from recsim import job

    with options.opened(db, stages=True) as store:
        build = job.rebuild(store, config, force, dask=dask, name=name)
    show(_record(build), "\n".join([summary_of(build), *_findings(build)]), as_json)


@commands.command()
def status(
    max_age: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Exit with 7 if the build is older: 90s, 30m, 26h or 2d."),
    ] = None,
    name: Name = "default",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show the live build: its age, counts, settings and stage times."""
    limit = None if max_age is None else _seconds_of(max_age)
    with options.opened(db) as store:
        builds = [build for build in store.builds() if build.name == name]
    live = next((build for build in builds if build.live), None)
    if live is None:
        from recsim.store.tables.builds import missing

        raise missing(name)
    record: dict[str, Any] = _record(live) | {"kept_builds": [build.id for build in builds]}
    show(record, _status_text(live, record), as_json)
    if limit is not None and record["age_seconds"] > limit:
        say(f"The live build is older than {max_age}.")
        raise typer.Exit(_STALE)


@commands.command()
def rollback(name: Name = "default", db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Make the build before the live one live again."""
    with options.opened(db) as store:
        build = store.rollback(name=name)
    show(_record(build), summary_of(build), as_json)


@commands.command()
def drop(name: str, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Delete the builds of a name that is no longer needed."""
    with options.opened(db) as store:
        store.drop_build(name)
    show({"dropped": name}, f"Dropped {name}.", as_json)


def summary_of(build: "Build") -> str:
    counts = build.info["counts"]
    rows = f"{counts['ratings']:,} ratings"
    if "events" in counts:
        rows = f"{counts['events']:,} events, {counts['ratings']:,} user-item pairs"
    which = f"Build {build.id}" + ("" if build.name == "default" else f" ({build.name})")
    return f"{which} is live: {rows}, {counts['users']:,} users, {counts['items']:,} items."


def _findings(build: "Build") -> list[str]:
    """What the ranking learned, and how it did. Builds of release 0.1.0 don't say."""
    lines = list(build.info.get("learned") or ())
    if scores := build.info.get("accuracy"):
        lines.append(
            f"Held-out NDCG@10 is {scores['ndcg']:.3f} on {scores['cases']:,} cases, "
            f"beside {scores['rival_ndcg']:.3f} for {scores['rival']}."
        )
    if lists := build.info.get("lists"):
        lines.append(
            f"The top tens of {lists['users']:,} users hold {lists['items']:,} items, "
            f"and the commonest is in {lists['commonest']:.0%} of them."
        )
    return lines


def _record(build: "Build") -> dict[str, Any]:
    return {
        "id": build.id,
        "name": build.name,
        "created": build.created.isoformat(),
        "age_seconds": (datetime.now(UTC) - build.created).total_seconds(),
        "bytes": build.size,
        "format": build.format,
        **build.info,
    }


def _status_text(build: "Build", record: dict[str, Any]) -> str:
    age = timedelta(seconds=round(record["age_seconds"]))
    facts = {
        "built": f"{build.created:%Y-%m-%d %H:%M:%S} UTC, {age} ago",
        "size": f"{build.size / 1e6:,.1f} MB",
        "coverage": f"{record['counts']['covered_items']:,} items have a neighbour",
        "feedback": record["feedback_description"],
        "ranking": record["ranking"],
        "also holds": ", ".join(record["parts"]).replace("_", " ") or "nothing else",
        "settings": json.dumps(record["settings"]) if record["settings"] else "the defaults",
        "stages": ", ".join(f"{name} {time:.2f} s" for name, time in record["stages"].items()),
        "kept builds": ", ".join(map(str, record["kept_builds"])),
    }
    lines = [f"  {name:<13}{fact}" for name, fact in facts.items()]
    return "\n".join([summary_of(build), *lines, *_findings(build), *record["notes"]])


def _seconds_of(age: str) -> float:
    if not (parts := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", age)):
        raise InputError(f"--max-age {age}: give seconds, or a time such as 30m, 26h or 2d.")
    return float(parts[1]) * _UNIT_SECONDS[parts[2]]
