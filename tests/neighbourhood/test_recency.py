import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.data.times import NO_TIME
from recsim.neighbourhood.moments import Clock
from recsim.neighbourhood.recency import DISLIKE, OLDEST, Recency
from recsim.runtime.workers import Workers

EXACT = Recency.falling(1, Clock())


def levels_of(recency, times):
    indptr = np.array([0, len(times)])
    return recency.levels(indptr, np.array(times), np.ones(len(times), bool)).tolist()


entries = st.tuples(st.sampled_from([NO_TIME, -5, 0, 1, 2, 3, 2**57]), st.booleans())


@given(st.lists(st.lists(entries, max_size=40), max_size=5))
def test_a_level_counts_the_newer_likes(histories):
    flat = [entry for history in histories for entry in history]
    levels = EXACT.levels(
        np.cumsum([0, *map(len, histories)]),
        np.array([time for time, _ in flat], np.int64),
        np.array([liked for _, liked in flat], bool),
    )
    assert levels.tolist() == [
        sum(counts and other > time for other, counts in history) if liked else DISLIKE
        for history in histories
        for time, liked in history
    ]


def test_long_histories_on_several_threads_stop_at_the_oldest_level():
    size = 300_000
    ages = np.concatenate([np.random.default_rng(seed).permutation(size) for seed in range(3)])
    levels = EXACT.levels(np.arange(4) * size, -ages, np.ones(len(ages), bool), Workers(3))
    assert np.array_equal(levels, ages.clip(max=OLDEST))


def test_without_times_every_like_counts_in_full():
    levels = EXACT.levels(np.array([0, 3]), None, np.array([True, False, True]))
    assert levels.dtype == np.uint8
    assert levels.tolist() == [0, DISLIKE, 0]
    assert EXACT.weights[:3] == pytest.approx([1, 1 / 2, 1 / 3])


def test_likes_within_a_tick_of_each_other_are_equally_new():
    assert levels_of(Recency.falling(1, Clock(tick=10)), [0, 9, 18, 28]) == [1, 1, 1, 0]


def test_an_import_is_one_moment_and_later_likes_are_newer():
    recency = Recency.falling(1, Clock(1, 100, 200))
    assert levels_of(recency, [50, 100, 150, 200, 201]) == [4, 1, 1, 1, 0]
