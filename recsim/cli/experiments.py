"""Commands for experiments."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recsim.cli import options
from recsim.cli.options import DEFAULT_DB, Db, Json
from recsim.cli.output import say, show, show_json, show_rows

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer()
experiment = typer.Typer(help="Compare builds on real users.", no_args_is_help=True)
commands.add_typer(experiment, name="experiment")


@experiment.command()
def start(
    name: str,
    arms: Annotated[list[str], typer.Argument(help="Builds, or popular. The control is first.")],
    days: Annotated[float, typer.Option(help="It stops by itself after so many days.")] = 90,
    keep_days: Annotated[
        float, typer.Option(help="What was shown is deleted this long after the end.")
    ] = 90,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Split the users between the arms."""
    with options.opened(db) as store:
        store.start_experiment(name, arms, days=days, keep_days=keep_days)
    show({"started": name, "arms": arms}, f"Started {name}: {', '.join(arms)}.", as_json)


@experiment.command()
def results(
    name: str,
    placement: Annotated[str | None, typer.Option(help="Only the lists shown there.")] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show each arm's conversion, clicks and revenue, against the control's."""
    with options.opened(db) as store:
        table = store.experiment_results(name, placement=placement)
    if as_json:  # JSON has no NaN and no infinity.
        show_json(json.loads(table.reset_index().to_json(orient="records")))
        return
    show_rows(_rows(table, "conversion", "", "{:.2%}"), f"Conversion ({table.attrs['goal']})")
    show_rows(_rows(table, "clicks", "clicks_", "{:.2%}"), "Users who clicked on a list")
    if table["revenue"].notna().any():
        show_rows(_rows(table, "revenue", "revenue_", "{:,.2f}"), "Revenue a user")
    for arm, needed in table["more_users"].items():
        if needed > 0:
            say(f"A verdict on {arm} needs about {needed:,.0f} more users an arm.", result=True)


@experiment.command()
def stop(name: str, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Give every user the default build again."""
    with options.opened(db) as store:
        store.stop_experiment(name)
    show({"stopped": name}, f"Stopped {name}.", as_json)


def _rows(table: "pd.DataFrame", measure: str, prefix: str, form: str) -> list[dict[str, Any]]:
    from recsim.metrics.lift import Lift

    rows = []
    for arm, row in table.iterrows():
        lift = Lift(*(row[prefix + field] for field in Lift._fields))
        rows.append(
            {
                "arm": arm,
                "users": row["users"],
                measure: form.format(row[measure]) if row["users"] else "",
                "lift": lift.in_words(),
                "verdict": "(control)" if arm == table.index[0] else lift.verdict,
            }
        )
    return rows
