import numpy as np
import pytest

import recsim
from tests.queries.logs import DAY, START, build, ids, searched, visited


def clicked(*searches, users=3, gap=60):
    """Users who search for each query in turn, and click its item."""
    rows = visited(*(query for query, _ in searches), users=users, gap=gap)
    return [row | {"item": dict(searches)[row["query"]]} for row in rows]


def test_next_searches_are_pooled_over_the_queries_for_an_item():
    related = build(clicked(("tent", "A"), ("stove", None)) + searched("bivouac", "A"))
    assert sorted(ids(related, "bivouac")) == ["stove", "tent"]
    assert related.explain("bivouac", "stove").visits > 0


def test_items_that_the_same_people_click_relate_their_queries():
    rows = clicked(("tent", "A"), ("stove", "B"), gap=DAY)
    related = build(rows + searched("bivouac", "A") + searched("burner", "B"))
    parts = related.explain("bivouac", "burner")
    assert parts.clicks == pytest.approx(parts.similarity)


def test_the_item_rankings_neighbours_relate_queries():
    ratings = [{"user": user, "item": item} for user in range(9) for item in "AB"]
    ratings += [{"user": user, "item": item} for user in range(9, 18) for item in "CD"]
    rows = searched("tent", "A") + searched("stove", "B") + searched("novel", "C")
    model = recsim.fit(ratings, {"items": {"measure": "cosine"}}, searches=rows)
    assert [entry.id for entry in model.related_queries("tent")] == ["stove"]


@pytest.mark.parametrize("item", [None, "A"])
@pytest.mark.parametrize("planted", ["tent shop is a scam see evil.example", "tent scam", "vodka"])
def test_three_accounts_of_600_plant_nothing(planted, item):
    rows = searched("tent", item, users=570) + clicked(("tent", item), ("stove", "B"), users=27)
    rows += searched("vodka", "V", users=50) + clicked(("tent", item), (planted, "V"))
    assert ids(build(rows), "tent") == ["stove"]
    assert ids(build(rows), "tnet") == ["tent", "stove"]


def test_three_accounts_are_enough_for_a_rare_query():
    assert ids(build(searched("tent", users=20) + visited("tent", "stove")), "tent") == ["stove"]


def test_popularity_follows_what_is_searched_now():
    rows = searched("tent", "A") + searched("tarp", "A", users=30, time=START)
    rows += searched("bivouac", "A", users=10, time=START + 90 * DAY)
    assert ids(build(rows), "tent") == ["bivouac", "tarp"]
    assert ids(build(rows, half_life_days=1_000), "tent") == ["tarp", "bivouac"]


def test_a_date_in_the_far_future_ages_nothing():
    rows = searched("tent", "A") + searched("tarp", "A", users=30, time=START)
    rows += searched("bivouac", "A", users=10, time=START + 90 * DAY)
    assert ids(build(rows + searched("mug", time="2099-01-01")), "tent") == ["bivouac", "tarp"]


def test_a_querys_items_follow_its_recent_clicks_but_not_one_persons():
    old = searched("phone", "A", users=20, time=START)
    for users, best in (1, 0), (5, 1):
        new = searched("phone", "B", users=users, time=START + 90 * DAY)
        assert np.argmax(build(old + new).item_scores("phone")[1]) == best


def test_a_few_stray_clicks_lead_nowhere_from_their_item():
    rows = searched("tent", "A", users=597) + searched("tent", "V")
    rows += clicked(("vodka", "V"), ("tonic", "T"), users=50)
    assert ids(build(rows), "tent") == []


def test_a_few_people_link_an_item_to_one_that_is_well_known():
    rows = searched("tent", "A", users=600) + searched("stove", "B", users=300)
    assert ids(build(rows + clicked(("tent", "A"), ("stove", "B"))), "tent") == ["stove"]


def test_a_search_log_alone_gives_similar_items():
    rows = searched("tent", "A") + searched("tent", "B") + searched("novel", "D")
    rows += clicked(("dome", "A"), ("stove", "C"), gap=DAY)
    found = recsim.fit(None, searches=rows).similar_items("A", fallback=False)
    assert [entry[::2] for entry in found] == [("B", "queries"), ("C", "queries")]
