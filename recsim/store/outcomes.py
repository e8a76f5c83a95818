"""What each user of an experiment did after first being shown a list."""

import json
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from recsim.build.contents import BuildContents
from recsim.data.events import PURCHASE, type_named
from recsim.data.feedback import Feedback
from recsim.errors import InputError, nearest_hint
from recsim.metrics.arms import compared, doubts_about_split
from recsim.runtime.progress import log
from recsim.store import snapshot
from recsim.store.build_cache import load_build
from recsim.store.storage import Storage
from recsim.store.tables import builds, experiments, shown
from recsim.store.tables.experiments import DAY, Experiment

ANYWHERE = ""  # In place of a placement.

_DAYS_TO_DECIDE = 7  # Who saw a list on the last day gets this long to act on it.
_NEGATIVE = ("refund", "remove_from_cart", "dislike")


def results(storage: Storage, name: str, placement: str | None, by_placement: bool) -> pd.DataFrame:
    experiment = storage.database.read(experiments.named, name)
    if experiment.kept_for is None:
        raise InputError(f'What "{name}" showed is past its keep_days, and has been deleted.')
    outcomes, goal = _outcomes(storage, experiment)
    places = sorted(set(outcomes["placement"]) - {ANYWHERE})
    if placement is not None and placement not in places:
        hint = nearest_hint(placement, places) if places else ""
        raise InputError(f'"{name}" has shown nothing at {placement!r}. {hint}'.strip())

    def table(place: str) -> pd.DataFrame:
        return compared(outcomes[outcomes["placement"] == place], experiment.arms)

    found = whole = table(placement or ANYWHERE)
    if by_placement:
        tables = {place: table(place) for place in ([placement] if placement else places)}
        found = pd.concat(tables or {ANYWHERE: whole[:0]}, names=["placement"])
    found.attrs = {"goal": goal, "warnings": doubts_about_split(whole["users"])}
    for warning in found.attrs["warnings"]:
        log.warning("%s", warning)
    return found


def _outcomes(storage: Storage, experiment: Experiment) -> tuple[pd.DataFrame, str]:
    """A row a user and placement: arm, conversion, clicks and revenue. Also the goal's name."""
    if (build := storage.database.read(builds.live)) is None:
        raise builds.missing(builds.DEFAULT)
    parts, _ = load_build(storage.database, build)
    deeds = _deeds(storage.as_built(build), experiment, parts.feedback)
    positive = deeds[~deeds["type"].isin(_NEGATIVE)]
    latest = positive.groupby(["user", "item"])["time"].max()
    touched: dict[str, dict[str, int]] = {}
    for (user, item), time in latest.items():
        touched.setdefault(user, {})[item] = time
    seen = storage.database.read(
        lambda connection: _first_showings(shown.of_experiment(connection, experiment.id), touched)
    )
    goal = _goal(parts, positive)
    reached = positive if goal is None else positive[positive["type"] == goal]
    last_reached = reached.groupby("user")["time"].max()
    seen["conversion"] = (
        last_reached.reindex(seen["user"], fill_value=-1).to_numpy() >= seen["shown"]
    )
    seen["revenue"] = _revenue(seen, deeds[deeds["type"].isin(("purchase", "refund"))])
    return seen, goal or "any positive event"


def _deeds(storage: Storage, experiment: Experiment, feedback: Feedback) -> pd.DataFrame:
    """Events and ratings in one table, with ids as keys and times in microseconds."""
    events = snapshot.all_events(storage, experiment.started)
    ratings = snapshot.all_ratings(storage)
    likes = feedback.liked(feedback.clean(ratings["rating"].to_numpy(np.float32)))
    ratings["type"] = np.where(likes, "rating", "dislike")
    tables = []
    for table in events.dropna(subset="user"), ratings:
        times = table["time"].to_numpy("datetime64[us]").view(np.int64)
        within = (times >= experiment.started) & (times <= experiment.ends + _DAYS_TO_DECIDE * DAY)
        own = table[within].reindex(columns=["user", "item", "type", "quantity", "price"])
        texts = dict.fromkeys(["user", "item", "type"], str)
        tables.append(own.astype(texts).assign(time=times[within]))
    return pd.concat(tables, ignore_index=True)


def _goal(parts: BuildContents, positive: pd.DataFrame) -> str | None:
    """As in the build, a type that nobody has heard of is no goal."""
    wanted = type_named(parts.settings.get("events", {}).get("goal") or "")
    if wanted in (*parts.kinds.names(), *parts.kinds.own_types, *positive["type"].unique()):
        return wanted
    sells = (parts.histories.activity.kinds == PURCHASE).any() or (
        positive["type"] == "purchase"
    ).any()
    return "purchase" if sells else None


def _first_showings(rows: Iterable[Any], touched: dict[str, dict[str, int]]) -> pd.DataFrame:
    """A user who logged in midway may have been in two arms, and counts in the first."""
    found: list[list[Any]] = []
    for user, showings in groupby(rows, itemgetter(0)):
        own, places = touched.get(user, {}), dict[str, list[Any]]()
        for _, arm, placement, time, items in showings:
            clicked = bool(own) and any(own.get(item, -1) >= time for item in json.loads(items))
            first_arm = places[ANYWHERE][2] if places else arm
            for place in ANYWHERE, placement:
                places.setdefault(place, [user, place, first_arm, time, False])[-1] |= clicked
        found += places.values()
    types = {"user": str, "placement": str, "arm": int, "shown": np.int64, "clicks": bool}
    return pd.DataFrame(found, columns=list(types)).astype(types)


def _revenue(seen: pd.DataFrame, lines: pd.DataFrame) -> pd.Series:
    """A refund takes back its share of the same item's purchases, and nothing bought earlier."""
    if lines["price"].isna().all():
        return pd.Series(np.nan, seen.index)
    lines = seen[["user", "shown"]].reset_index(names="row").merge(lines, on="user")
    lines = lines[lines["time"] >= lines["shown"]]
    units, is_refund = lines["quantity"].fillna(1).abs(), lines["type"] == "refund"
    bought = units.where(~is_refund, 0)
    sums = pd.DataFrame({"bought": bought, "back": units - bought, "paid": bought * lines["price"]})
    sums = sums.groupby([lines["row"], lines["item"]]).sum()
    kept = sums["paid"] * (1 - sums["back"] / sums["bought"]).clip(lower=0)
    return kept.groupby(level="row").sum().clip(lower=0).reindex(seen.index, fill_value=0.0)
