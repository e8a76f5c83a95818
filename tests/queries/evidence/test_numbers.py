import pytest

from tests.queries.logs import DAY, build, ids, searched, visited


def games(**users):
    """Each game's own query, and a broad one that finds them all."""
    rows = []
    for name, count in users.items():
        rows += searched(name.replace("_", " "), name, users=count) + searched("games", name)
    return rows


def test_a_number_by_itself_links_nothing():
    assert ids(build(searched("portal 2", "A") + searched("battlefield 2", "B")), "portal 2") == []


def test_a_number_links_queries_whose_items_are_found_together():
    related = build(games(fifa_12=20, nhl_12=20, forza_4=20))
    assert ids(related, "fifa 12") == ["nhl 12", "games"]
    parts = related.explain("fifa 12", "nhl 12")
    assert parts.text == pytest.approx(parts.similarity)


def test_a_number_strengthens_a_link_between_the_same_peoples_items():
    rows = visited("fifa 12", "forza 4", gap=DAY) + visited("fifa 12", "nhl 12", gap=DAY)
    related = build([row | {"item": row["query"]} for row in rows])
    assert ids(related, "fifa 12") == ["nhl 12", "forza 4"]


def test_a_broad_query_does_not_lead_a_rare_item_to_the_bestseller():
    rows = games(sims_3=9, battlefield_3=90)
    rows += [row for item in range(30) for row in searched("games", f"hit{item}", users=5)]
    rows += searched("games", "battlefield_3", users=50)
    assert "battlefield 3" not in ids(build(rows), "sims 3")


def test_a_few_accounts_promote_nothing_obscure_through_a_number():
    assert "vodka 3" not in ids(build(games(tent_3=600, vodka_3=50)), "tent 3")
