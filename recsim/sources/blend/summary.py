"""What a build has learned, in plain words, and how well that did on data it had not seen."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from recsim.arrays.csr import row_of_entries
from recsim.data.activity import EVERY_KIND, POSITIVE, Activity, Kinds
from recsim.data.events import REFUND
from recsim.metrics.lists import estimate, ranking_metrics
from recsim.metrics.splits import HeldOut
from recsim.scoring.many import rank_many
from recsim.sources.blend.cases import Cases
from recsim.sources.blend.features import FIRST_KIND, describe
from recsim.sources.blend.neighbourhoods import MEANINGS, Neighbourhoods
from recsim.sources.blend.rivals import Rivals
from recsim.sources.blend.scorer import Blend, respond
from recsim.sources.blend.traits import TRENDS
from recsim.sources.blend.weights import AGAIN_FACTOR, Weights
from recsim.sources.protocol import Content

_N = 10
_SAMPLED_USERS = 200


def accuracy(
    blend: Blend, base: Neighbourhoods, cases: Cases, goal: int, popular: np.ndarray
) -> dict[str, Any]:
    """NDCG@10, beside that of the best simple rival."""
    pairs = np.unique(
        row_of_entries(cases.targets.indptr).astype(np.int64) << 32 | cases.targets.items
    )
    indptr = pairs.searchsorted(np.arange(len(cases) + 1) << 32)
    wanted = HeldOut(np.arange(len(cases)), indptr, pairs.astype(np.int32), np.ones(len(pairs)))
    fallback, everything = (popular, np.ones(len(popular), np.float32)), np.ones(len(popular), bool)
    lists = rank_many(
        blend.terms_of_many(cases.histories), cases.histories[:2], fallback, everything, _N
    )
    ours = estimate(ranking_metrics(lists.items, wanted)["ndcg"])
    rivals = {
        name: float(ranking_metrics(lists, wanted)["ndcg"].mean())
        for name, lists in Rivals(base, goal, blend.barred).lists(cases.histories, _N)
    }
    best = max(rivals, key=rivals.__getitem__)
    return {
        "cases": len(cases),
        "ndcg": ours.mean,
        "low": ours.low,
        "high": ours.high,
        "rival": best,
        "rival_ndcg": rivals[best],
    }


def in_words(
    weights: Weights,
    shares: Mapping[str, float],
    cases: int,
    blend: Content,
    activity: Activity,
    kinds: Kinds,
    ordered: bool,
) -> list[str]:
    names = kinds.names()
    counts = np.bincount(activity.kinds, minlength=len(names))
    present = [kind for kind in np.argsort(-counts, kind="stable").tolist() if counts[kind]]
    goal = "choice" if blend["goal"] == POSITIVE else names[blend["goal"].bit_length() - 1]
    if not shares:
        sentences = ["There is too little data to learn from, so the usual weights apply."]
    else:
        task = f"a user's next {goal}" if ordered else f"a {goal} from a user's others"
        parts = sorted(((share, MEANINGS[name]) for name, share in shares.items()), reverse=True)
        listed = ", ".join(f"{meaning} ({share:.0%})" for share, meaning in parts if share >= 0.05)
        sentences = [
            f"Learned to predict {task}, from {cases:,} held-out cases.",
            f"Scores come mostly from these: {listed}.",
        ]
        if ordered:
            lift = 2 ** weights.factor[TRENDS].sum()
            sentences.append(
                f"An item whose demand has doubled lately scores {lift:.2f} times as much."
            )
        if len(present) > 1:
            worth = _worth(weights, blend, activity, present)
            listed = ", ".join(
                f'"{names[kind]}" {own:.1f}' for kind, own in zip(present, worth, strict=True)
            )
            sentences.append(f"In a history, the kinds of event count for: {listed}.")
    offered = (kind for kind in present if not blend["barred"] >> kind & 1)
    again = [f'"{names[kind]}"' for kind in offered if kind != REFUND]  # That one is a purchase.
    if again:
        return [*sentences, f"An item may be offered again after {', '.join(again)}."]
    return [*sentences, "No item is offered again."]


def _worth(weights: Weights, blend: Content, activity: Activity, kinds: list[int]) -> np.ndarray:
    """The attention that past items would get, had they each kind alone, over that of the first."""
    filled = np.flatnonzero(np.diff(activity.indptr))
    sample = activity.take(filled[:: len(filled) // _SAMPLED_USERS + 1])
    items, own, seconds = (np.split(column, sample.indptr[1:-1]) for column in sample[1:])
    read = partial(describe, traits=blend["traits"], goal=blend["goal"], barred=EVERY_KIND)
    features = np.hstack([found[1] for found in map(read, items, own, seconds, strict=True)])
    worth = []
    for kind in kinds:
        features[FIRST_KIND:][kinds] = 0
        features[FIRST_KIND + kind] = 1
        attention = respond(features, blend["first"], blend["second"])[:AGAIN_FACTOR]
        worth.append(attention.sum(axis=1) @ np.exp(weights.mixture).sum(axis=1))
    return np.array(worth) / worth[0]
