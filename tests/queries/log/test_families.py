import pytest

from tests.queries.logs import build, ids, searched


def test_a_family_is_shown_in_its_commonest_spelling():
    rows = searched("Batman", "A", users=1_027) + searched("Bat man", "A", users=7)
    related = build(rows + searched("joker", "A", users=30))
    for query in "bat", "joker":
        assert [found for found in ids(related, query) if found != "joker"] == ["Batman"]
    assert [entry.id for entry in related.complete("bat", 5)] == ["Batman"]


def test_words_that_differ_in_an_accent_and_in_their_clicks_stay_apart():
    fruits = ["dưa", "dừa", "dứa"]
    rows = [row for fruit in fruits for row in searched(fruit, fruit, users=9)]
    rows += [row for fruit in fruits for row in searched("trái cây", fruit)]
    related = build(rows)
    assert sorted(ids(related, "trái cây")) == sorted(fruits)
    assert sorted(entry.id for entry in related.complete("du", 5)) == sorted(fruits)
    best = [items[scores.argmax()] for items, scores, _ in map(related.item_scores, fruits)]
    assert len(set(best)) == 3


def test_an_accent_that_changes_no_click_makes_no_other_query():
    rows = searched("café", "A", users=9) + searched("cafe", "A", users=8)
    assert ids(build(rows + searched("espresso", "A")), "espresso") == ["café"]


@pytest.mark.parametrize(("item", "count"), [("A", 1), ("B", 2)])
def test_the_order_of_words_matters_where_the_clicks_say_so(item, count):
    rows = searched("milk chocolate", "A", users=9) + searched("chocolate milk", item, users=8)
    assert len(build(rows).most_popular(9)) == count
