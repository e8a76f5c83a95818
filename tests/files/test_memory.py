from collections import namedtuple
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.files import ReadOptions, read_ratings
from tests.files.rows import ratings, refusal, searches

ROWS = [("ann", "7", 4, None), ("bob", "8", None, None)]
FRAME = pd.DataFrame({"user": ["ann", "bob"], "item": [7, 8], "rating": [4, None]})
Named = namedtuple("Named", "stars sku customer")
SOURCES = {
    "tuples of two lengths": [("ann", 7, 4), ("bob", "8")],
    "a generator of lists": (row for row in [["ann", 7.0, Decimal(4)], ["bob", 8, None]]),
    "dicts": [{"item": 7, "user": "ann", "rating": "4"}, {"user": "bob", "item": 8}],
    "named tuples": [Named(4, 7, "ann"), Named(None, 8, "bob")],
    "an array": FRAME.to_numpy(),
    "a frame": FRAME,
    "a frame of categories": FRAME.astype("category"),
    "a frame of nullable types": FRAME.convert_dtypes(),
    "a frame with float ids": FRAME.astype({"item": float}),
    "a frame with ids in its index": FRAME.set_index(["user", "item"]),
    "a frame without names": pd.DataFrame(FRAME.to_numpy()),
}


@pytest.mark.parametrize("name", SOURCES)
def test_each_kind_of_source_gives_the_same_rows(name):
    assert ratings(SOURCES[name]) == ROWS


@pytest.mark.parametrize(
    ("ids", "kind"),
    [([1, 2], "integer"), ([1.0, 2.0], "integer"), ([UUID(int=1)], "uuid"), ([1, "a"], "text")],
)
def test_ids_in_memory_keep_their_type(ids, kind):
    reader = read_ratings(pd.DataFrame({"user": ids, "item": "X"}))
    list(reader)
    assert (reader.user_kind, reader.item_kind) == (kind, "text")


def test_files_give_text_unless_told_otherwise(saved):
    path = saved("user,item\n1,2\n")
    reader = read_ratings(path, ReadOptions(ids={"item": "integer"}))
    list(reader)
    assert (reader.user_kind, reader.item_kind) == ("text", "integer")


def test_an_id_that_cannot_take_the_fixed_type_is_refused_with_the_way_to_change_it():
    message = refusal(list, read_ratings([("7", "X"), ("007", "X")], user_kind="integer"))
    assert 'row 2, column "user": "007"' in message
    assert "set_id_kinds" in message


@pytest.mark.parametrize("bad", [None, np.nan, pd.NA, "", " ", 1.5, True, b"x", ["x"], "\ud800"])
@pytest.mark.parametrize("rows", [2, 3_000])
def test_what_is_no_id_is_a_bad_row(bad, rows):
    users = pd.Series([1] * rows + [bad], dtype=object)
    assert f'position {rows}, column "user"' in refusal(
        ratings, pd.DataFrame({"user": users, "item": "X"})
    )


@pytest.mark.parametrize("user", [np.float32(16_777_217), 2.0**53])
def test_a_float_id_that_has_lost_digits_is_refused(user):
    assert "too large to be exact" in refusal(ratings, pd.DataFrame({"user": [user], "item": "X"}))


@pytest.mark.parametrize("bad", [np.inf, -np.inf, 10**400, "four", [4]])
def test_what_is_no_rating_is_a_bad_row(bad):
    assert 'row 2, column "rating"' in refusal(ratings, [("a", "X", 1), ("a", "Y", bad)])


@pytest.mark.parametrize("source", [5, {"user": [1]}, ["ab", "cd"], [("a", "X"), None]])
def test_what_is_no_source_is_refused(source):
    assert "tuple" in refusal(ratings, source)


def test_the_callers_frame_is_left_alone():
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 2], "time": [20, 1_700_000_000_000]})
    before = frame.copy()
    ratings(frame)
    pd.testing.assert_frame_equal(frame, before)


def test_a_list_of_texts_is_a_log_of_searches():
    assert [row["query"] for row in searches(["tent", "pegs"])] == ["tent", "pegs"]


TEXTS = st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1).filter(str.strip)


@given(st.lists(TEXTS | st.integers() | st.uuids(), min_size=1), st.sampled_from([1, 1_000]))
def test_any_id_comes_back_as_its_text(ids, repeats):
    frame = pd.DataFrame({"user": pd.Series(ids * repeats, dtype=object), "item": 1})
    (batch,) = read_ratings(frame)
    assert batch.user.tolist() == list(map(str, ids)) * repeats
