import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.data.times import NO_TIME
from recsim.errors import InputError
from recsim.files.collect import collect_ratings
from recsim.metrics.splits import after_cut, given_split, hold_out, split_ratings
from tests.evaluation.samples import pairs, tastes

DAY = 86_400
START = 1_700_000_000


def timed(rows):
    frame = pd.DataFrame(rows, columns=["user", "item", "time"])
    return collect_ratings(frame.assign(time=START + DAY * frame.time))


def held_pairs(ratings, split):
    return pairs(ratings) - pairs(split.train)


@pytest.mark.parametrize(("length", "held"), [(4, 0), (5, 1), (14, 2), (25, 5), (90, 5)])
def test_newest_takes_a_fifth_and_five_at_most(length, held):
    ratings = timed([("a", f"i{at}", -at) for at in range(length)])
    split = split_ratings(ratings, "newest")
    assert held_pairs(ratings, split) == {("a", f"i{at}") for at in range(held)}
    assert len(split.test) == held


def test_equal_times_are_held_out_by_lot_not_by_id():
    ratings = timed([(f"u{user}", f"i{item}", 0) for user in range(500) for item in range(5)])
    counts = np.bincount(split_ratings(ratings, "newest").test.items)
    assert len(counts) == 5
    assert counts.min() > 70


def test_time_split_puts_every_training_row_before_every_test_row():
    frame = tastes()
    ratings = collect_ratings(frame)
    held = held_pairs(ratings, split_ratings(ratings, "time"))
    is_held = np.array([pair in held for pair in zip(frame.user, frame.item, strict=True)])
    assert frame.time[~is_held].max() < frame.time[is_held].min()
    assert is_held.mean() == pytest.approx(0.2, abs=0.002)


@pytest.mark.parametrize(
    ("times", "held"),
    [
        ([1, 2, 3, 4, 5, NO_TIME], [4]),
        ([1, 1, 2, 2, 2], [2, 3, 4]),
        ([7, 7, 7], []),
        ([NO_TIME], []),
    ],
)
def test_time_cut_keeps_equal_times_together(times, held):
    assert np.flatnonzero(after_cut(np.array(times))).tolist() == held


@pytest.mark.parametrize("how", ["newest", "random"])
def test_seed_decides_the_split_whatever_the_order_of_rows(how):
    frame = tastes().assign(time=START)
    first, shuffled, other = (
        pairs(split_ratings(collect_ratings(rows), how, seed).train)
        for rows, seed in [(frame, 1), (frame.sample(frac=1, random_state=0), 1), (frame, 2)]
    )
    assert first == shuffled != other


def test_auto_is_newest_only_where_that_holds_something_out():
    frame = tastes()
    assert split_ratings(collect_ratings(frame)).name == "newest"
    assert split_ratings(collect_ratings(frame.drop(columns="time"))).name == "random"
    assert split_ratings(collect_ratings(tastes(each=3))).name == "random"
    one_regular = pd.concat([tastes(each=3), frame[frame.user == frame.user[0]]])
    assert split_ratings(collect_ratings(one_regular)).name == "random"


def test_wrong_splits_say_what_to_do():
    untimed = collect_ratings(tastes().drop(columns="time"))
    with pytest.raises(InputError, match=r'needs times.*split="random"'):
        split_ratings(untimed, "time")
    with pytest.raises(InputError, match='Did you mean "random"'):
        split_ratings(untimed, "randm")


def test_given_test_rows_leave_the_training_rows():
    ratings = collect_ratings([("a", "X"), ("a", "Y"), ("b", "X"), ("c", "Z")])
    split = given_split(ratings, collect_ratings([("a", "Y"), ("c", "Z"), ("d", "X")]))
    assert pairs(split.train) == {("a", "X"), ("b", "X")}
    assert split.test.users.tolist() == [0, -1, -1]
    assert split.test.items.tolist() == [-1, -1, 0]


def test_given_test_matches_integer_ids_to_text_ones():
    split = given_split(collect_ratings([(9, 9), (10, 10)]), collect_ratings([("10", "9")]))
    assert (split.test.users.tolist(), split.test.items.tolist()) == ([1], [0])


@given(
    st.dictionaries(st.tuples(st.integers(0, 12), st.integers(0, 12)), st.booleans(), min_size=1)
)
def test_training_side_bears_no_trace_of_the_held_out(is_held):
    entries = sorted(is_held)
    split = hold_out(collect_ratings(entries), np.array([is_held[entry] for entry in entries]))
    kept = [entry for entry in entries if not is_held[entry]]
    users, items = (sorted({entry[side] for entry in kept}) for side in (0, 1))
    assert (split.train.users.ids(), split.train.items.ids()) == (users, items)
    assert pairs(split.train) == {(str(user), str(item)) for user, item in kept}

    def position(ids, id_):
        return ids.index(id_) if id_ in ids else -1

    held = [(position(users, u), position(items, i)) for u, i in entries if is_held[u, i]]
    found = [
        pair
        for block in split.test.blocks(3)
        for pair in zip(np.repeat(block.users, np.diff(block.indptr)), block.items, strict=True)
    ]
    assert found == held
