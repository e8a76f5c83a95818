"""Commands that make the tables and fill them."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recsim.cli import options
from recsim.cli.options import DEFAULT_DB, Db, Json
from recsim.cli.output import say, show
from recsim.errors import InputError
from recsim.runtime.progress import stage

if TYPE_CHECKING:
    from recsim.store.bulk.importing import ImportReport

commands = typer.Typer()

_KEYWORD = re.compile(r"(?<= )(columns|encoding|separator|sheet|decimal|date_order|time_unit)=")


class Imported(StrEnum):
    ratings = "ratings"
    events = "events"
    items = "items"
    searches = "searches"


def _text(metavar: str, about: str) -> Any:
    return typer.Option(metavar=metavar, help=about)


@commands.command()
def migrate(
    sql: Annotated[bool, typer.Option("--sql", help="Print the SQL, and run nothing.")] = False,
    since: Annotated[str | None, _text("VERSION", "With --sql: the schema to start from.")] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Create recsim's tables, or bring them up to date."""
    with options.opened(db) as store:
        if sql:
            typer.echo(store.migration_sql(since))
            return
        store.migrate()
        version = store.schema_version()
    show({"schema": version}, f"The tables are up to date, at schema {version}.", as_json)


@commands.command("import")
def import_(
    subject: Imported,
    file: Annotated[
        Path, typer.Argument(exists=True, help="CSV, JSON Lines, Parquet or xlsx; gzip or zip.")
    ],
    column: Annotated[
        list[str] | None, _text("ROLE=NAME", "Such as user=buyer, item=3 or rating=. Repeatable.")
    ] = None,
    columns: Annotated[
        str | None, _text("NAMES", "All columns of a file with no header: user,item,time.")
    ] = None,
    header: Annotated[bool | None, typer.Option(help="Whether the file has a header.")] = None,
    ids: Annotated[
        list[str] | None, _text("TYPE", "text, integer or uuid; or item=integer. Repeatable.")
    ] = None,
    encoding: Annotated[str | None, _text("NAME", "Such as cp1252, if it isn't UTF-8.")] = None,
    separator: Annotated[str | None, _text("TEXT", "Such as ';' or tab.")] = None,
    sheet: Annotated[str | None, _text("NAME", "Of a workbook.")] = None,
    decimal: Annotated[str | None, _text("MARK", "'.' or ','.")] = None,
    date_order: Annotated[str | None, _text("ORDER", "dmy, mdy or ymd.")] = None,
    time_unit: Annotated[str | None, _text("UNIT", "s, ms, us, ns or excel.")] = None,
    timezone: Annotated[str | None, _text("NAME", "Of times that name none.")] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Import the rest, and list them.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="The items are the whole catalogue: withdraw the rest."),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="With --replace: even if that withdraws most items.")
    ] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Import ratings, events, items or searches: all of a file, or nothing."""
    if (replace or force) and not (replace and subject is Imported.items):
        raise InputError("--replace applies only to items, and --force only with --replace.")
    whole = {"replace": True, "force": force} if replace else {}
    roles = {role: _column(name) for role, name in _pairs(column, "--column").items()}
    with options.opened(db, stages=True) as store, stage("importing"), _advising_flags():
        if store.schema_version() is None:
            store.migrate()
        report = getattr(store, f"add_{subject}")(
            file,
            columns=columns.split(",") if columns else roles or None,
            header=header,
            ids=ids[0] if ids and "=" not in "".join(ids) else _pairs(ids, "--ids") or None,
            encoding=encoding,
            separator=separator,
            sheet=sheet,
            decimal=decimal,
            date_order=date_order,
            time_unit=time_unit,
            timezone=timezone,
            skip_bad_rows=skip_bad_rows,
            **whole,
        )
    record = vars(report) | {"skipped": [row._asdict() for row in report.skipped]}
    used = ", ".join(f"{role} = {name}" for role, name in report.columns.items())
    lines = [f"Columns: {used}."] if used else []
    lines += [f"Left out: {', '.join(report.ignored)}."] if report.ignored else []
    lines += [f"Rows passed over for {why}: {n:,}." for why, n in report.passed_over.items()]
    for line in [] if as_json else [*(f"Skipped {row}" for row in report.skipped), *lines]:
        say(line)
    show(record, summary_of(subject, report), as_json)


@commands.command()
def track(
    user: str,
    item: str,
    type_: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Such as cart.")] = None,
    order: Annotated[str | None, _text("ID", "The order that it belongs to.")] = None,
    session: Annotated[str | None, _text("ID", "The visit that it belongs to.")] = None,
    quantity: float | None = None,
    price: Annotated[float | None, typer.Option(help="Of one unit.")] = None,
    time: Annotated[str | None, _text("TIME", "By default, now.")] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Store one event: a view, unless it has a type or is part of an order."""
    with options.opened(db) as store:
        store.track(
            user,
            item,
            type_,
            order=order,
            session=session,
            quantity=quantity,
            price=price,
            time=time,
        )
    show({"user": user, "item": item}, "Stored.", as_json)


@commands.command()
def update_item(
    item: str,
    cells: Annotated[
        list[str], typer.Argument(metavar="NAME=VALUE...", help="An empty value clears it.")
    ],
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Set an item's title or attributes, at once in every list."""
    attributes = {name: _cell(text) for name, text in _pairs(cells, "update-item").items()}
    with options.opened(db) as store:
        store.update_item(item, **attributes)
    show({"item": item, "attributes": attributes}, f"Updated {item}.", as_json)


def _cell(text: str) -> Any:
    """A number, a bool or a list where it is one in JSON."""
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text or None


def summary_of(subject: str, report: "ImportReport") -> str:
    counts = {"added": report.added, "updated": report.updated, "unchanged": report.unchanged}
    left_out = {"left out as erased": report.erased, "skipped": len(report.skipped)}
    left_out["withdrawn"] = getattr(report, "withdrawn", 0)
    counts |= {what: count for what, count in left_out.items() if count}
    return f"{subject.capitalize()}: {', '.join(f'{n:,} {what}' for what, n in counts.items())}."


@contextmanager
def _advising_flags() -> Iterator[None]:
    """The library's advice names its keyword options. Here they are flags."""
    try:
        yield
    except InputError as error:
        advice = re.sub(r"columns=\{(.*?)\}", _as_column_flags, str(error))
        advice = advice.replace("header=True", "--header").replace("header=False", "--no-header")
        advice = _KEYWORD.sub(lambda found: f"--{found[1].replace('_', '-')}", advice)
        advice = re.sub(r"add_events, (`.*?`) or fit\(.*?\)", r"\1", advice)
        raise InputError(re.sub(r'(--[a-z-]+)"', r'\1 "', advice)) from None


def _as_column_flags(mapping: re.Match[str]) -> str:
    pairs = re.findall(r'"(\w+)": (?:None|(".*?"|\d+))', mapping[1])
    return " ".join(f"--column {role}={name}" for role, name in pairs)


def _pairs(texts: list[str] | None, option: str) -> dict[str, str]:
    return dict(options.pair_of(text, option) for text in texts or [])


def _column(name: str) -> str | int | None:
    return int(name) if name.isdecimal() else name or None
