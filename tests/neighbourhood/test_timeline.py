from collections import Counter, defaultdict
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

import recsim
from recsim.config.items import ItemSettings
from recsim.files.collect import collect_ratings
from recsim.neighbourhood.moments import Clock, timelines_of
from recsim.neighbourhood.timeline import timeline_neighbours
from recsim.runtime.workers import Workers
from tests.cases import pairs

DAY = 86_400

histories = st.lists(
    st.dictionaries(
        st.integers(0, 11), st.tuples(st.booleans(), st.none() | st.integers(1, 6)), min_size=1
    ),
    min_size=1,
    max_size=8,
)
settings_tables = st.fixed_dictionaries(
    {
        "k": st.sampled_from([1, 3, 100]),
        "window": st.sampled_from([1, 2, 20]),
        "fade": st.sampled_from([0, 0.5]),
        "backwards": st.sampled_from([0, 0.3, 1]),
        "shrinkage": st.sampled_from([0, 2]),
        "min_support": st.sampled_from([1, 2]),
    }
)


def by_formula(ratings, liked, settings):
    """Dense scores, without the neighbour's own term."""
    sums, shared = defaultdict(float), Counter()
    for user in range(len(ratings.users)):
        entries = [at for at in range(*ratings.indptr[user : user + 2]) if liked[at]]
        places = rankdata(ratings.times[entries])
        likes = zip(ratings.indices[entries].tolist(), places.tolist(), strict=True)
        for (x, here), (y, there) in permutations(likes, 2):
            steps = abs(there - here)
            if steps == 0:
                closeness = np.count_nonzero(places == here) ** -settings.g
            else:
                direction = 1 if there > here else settings.backwards
                closeness = (steps <= settings.window) * steps**-settings.fade * direction
            sums[x, y] += closeness
            shared[x, y] += closeness > 0
    likes = Counter(ratings.indices[liked])
    scores = np.zeros((len(ratings.items),) * 2)
    for (x, y), count in shared.items():
        if count >= settings.min_support:
            shrunk = count / (count + (settings.shrinkage or 0))
            scores[x, y] = sums[x, y] * shrunk / likes[x] ** settings.a
    return scores


def check_against_formula(ratings, settings, threads):
    liked, workers = ratings.values > 0, Workers(threads)
    terms = np.linspace(1, 2, len(ratings.items))
    timelines = timelines_of(ratings, liked, Clock(), workers)
    graph = timeline_neighbours(timelines, terms, settings, workers)
    for x, expected in enumerate(by_formula(ratings, liked, settings) * terms):
        items, scores = graph.row(x)
        best = np.sort(expected[expected > 0])[::-1][: settings.k]
        assert scores == pytest.approx(best, rel=1e-5)
        assert scores == pytest.approx(expected[items], rel=1e-5)
        assert len(set(items)) == len(items)


@given(histories, settings_tables, st.integers(1, 3))
def test_scores_are_the_formulas_best(histories, table, threads):
    rows = [
        (user, item, 1 if liked else -1, day and day * DAY)
        for user, history in enumerate(histories)
        for item, (liked, day) in history.items()
    ]
    ratings = collect_ratings([*rows, (99, 0, 1, DAY)])
    check_against_formula(ratings, ItemSettings(**table), threads)


@pytest.mark.parametrize("table", [{"window": 2, "shrinkage": 1}, {"window": 120, "k": 30}])
@pytest.mark.slow
def test_long_histories_with_large_moments_follow_the_formula(table):
    random = np.random.default_rng(0)
    rows = [
        (user, item, 1, DAY * max(1, random.integers(-days // 2, days)))
        for user, days in enumerate([2, 10, 5_000])
        for item in random.permutation(300)[:260].tolist()
    ]
    check_against_formula(collect_ratings(rows), ItemSettings(**table), 2)


def test_a_named_timeline_scores_a_worked_example():
    rows = [("u", item, 1, day * DAY) for day, item in enumerate("ABC", 1)]
    model = recsim.fit(rows, {"items": {"measure": "timeline"}})
    assert pairs(model.similar_items("A")) == [("B", 1), ("C", 2**-0.5)]
    assert pairs(model.similar_items("C")) == [("B", 0.5), ("A", 0.5 * 2**-0.5)]


def test_a_bot_that_likes_everything_at_once_changes_little():
    chain = pd.DataFrame(
        {"user": np.arange(20_000) // 2, "time": DAY * (1 + np.arange(20_000) % 2)}
    )
    chain["item"] = chain.user + np.arange(20_000) % 2
    bot = pd.DataFrame({"user": -1, "item": np.arange(5_000), "time": DAY})
    model = recsim.fit(pd.concat([chain, bot]), {"users": False, "items": {"window": 40}})
    assert model.parts.item_neighbours.measure == "timeline"
    assert model.similar_items(7, n=1)[0].id == 8
