import pytest

import recsim
from tests.queries.logs import build, searched

TENTS = searched("tent", "A")


def once_each(*queries, **columns):
    return [row | columns for query in queries for row in searched(query, "B", users=1)]


def items(rows, query):
    return [entry[::2] for entry in recsim.fit(None, searches=rows).items_for_query(query)]


@pytest.mark.parametrize("query", ["hammock", "blue hammocks", "hammok"])
def test_a_word_that_enough_people_typed_in_rare_queries_finds_their_items(query):
    rows = TENTS + once_each("red hammock", "hammock for two", "big hammock")
    assert items(rows, query) == [("B", "text")]
    assert build(rows).related(query, 5) == build(rows).complete(query, 5) == []


@pytest.mark.parametrize("user", ["ann", None])
def test_one_persons_word_finds_nothing(user):
    rows = TENTS + once_each("red hammock", "hammock for two", "big hammock", user=user)
    assert items(rows, "hammock") == []


def test_the_other_words_of_those_queries_find_nothing():
    assert items(TENTS + once_each("red hammock", "hammock for two", "big hammock"), "red") == []


@pytest.mark.parametrize("third", ["hammock ann@example.com", "hammock evil.example", "my hammock"])
def test_a_personal_unfit_or_blocked_query_lends_no_words(third):
    rows = TENTS + once_each("red hammock", "big hammock", third)
    assert not len(build(rows, blocked=["my hammock"]).item_scores("hammock")[0])


def test_a_known_query_keeps_to_its_own_clicks():
    assert items(TENTS + once_each("red tent", "tent for two", "big tent"), "tent") == [
        ("A", "queries")
    ]
