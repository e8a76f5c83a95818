"""Commands that find what belongs together: segments, and duplicate items."""

from enum import StrEnum
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recsim.cli import options
from recsim.cli.options import DEFAULT_DB, ConfigFile, Db, Json
from recsim.cli.output import say, show_json, show_rows
from recsim.errors import InputError
from recsim.runtime.progress import stage

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer()

Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Also write every row: .csv, .csv.gz or .parquet."
    ),
]


class Clustered(StrEnum):
    items = "items"
    users = "users"
    queries = "queries"


@commands.command()
def cluster(
    subject: Clustered,
    k: Annotated[
        int | None, typer.Option("-k", "--k", help="How many clusters. By default, by silhouette.")
    ] = None,
    method: Annotated[
        str,
        typer.Option(help="kmeans, kmedoids, agglomerative, spectral, density or coclustering."),
    ] = "kmeans",
    typical: Annotated[int, typer.Option(help="How many typical members to show.")] = 5,
    seed: Annotated[int, typer.Option(help="Another seed gives another start.")] = 0,
    output: Output = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Group the live build's items, users or queries."""
    from recsim.evaluation.segments import segments

    with options.serving(db, stages=True) as rec, stage("clustering"):
        found = segments(rec, subject.value, k, method, typical=typical, seed=seed)
        keys = [str(member) for each in found.clusters for member in each.typical]
        titles = rec.store.titles(keys) if subject is Clustered.items else {}
    _write(found.assignment, output)

    rows: list[dict[str, Any]] = []
    for label, size, silhouette, members in found.clusters:
        row: dict[str, Any] = {
            "cluster": label,
            "size": size,
            "silhouette": _finite(silhouette),
            "typical": members,
        }
        if titles:
            row["titles"] = [titles.get(str(member)) for member in members]
        rows.append(row)
    scores = {"silhouette": _finite(found.silhouette), "dunn": _finite(found.dunn)}
    if as_json:
        show_json({"k": len(rows), **scores, "unplaced": found.unplaced, "clusters": rows})
        return
    for row in rows:
        row.pop("titles", None)
        row["typical"] = "; ".join(titles.get(key) or key for key in map(str, row["typical"]))
    heading = f"{len(found.assignment):,} {subject.value} in {len(rows):,} clusters"
    if found.unplaced:
        heading += f" ({found.unplaced:,} in none)"
    if scores["silhouette"] is not None:
        heading += f", silhouette {found.silhouette:.3f}"
    show_rows(rows, heading)


@commands.command()
def duplicates(
    threshold: Annotated[float, typer.Option(help="The least similarity, up to 1.")] = 0.9,
    n: Annotated[
        int | None,
        typer.Option("-n", "--n", min=0, help="How many pairs to show: 50, or all with --json."),
    ] = None,
    output: Output = None,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Find items whose titles and attributes nearly agree."""
    from recsim import similarity
    from recsim.config import load_config
    from recsim.store.store import storage_of
    from recsim.store.tables.exclusions import live_state

    settings = load_config(config)
    columns = settings.content.model_dump(exclude={"k"}) if settings.content else {}
    with options.opened(db, stages=True) as store, stage("comparing items"):
        items = store.items()
        if items.empty:
            raise InputError("There are no items to compare. Run: recsim import items FILE")
        # Hiding a copy settles its pair.
        hidden = storage_of(store).database.read(live_state).exclusions.hidden
        items = items[~items["item"].astype(str).isin(hidden)]
        pairs = similarity.duplicates(items, threshold, threads=settings.threads, **columns)
    _write(pairs, output)
    shown = pairs[: 50 if n is None and not as_json else n].to_dict("records")
    heading = f"Near-duplicate pairs: {len(pairs):,}"
    if len(shown) < len(pairs):
        heading += f". The closest {len(shown):,} (--output writes all)"
    show_rows(shown, heading, as_json)


def _write(frame: "pd.DataFrame", path: Path | None) -> None:
    from recsim.files.formats.writing import write_frames

    if path:
        say(f"Wrote {write_frames([frame], path):,} rows to {path}.")


def _finite(score: float) -> float | None:
    """JSON has no NaN or infinity."""
    return score if isfinite(score) else None
