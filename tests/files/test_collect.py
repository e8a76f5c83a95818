import math
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.data.ratings import ratings_frame
from recsim.files.collect import collect_items, collect_ratings, collect_searches


def kept(rows):
    frame = ratings_frame(collect_ratings(rows))
    return [
        (user, item, None if math.isnan(rating) else rating, None if time != time else time.second)
        for user, item, rating, time in frame.itertuples(index=False)
    ]


def test_repeats_are_not_summed():
    assert kept([("a", "X", 5, 20), ("a", "X", 2, 10)] * 2) == [("a", "X", 5, 20)]


def test_a_view_does_not_erase_an_opinion():
    assert kept([("a", "X", 1, 10), ("a", "X", None, 20)]) == [("a", "X", 1, 10)]


def test_ids_come_back_in_their_type_and_ratings_as_written():
    assert kept([(10, UUID(int=1), 4.1), (9, UUID(int=1), 0)]) == [
        (9, UUID(int=1), 0, None),
        (10, UUID(int=1), 4.1, None),
    ]


def test_no_source_is_no_ratings():
    assert kept(None) == kept([]) == []


SMALL = st.integers(0, 2)


@given(st.lists(st.tuples(SMALL, SMALL, st.none() | SMALL, st.none() | SMALL)))
@pytest.mark.slow
def test_a_rating_beats_an_event_then_the_latest_time_then_the_later_row(rows):
    by_merit = sorted(rows, key=lambda row: (row[2] is not None, -1 if row[3] is None else row[3]))
    winners = {row[:2]: row for row in by_merit}
    assert kept(rows) == [winners[pair] for pair in sorted(winners)]


def test_items_merge_by_column():
    rows = [{"item": 1, "title": "Old", "brand": "A"}, {"item": 2}, {"item": 1, "title": "New"}]
    catalogue = collect_items(rows)
    assert (catalogue.keys, catalogue.kind) == (["1", "2"], "integer")
    assert catalogue.columns == {"title": ["New", None], "brand": ["A", None]}


def test_ids_line_up_across_batches(monkeypatch):
    monkeypatch.setattr("recsim.files.formats.memory.OBJECT_BATCH_ROWS", 2)
    log = collect_searches([("a", "X"), ("b", None), ("b", "Y"), ("a", "X"), ("c", None)])
    assert [log.spellings[at] for at in log.query] == ["a", "b", "b", "a", "c"]
    assert (log.item_keys, log.item.tolist()) == (["X", "Y"], [0, -1, 1, 0, -1])
