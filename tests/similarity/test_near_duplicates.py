import numpy as np
import pandas as pd
import pytest

import recsim
from recsim.similarity import duplicates


def pairs_among(titles, *arguments, weights=None, **attributes):
    items = pd.DataFrame({"item": range(len(titles)), "title": titles, **attributes})
    found = duplicates(items, *arguments, weights=weights)
    return list(zip(found["item"], found["neighbour"], strict=True))


@pytest.mark.parametrize(
    "titles",
    [
        ("Cordless Drill 18V", "cordless drill, 18 V"),
        ("Cordless Drill 18V", "18V Cordless Drill"),
        ("Cordless Drill 18V", "Cordles Drill 18V"),
        ("Crème brûlée torch", "CREME BRULEE TORCH"),
        ("Thermometer", "Thermometr"),
    ],
)
def test_respellings_are_duplicates(titles):
    assert pairs_among([*titles, "Cordless kettle", "Garden torch"]) == [(0, 1)]


@pytest.mark.parametrize(
    "titles",
    [
        ("Zinc plated hex bolt 8 mm", "Zinc plated hex bolt 10 mm"),
        ("Back to the Future (1985)", "Back to the Future 2 (1985)"),
        ("The Godfather Part II", "The Godfather Part III"),
        ("Men's merino jumper, M", "Men's merino jumper, L"),
        ("Che: Part One (2008)", "Che: Part Two (2008)"),
        ("Red tent", "Blue tent"),
        (None, None),
        ("?", "!"),
        ("Tent",),
        (),
    ],
)
def test_different_things_are_not(titles):
    assert pairs_among(list(titles)) == []


def test_attributes_tell_namesakes_apart_unless_they_are_missing():
    titles, brands = ["Tent"] * 3 + ["Peg"] * 2, ["a", "a", "b", "a", None]
    assert pairs_among(titles, brand=brands) == [(0, 1), (3, 4)]
    assert len(pairs_among(titles, brand=brands, weights={"brand": 0})) == 4


def test_equal_attributes_make_no_duplicates_and_close_prices_break_none():
    assert pairs_among(["Red tent", "Red tarp", "Peg"], brand=["a", "a", "b"]) == []
    assert pairs_among(["Tent", "tent", "Peg"], price=[19.99, 19.95, 2]) == [(0, 1)]


def test_fewer_tags_are_no_conflict_but_other_tags_are():
    assert pairs_among(["Emma"] * 3, tags=[["drama", "romance"], ["romance"], ["war"]]) == [(0, 1)]


def test_closest_first_with_the_caller_s_ids_in_any_order():
    items = pd.DataFrame(
        {"item": ["7", "007", "b", "a"], "title": ["Gas stove", "Gas stoves", "Peg", "peg"]}
    )
    expected = [
        ["a", "b", 1, "peg", "Peg"],
        ["007", "7", pytest.approx(16 / 17), "Gas stoves", "Gas stove"],
    ]
    assert duplicates(items).to_numpy().tolist() == expected
    assert duplicates(items[::-1]).to_numpy().tolist() == expected
    assert len(duplicates(items, 1)) == 1


def test_many_copies_give_a_linear_count_of_pairs():
    found = pairs_among(["Gift card"] * 3_000)
    assert len(found) <= 10 * 3_000
    assert len(np.unique(found)) == 3_000


def test_ids_alone_are_not_taken_for_distinct_items():
    with pytest.raises(recsim.InputError, match="only ids"):
        duplicates(pd.DataFrame({"item": ["Tent", "tent"]}))


def test_a_threshold_is_a_similarity():
    with pytest.raises(recsim.InputError, match="up to 1"):
        pairs_among(["Tent"], 90)


def test_the_films_that_are_listed_twice_are_found(real_data):
    films = pd.read_csv(real_data / "ml-latest-small" / "movies.csv")
    assert set(duplicates(films)["title"]) == set(films["title"][films["title"].duplicated()])


def test_typos_planted_among_real_titles_are_found(real_data):
    titles = pd.read_csv(real_data / "ml-latest-small" / "movies.csv")["title"]
    originals = titles[titles.str.match(r"[A-Za-z ]{12}")].sample(200, random_state=0)
    found = set(pairs_among([*titles, *(title[:6] + title[7:] for title in originals)]))
    planted = {(original, len(titles) + n) for n, original in enumerate(originals.index)}
    assert len(found & planted) >= 196
    assert len(found - planted) <= 20
