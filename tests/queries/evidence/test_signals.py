from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from recsim.build import archive
from recsim.queries.evidence import similar
from recsim.queries.evidence.similar import FLOORS, LEAST_FLOW
from support.search_log import planted_log
from tests.queries.logs import START, build, ids, searched, section, visited


def counted(*rows):
    return [{"query": query, "item": item, "count": count} for query, item, count in rows]


def test_clicks_are_compared_by_their_shares():
    rows = counted(("tent", "A", 30), ("tent", "B", 10), ("tarp", "A", 1), ("tarp", "B", 2))
    parts = build(rows, min_users=0, text_weight=0).explain("tent", "tarp")
    assert parts.clicks == pytest.approx((3 * 1 + 1 * 2) / np.sqrt(10 * 5))
    assert parts.popularity == pytest.approx(np.log(1 + 3) / np.log(1 + 40))


def test_titles_link_queries_with_no_click_in_common():
    rows = searched("shelter", "A") + searched("bivouac", "B") + searched("cup", "C")
    titles = {"A": "Acme Dome Tent", "B": "Acme Tunnel Tents", "C": "Acme Mug", "D": "Acme Hat"}
    related = build(rows, titles)
    assert ids(related, "shelter") == ["bivouac"]
    assert related.explain("shelter", "bivouac").clicks == 0
    assert ids(build(rows), "shelter") == ids(build(rows, titles, titles_weight=0), "shelter") == []


def test_visits_link_by_the_voters_who_took_the_step():
    rows = visited("tent", "stove", users=4) + searched("tent", users=5)
    rows += visited("tent", "mat", users=8)
    related = build(rows, text_weight=0)
    # Its voters, less one and half of what chance would give it, over the query's steps plus 30.
    for other, voters in ("stove", 4), ("mat", 8):
        expected = (voters - 1 - 0.5 * 12 * voters / 24) / (12 + 30)
        assert related.explain("tent", other).visits == pytest.approx(expected)


@pytest.mark.parametrize(
    ("gap", "session", "linked"), [(1800, None, True), (1801, None, False), (9999, "s", True)]
)
def test_a_visit_is_a_session_or_ends_at_a_pause(gap, session, linked):
    related = build(visited("tent", "stove", gap=gap, session=session))
    assert ids(related, "tent") == ["stove"] * linked


def test_two_sessions_of_a_user_are_two_visits():
    rows = [row | {"session": row["query"]} for row in visited("tent", "stove")]
    assert ids(build(rows), "tent") == []


def test_a_session_without_times_links_all_its_queries():
    rows = visited("tent", "mat", "stove", session="s", time=None)
    assert ids(build(rows), "mat") == ["stove", "tent"]


def test_rows_with_no_name_make_no_visit():
    rows = [{"query": query, "time": START + at} for at, query in enumerate(["tent", "mug"] * 5)]
    assert ids(build(rows, min_users=0), "tent") == []


def test_a_held_back_query_does_not_break_a_visit():
    rows = visited("tent", "?", "stove")
    rows = [row | {"query": row["user"]} if row["query"] == "?" else row for row in rows]
    assert [entry[::2] for entry in build(rows).related("tent", 5)] == [("stove", "queries")]


def test_a_known_misspelling_gets_suggestions_but_is_none():
    rows = searched("hammer", "A", users=9) + searched("hamer", "A") + searched("mallet", "A")
    related = build(rows, {"A": "Claw Hammer"})
    assert ids(related, "mallet") == ["hammer"]
    assert ids(related, "hamer") == ["hammer", "mallet"]


@pytest.mark.parametrize(
    ("usual", "other", "title"),
    [("lamp", "camp", "Lamp"), ("colour", "color", "Crayon"), ("hose", "house", "House Hose")],
)
def test_a_word_that_is_close_to_another_need_be_no_misspelling(usual, other, title):
    related = build(searched(usual, "A", users=9) + searched(other, "A"), {"A": title})
    assert ids(related, usual) == [other]


@pytest.fixture(scope="module")
def planted():
    searches, items = planted_log(6_000, topics=12, seed=3)
    return searches, dict(zip(items["item"].astype(str), items["title"], strict=True))


