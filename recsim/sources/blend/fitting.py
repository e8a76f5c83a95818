"""Hold out the newest data, learn the weights on it, and then build on everything."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from recsim.data.activity import EVERY_KIND, POSITIVE, Activity, count_kinds, drawn
from recsim.data.events import PURCHASE, type_named
from recsim.data.hashes import scrambled
from recsim.runtime.progress import stage
from recsim.runtime.shards import Shards
from recsim.sources.blend import summary
from recsim.sources.blend.cases import Cases, hold_out_any, hold_out_newest, is_ordered
from recsim.sources.blend.examples import Examples, examples_of
from recsim.sources.blend.learning import learn, shares_of
from recsim.sources.blend.neighbourhoods import Neighbourhoods
from recsim.sources.blend.scorer import Blend, blend_of
from recsim.sources.blend.traits import ItemTally, tally
from recsim.sources.blend.weights import Weights, priors
from recsim.sources.protocol import Content, Training

_K = 200
_ENOUGH_BUYERS = 200
_MOST_LEARNING_ROWS = 1_500_000  # A larger set is sampled by user.
_LEAST_CASES = 50
_CASES_A_BATCH = 32
_MOST_SCORED = 1_500
_MOST_BYTES = 200e6  # Of all examples.
# Descent goes over so many bytes of examples, within these bounds.
_PASSED_BYTES, _LEAST_STEPS, _MOST_STEPS, _MOST_PASSES = 8e8, 900, 2_000, 30
_FIRST_ROUND = 0.25
_LEAST_SHARE = 0.02  # A neighbourhood that matters less is left out of the build.
_USUAL_SPANS = np.array([0.2, 0.4, 0.3, 0.1])


class _Lesson(NamedTuple):
    weights: Weights
    spans: np.ndarray  # What each span of time counts for, in what sells now.
    shares: Mapping[str, float] = {}  # Of each neighbourhood, if there were cases to learn from.
    cases: int = 0
    accuracy: dict[str, Any] | None = None


def fit_blend(data: Training) -> Content:
    activity, size, settings = data.activity, len(data.core.items), data.config.items
    assert activity is not None
    rows = count_kinds(activity, EVERY_KIND)
    is_drawn = data.lots <= _MOST_LEARNING_ROWS / max(rows, 1) * 2.0**64
    sample, goal = drawn(activity, is_drawn), goal_of(data)
    ordered = is_ordered(sample)
    content = data.fitted.get("content", {}).get("neighbours")
    built = Neighbourhoods(activity, data.lots, size, ordered, content, data.workers, goal)
    k = settings.k if "k" in settings.model_fields_set else built.width(_K)
    # Blocks of work run on recsim's own threads, so that the result is the same on any number.
    with threadpool_limits(1, "blas"):
        with stage("learning"):
            lesson = _learn(data, sample, data.lots[is_drawn], built, goal, k)
        with stage("item neighbours"):
            names, weights = built.names(), lesson.weights
            # Content is all that a new item has, however little it matters to the others.
            kept = [
                at
                for at, name in enumerate(names)
                if lesson.shares.get(name, 1) >= _LEAST_SHARE or name == "content"
            ]
            graphs, similar = built.stacked(names[at] for at in kept), built.similar(settings.k)
            del built
            counted = tally(activity, size, goal, ordered).mixing(lesson.spans)
            served = weights._replace(mixture=weights.mixture[:, kept])
            blend = blend_of(served, graphs, counted, goal, k, data.workers)
            demand = lesson.spans @ counted.demand
        learned = summary.in_words(
            weights, lesson.shares, lesson.cases, blend, sample, data.core.kinds, ordered
        )
    whole = blend | {
        "neighbours": similar,
        "measure": "learned",
        "demand": demand.astype(np.float32) if ordered or goal != POSITIVE else None,
        "step_seconds": _usual_step(sample) if ordered else 0,
        "learned": learned,
        "accuracy": lesson.accuracy,
    }
    fees = data.fitted.get("fees")
    return _withholding(fees["items"], whole) if fees else whole


def _withholding(items: np.ndarray, blend: Content) -> Content:
    """These items still say something about a user, but no list leads to them."""
    is_offered = np.ones(len(blend["traits"]), bool)
    is_offered[items] = False
    changed = {"traits": np.column_stack([blend["traits"], ~is_offered])}
    changed |= {
        name: blend[name] * is_offered for name in ("floor", "demand") if blend[name] is not None
    }
    changed |= {name: blend[name].within(is_offered) for name in ("channels", "neighbours")}
    return blend | changed


def goal_of(data: Training) -> int:
    """The kinds that lists aim at."""
    activity = data.activity
    assert activity is not None
    if (wanted := data.config.events.goal) is not None:
        kinds = data.core.kinds
        if (name := type_named(wanted)) in (*kinds.names(), *kinds.own_types):
            goal = 1 << kinds.of_types([name]).item() & POSITIVE
            if count_kinds(activity, goal):
                return goal
        data.notes.append(f'goal = "{wanted}" has no effect: there is no such positive event.')
    return 1 << PURCHASE if activity.total(_count_buyers) >= _ENOUGH_BUYERS else POSITIVE


def _count_buyers(activity: Activity) -> int:
    bought = np.flatnonzero(activity.kinds == PURCHASE)
    return int(np.count_nonzero(np.diff(bought.searchsorted(activity.indptr))))


def _usual_step(activity: Activity) -> int:
    """The median time from one moment of a user to the next."""
    steps = np.diff(activity.seconds.astype(np.int64), prepend=0, append=0)
    steps[activity.indptr] = 0
    return int(np.median(steps[steps > 0])) if (steps > 0).any() else 1


def _learn(
    data: Training, activity: Activity, lots: np.ndarray, built: Neighbourhoods, goal: int, k: int
) -> _Lesson:
    prior, spread = priors(len(built.names()), built.ordered)
    lesson = _Lesson(prior, _USUAL_SPANS)
    if len(activity.items) < _LEAST_CASES:
        return lesson
    if built.ordered:
        held, cases = hold_out_newest(activity, lots, goal)
    else:
        held, cases = hold_out_any(activity, lots, data.core.items.lots(), goal)
    if len(cases) < _LEAST_CASES:
        return lesson
    rest, workers = Shards.whole(activity.subset(~held), len(lots)), data.workers.local
    base = Neighbourhoods(rest, lots, built.n_items, built.ordered, built.content, workers, goal)
    counted, graphs = tally(rest, base.n_items, goal, base.ordered), base.stacked(built.names())
    spans = _spans(counted, activity, held, goal) if base.ordered else _USUAL_SPANS
    counted = counted.mixing(spans)
    popular = np.argsort(-(spans @ counted.demand), kind="stable").astype(np.int32)

    def blend(weights: Weights) -> Blend:
        return Blend(blend_of(weights, graphs, counted, goal, k, workers))

    def gather(weights: Weights, chosen: np.ndarray, most_bytes: float) -> list[Examples]:
        make = partial(
            examples_of,
            blend=blend(weights),
            graphs=graphs,
            tally=counted,
            goal=goal,
            popular=popular,
        )
        blocks = np.split(chosen, range(_CASES_A_BATCH, len(chosen), _CASES_A_BATCH))
        batches: list[Examples] = []
        with workers.sharing(None) as pool:
            for batch in filter(None, pool.map(lambda _, block: make(cases.take(block)), blocks)):
                batches.append(batch)
                if (most_bytes := most_bytes - batch.cost) < 0:
                    break
        return batches

    # Some users are kept for scoring alone.
    is_scored = scrambled(~cases.owners) < min(0.2, _MOST_SCORED / len(cases)) * 2.0**64
    first, second = np.split(np.flatnonzero(~is_scored), [int(_FIRST_ROUND * len(cases))])
    if not (batches := gather(prior, first, _FIRST_ROUND * _MOST_BYTES)):
        return lesson._replace(spans=spans)
    # Most candidates come from weights that are nearly learned, so that their mistakes are met.
    draft = learn(batches, prior, spread, _steps(batches) // 4)
    batches += gather(draft, second, (1 - _FIRST_ROUND) * _MOST_BYTES)
    batches = [batches[at] for at in np.random.default_rng(0).permutation(len(batches))]
    weights = learn(batches, prior, spread, _steps(batches))
    scored: Cases = cases.take(np.flatnonzero(is_scored))
    accuracy = (
        summary.accuracy(blend(weights), base, scored, goal, popular) if len(scored) else None
    )
    shares = dict(zip(built.names(), shares_of(weights, batches[:16]).tolist(), strict=True))
    return _Lesson(weights, spans, shares, len(first) + len(second), accuracy)


def _steps(batches: list[Examples]) -> int:
    affordable = _PASSED_BYTES / np.mean([batch.cost for batch in batches])
    return int(min(np.clip(affordable, _LEAST_STEPS, _MOST_STEPS), _MOST_PASSES * len(batches)))


def _spans(counted: ItemTally, activity: Activity, held: np.ndarray, goal: int) -> np.ndarray:
    """The mixture of spans that best foretells the goal events which came next."""
    later = held & activity.has_kind(goal) & (activity.seconds > activity.seconds[~held].max())
    if later.any():
        later &= activity.seconds <= np.median(activity.seconds[later])
    items, counts = np.unique(activity.items[later], return_counts=True)
    spans = _USUAL_SPANS
    for _ in range(30):
        parts = spans[:, None] * counted.demand[:, items]
        spans = parts / (parts.sum(axis=0) + 1e-12) @ counts + 100 * _USUAL_SPANS
        spans /= spans.sum()
    return spans
