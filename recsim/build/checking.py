"""What a build says of itself, and the check that it must pass to go live."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.build import archive
from recsim.build.contents import BuildContents
from recsim.config import Config
from recsim.data.histories import Histories
from recsim.data.vocabulary import UNKNOWN
from recsim.runtime.shards import stacked
from recsim.scoring.many import rank_many
from recsim.sources.protocol import Training

Info = dict[str, Any]

_WATCHED_COUNTS = {"ratings": "ratings", "covered_items": "items with a neighbour"}
_SAMPLED_USERS, _LEAST_USERS = 1_000, 100
_MAY_HOLD_NAN = ("core.history_values", "attributes.")  # There, it means "none".


def sampled_histories(data: Training) -> Histories:
    """Taken from the shards: scattered reads of a mapped build would load most of it."""
    users = np.flatnonzero(np.diff(data.core.histories.indptr))
    is_chosen = np.zeros(len(data.core.users), bool)
    is_chosen[users[data.lots[users].argsort()[:_SAMPLED_USERS]]] = True
    masks = data.histories.split(is_chosen)
    samples = list(
        data.histories.map(lambda own, mask: own.take(np.flatnonzero(mask)), masks).each()
    )
    indptr, items, levels = stacked([Csr(own.indptr, own.items, own.levels) for own in samples])
    return Histories(
        indptr, items, levels, None, stacked([own.activity for own in samples]).locked()
    ).locked()


def describe(parts: BuildContents, sample: Histories) -> Info:
    counts = {
        "ratings": len(parts.histories.items),
        "users": len(parts.users),
        "items": len(parts.items),
        "covered_items": int(np.count_nonzero(parts.item_neighbours.neighbours.lengths())),
    }
    return {
        "counts": counts,
        "parts": parts.optional_parts(),
        "ranking": parts.item_neighbours.measure,
        "learned": parts.item_neighbours.learned,
        "accuracy": parts.item_neighbours.accuracy,
        "lists": _spread_of_lists(parts, sample),
        "feedback": parts.feedback.kind,
        "feedback_description": parts.feedback.describe(),
        "searches": parts.related and parts.related.summary,
        "settings": parts.settings,
        "notes": parts.notes,
    }


def _spread_of_lists(parts: BuildContents, sample: Histories) -> Info | None:
    """How varied a sample of users' top tens are."""
    if not len(sample.items):
        return None
    many, everything = parts.item_neighbours.terms_of_many(sample), np.ones(len(parts.items), bool)
    lists = rank_many(
        many, (sample.indptr, sample.items), parts.popularity[1:], everything, 10
    ).items
    counts = np.unique(lists[lists != UNKNOWN], return_counts=True)[1]
    return {
        "users": len(lists),
        "items": len(counts),
        "commonest": int(counts.max(initial=0)) / len(lists),
    }


def _collapses(new: Info, live: Info, config: Config) -> Iterator[str]:
    """Other settings may mean other lists. A build by release 0.1.0 has neither figure."""
    if any(
        new["settings"].get(table) != live["settings"].get(table) for table in ("items", "events")
    ):
        return
    kept = 1 - config.job.max_loss
    before, now = live.get("lists"), new["lists"]
    if (
        before
        and now
        and before["users"] >= _LEAST_USERS
        and now["items"] < kept**2 * before["items"]
    ):
        yield (
            f"The top tens of {now['users']:,} users hold only {now['items']:,} different items, "
            f"and {before['items']:,} in the live build."
        )
    before, now = live.get("accuracy"), new["accuracy"]
    if (
        before
        and now
        and before["low"]
        and now["high"] is not None
        and now["high"] < kept * before["low"]
    ):
        yield f"Held-out NDCG@10 is {now['ndcg']:.3f}, down from {before['ndcg']:.3f}."


def problems(parts: BuildContents, new: Info, live: Info | None, config: Config) -> Iterator[str]:
    has_content = "content" in parts.built and len(parts.built["content"].neighbours.indices)
    if not (new["counts"]["ratings"] or parts.related or has_content):
        yield "The build is empty: there are no ratings or searches. Import some first."
    for name, array in archive.arrays_in(parts.sections):
        checked = array.dtype.kind == "f" and array.size and not name.startswith(_MAY_HOLD_NAN)
        if checked and not np.isfinite([array.min(), array.max()]).all():
            yield f"The build holds non-finite values in {name}. Look for extreme ratings."
    if live is None:
        return
    for count, what in _WATCHED_COUNTS.items():
        before, now = live["counts"][count], new["counts"][count]
        if now < (1 - config.job.max_loss) * before:
            yield f"The build has {now:,} {what}, and the live one has {before:,}."
    yield from _collapses(new, live, config)
    inferred = config.feedback == "auto" and live["counts"]["ratings"] and new["counts"]["ratings"]
    # Beside events, the first few reviews may look like anything.
    is_settled = live["feedback"] == "stars" or "events" not in live["counts"]
    if inferred and is_settled and new["feedback"] != live["feedback"]:
        yield (
            f"The feedback now looks like {new['feedback']}, and was {live['feedback']} in the "
            "live build. `feedback` in the config settles which it is."
        )