def _brute_force(related):
    """Checks the search alone. The next test checks the vectors that it is given."""
    signals = related.signals
    blocks = np.split(signals.matrix().toarray().astype(float), signals.ends[:-1], axis=1)
    parts = [block @ block.T for block in blocks]
    parts += [flow.to_scipy().toarray() for flow in related.flows]
    floors = [*FLOORS * signals.weights, *[LEAST_FLOW] * 4]
    total = sum(
        gain * part * (part >= floor)
        for gain, part, floor in zip(related.gains, parts, floors, strict=True)
    )
    np.fill_diagonal(total, 0)
    searchers = related.traits.searchers
    return total * (related.traits.popularity > 0) * (searchers >= searchers[:, None] ** 0.5 / 5)


def test_click_similarity_is_the_cosine_of_the_logs_own_counts():
    counts = np.random.default_rng(0).integers(3, 40, (12, 6))
    rows = counted(*((f"q{q}", f"item {i}", int(n)) for (q, i), n in np.ndenumerate(counts)))
    related = build(rows, min_users=0, text_weight=0)
    unit = counts / np.linalg.norm(counts, axis=1, keepdims=True)
    for one, other in permutations(range(12), 2):
        found = related.explain(f"q{one}", f"q{other}").clicks
        assert found == pytest.approx(unit[one] @ unit[other], abs=1e-5)


@pytest.mark.slow
def test_neighbours_equal_brute_force(planted):
    related = build(*planted, k=1_000)
    assert related.graph.to_scipy().toarray() == pytest.approx(_brute_force(related), abs=1e-6)


def test_bounded_work_keeps_exact_scores_and_most_of_the_best(planted, monkeypatch):
    monkeypatch.setattr(similar, "FREE_WORK", 0)
    monkeypatch.setattr(similar, "WORK_PER_ENTRY", 12)
    related = build(*planted, k=10, popularity_weight=0)
    found, exact = related.graph.to_scipy().toarray(), _brute_force(related)
    assert found[found > 0] == pytest.approx(exact[found > 0], abs=1e-6)
    assert 0.9 < found.sum() / np.sort(exact)[:, -10:].sum() < 0.9999


def test_every_query_of_a_crowded_item_has_neighbours():
    rows = pd.DataFrame({"query": [f"query {at}" for at in range(20_000)], "item": "A"})
    assert build(rows, min_users=0, k=3).summary["with_neighbours"] == 20_000


def test_row_order_and_threads_change_no_byte(planted):
    searches, titles = planted
    searches = searches.assign(time=searches["time"] // 100 * 100, results=searches.index % 3)
    shuffled = searches.sample(frac=1, random_state=1).astype({"query": str})
    one, other = section(searches, titles), section(shuffled, titles, threads=2)
    assert b"".join(archive.pack(one)) == b"".join(archive.pack(other))


@pytest.mark.parametrize("min_users", [0, 3])
@pytest.mark.parametrize(
    "rows",
    [
        [{"query": "tent"}],
        [{"query": "tent", "item": "A", "user": "ann", "time": START, "results": 0}],
        searched("tent"),
        searched("!!!", "A"),
        searched("the", "A"),
    ],
)
def test_the_smallest_logs_build(rows, min_users):
    related = build(rows, {"A": None}, min_users=min_users)
    related.warm_up()
    assert ids(related, rows[0]["query"]) == []
    assert not len(related.item_scores("stove")[0])
    assert related.vectors()[0].shape[0] == related.summary["kept"] >= len(related.clusters())


@pytest.mark.parametrize(
    "titles",
    [
        ("キャンプ用テント", "キャンプ用タープ", "ノートパソコン"),
        ("เต็นท์สนามใหญ่", "เต็นท์สนามเล็ก", "คอมพิวเตอร์"),
        ("Tente de camping", "Abri de camping", "Verre de vin"),
        ("Kid's Dome Tent", "Tunnel Tent", "Chef's Knife"),
        ("C++ Primer", "Effective C++", "Vitamin C"),
    ],
)
def test_titles_link_by_words_and_not_by_letters_or_fillers(titles):
    rows = searched("one", "A") + searched("two", "B") + searched("three", "C")
    assert ids(build(rows, dict(zip("ABC", titles, strict=True))), "one") == ["two"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("named", [True, False])
def test_an_item_with_a_count_of_zero_was_not_clicked(named):
    rows = searched("tent", "A", count=1) + searched("tarp", "A", count=1)
    rows += searched("mug", "A", count=0) + searched("tarp", "B", count=0)
    related = build([row if named else row | {"user": None} for row in rows], min_users=0)
    assert ids(related, "tent", support_weight=1) == ["tarp"]
    assert related.explain("tent", "tarp").clicks == pytest.approx(1 / 9)  # Words are the rest.
    assert np.isfinite(related.traits.support).all()
