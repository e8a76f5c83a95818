import pytest

from recsim.build import archive
from tests.queries.logs import DAY, START, build, ids, searched, section, visited

TENTS = searched("tent", "A") + searched("shelter", "A")


def test_junk_and_private_suggestions():
    rows = visited("tent", "Tent  Pegs", users=2) + visited("tent", "tent pegs", users=1)
    rows += [
        row | {"results": 0 if row["query"] == "tnet" else 9} for row in visited("tent", "tnet")
    ]
    rows += visited("tent", *["tent promo"] * 500, users=1)
    related = build(rows)
    assert ids(related, "tent") == ["tent pegs"]
    assert related.summary["held_back"] == {
        "few_users": 1,
        "no_results": 1,
        "personal": 0,
        "unfit": 0,
        "blocked": 0,
    }


def test_a_held_back_query_changes_no_stored_array():
    rows = TENTS + visited("tent", "stove")
    more = rows + searched("tent zebrafish", "A", users=2)
    without, with_ = (
        [(name, array.tolist()) for name, array in archive.arrays_in(section(log))]
        for log in (rows, more)
    )
    assert without == with_


@pytest.mark.parametrize(
    ("spellings", "shown"),
    [
        ({"USB Hub": 4, "usb hub": 3}, "USB Hub"),
        ({"USB Hub": 3, "usb hub": 3}, "usb hub"),
        ({"USB  Hub": 2, " USB Hub": 1}, "USB Hub"),
        ({"uSb HuB": 2, "USB HUB": 1}, "usb hub"),
    ],
)
def test_the_spelling_shown_is_the_commonest_that_enough_people_typed(spellings, shown):
    rows = [row for typed, users in spellings.items() for row in searched(typed, "A", users)]
    rows += searched("UsB hUb", "A", users=1) * 50
    assert ids(build(rows + searched("dock", "A")), "dock") == [shown]


def test_rows_without_a_user_are_one_person():
    strangers = [{"query": "tarp", "item": "A", "session": f"s{at}"} for at in range(50)]
    assert ids(build(TENTS + strangers + searched("tarp", "A", users=1)), "tent") == ["shelter"]
    assert "tarp" in ids(build(TENTS + strangers + searched("tarp", "A", users=2)), "tent")
    assert "tarp" in ids(build(TENTS + strangers, sessions_are_users=True), "tent")
    assert "sessions_are_users" in build(strangers).notes[-1]


def test_one_users_sessions_are_one_person():
    rows = [{"query": "tarp", "item": "A", "user": "ann", "session": f"s{at}"} for at in range(9)]
    assert ids(build(TENTS + rows, sessions_are_users=True), "tent") == ["shelter"]


def test_a_log_without_users_says_how_to_get_suggestions():
    rows = [{"query": query, "item": "A", "count": 100} for query in ("tent", "tarp")]
    related = build(rows)
    assert ids(related, "tent") == []
    assert "2 of 2 queries were held back" in related.notes[0]
    assert "min_users = 0" in related.notes[1]
    assert ids(build(rows, min_users=0), "tent") == ["tarp"]


def _tarp(results, day, users):
    return [
        {"query": "tarp", "user": f"{day}/{user}", "time": START + day * DAY, "results": results}
        for user in range(users)
    ]


@pytest.mark.parametrize(
    ("rows", "is_shown"),
    [
        (_tarp(5, day=0, users=50) + _tarp(0, day=60, users=3), False),
        (_tarp(0, day=0, users=50) + _tarp(5, day=60, users=3), True),
        (_tarp(5, day=0, users=50) + _tarp(0, day=1, users=12), False),
        (_tarp(5, day=0, users=3) + _tarp(0, day=60, users=1) * 500, True),
        (_tarp(5, day=0, users=3) + _tarp(0, day=1, users=3), True),
        (_tarp(None, day=0, users=3), True),
    ],
)
def test_recent_results_decide(rows, is_shown):
    assert ("tarp" in ids(build(TENTS + searched("tarp", "A", 1) + rows), "tarps x")) == is_shown


def test_a_block_after_the_build_acts_on_every_path_and_the_list_is_refilled():
    rows = TENTS + searched("tarp", "A", users=9) + searched("tarps", "A") + searched("tarp", "B")
    related, blocked = build(rows), frozenset({"tarp"})
    assert ids(related, "shelter", n=2, popularity_weight=1) == ["tarp", "tent"]
    assert ids(related, "shelter", n=1, popularity_weight=1, blocked=blocked) == ["tent"]
    for typed in "tarp", "tarpp", "blue tarp":
        assert ids(related, typed, blocked=blocked) == []
        assert not len(related.item_scores(typed, blocked=blocked)[0])
    assert related.explain("tent", "tarp", blocked=blocked) is None
    listed = [query for cluster in related.clusters(blocked=blocked) for query in cluster.queries]
    assert sorted(listed) == related.vectors(blocked=blocked)[1] == ["shelter", "tent"]
    assert ids(build(rows, blocked=blocked), "shelter") == ["tent"]


@pytest.mark.parametrize("name", [{"user": "bot"}, {"session": "bot"}, {}])
def test_a_bot_pushes_neither_a_suggestion_nor_an_item(name):
    rows = TENTS + searched("tarp", "A", users=6) + searched("vodka", "V", users=20)
    bot = [
        {"query": query, "item": item, "time": START + 3 * at + step, "count": 99, **name}
        for at in range(200)
        for step, (query, item) in enumerate([("shelter", "A"), ("tent", "V"), ("vodka", "V")])
    ]
    related = build(rows + bot)
    assert ids(related, "tent") == ["tarp", "shelter"]
    assert ids(related, "vodka") == []
    _, (tent, vodka), _ = related.item_scores("tent")
    assert tent > 3 * vodka


def test_one_user_who_clicks_an_item_everywhere_links_nothing():
    queries = ["tent", "mug", "sofa", "drill", "novel", "shoes", "paint"]
    rows = [row for query in queries for row in searched(query)]
    related = build(rows + [{"query": query, "item": "spam", "user": "bot"} for query in queries])
    assert ids(related, "tent") == []
    assert not len(related.item_scores("tent")[0])


def test_users_who_each_have_a_favourite_item_do_link_queries():
    queries = ["tent", "tarp", "dome", "tipi", "yurt", "bivouac", "shelter"]
    rows = [{"query": query, "item": user, "user": user} for query in queries for user in "ABC"]
    assert ids(build(rows), "tent") == sorted(queries[1:])


@pytest.mark.parametrize("sessions_are_users", [False, True])
def test_a_row_without_a_user_in_a_users_session_is_no_third_person(sessions_are_users):
    rows = [
        {"query": "tarp", "item": "A", "user": user, "session": session}
        for user, session in [("ann", "s1"), ("bob", "s2"), (None, "s1")]
    ]
    assert ids(build(TENTS + rows, sessions_are_users=sessions_are_users), "tent") == ["shelter"]


@pytest.mark.parametrize(
    "number", ["415,555,0123", *(f"415 5{mark}55 01{mark}23" for mark in "\u200c\u200d\ufe0f")]
)
def test_a_phone_number_is_held_back_however_it_is_parted(number):
    related = build(TENTS + searched(f"call {number}", "A"))
    assert related.summary["held_back"]["personal"] == 1
    assert ids(related, "tent") == ["shelter"]
