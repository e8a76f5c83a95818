from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest

from recsim import InputError, LimitError
from recsim.data.cells import (
    checked_event,
    checked_key,
    checked_query,
    checked_rating,
    checked_time,
    shown,
)


@pytest.mark.parametrize("id_", [7, "7", 7.0, np.int16(7), Decimal(7)])
def test_one_key_for_each_way_to_hold_an_id(id_):
    assert checked_key(id_, "integer", "user") == "7"


@pytest.mark.parametrize(
    ("cell", "rating"),
    [(0, 0), ("4,5", 4.5), ("\u22121", -1), (True, 1), ("dislike", -1), (None, None), ("", None)],
)
def test_ratings(cell, rating):
    assert checked_rating(cell) == rating


@pytest.mark.parametrize(
    ("check", "arguments", "error"),
    [
        (checked_key, ("x" * 513, None, "item"), LimitError),
        (checked_key, (UUID(int=1), "integer", "item"), InputError),
        (checked_key, (10**5_000, None, "item"), InputError),
        (checked_rating, (float("inf"),), InputError),
        (checked_rating, (Decimal("Infinity"),), InputError),
        (checked_time, (float("inf"),), InputError),
        (checked_time, (True,), InputError),
        (checked_query, ("x" * 1_001,), LimitError),
        (checked_query, ("a\0",), InputError),
        (checked_event, ("purchase", 0, None, True), InputError),
        (checked_event, ("purchase", True, None, True), InputError),
        (checked_event, ("purchase", 1, -5, True), InputError),
        (checked_event, ("purchase", 1, float("inf"), True), InputError),
        (checked_event, (["view"], None, None, False), InputError),
        (checked_event, ("x" * 101, None, None, False), LimitError),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_bad_values_are_refused(check, arguments, error):
    with pytest.raises(error):
        check(*arguments)


def test_a_message_cannot_steer_the_terminal_or_flood_it():
    assert shown("\x1b[2J") == r'"\x1b[2J"'
    assert len(shown("x" * 10_000)) < 100


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ((None, None, None, False), ("view", np.nan, np.nan)),
        ((None, None, None, True), ("purchase", np.nan, np.nan)),
        ((None, None, "4,50 €", False), ("purchase", np.nan, 4.5)),
        (("AddToCart", -1, None, False), ("remove_from_cart", 1, np.nan)),
        (("buy", -2, "($3.50)", False), ("refund", 2, 3.5)),
        (("View", 0, "USD 1,299.00", False), ("view", np.nan, 1299)),
    ],
)
def test_events(given, stored):
    np.testing.assert_equal(checked_event(*given), stored)
