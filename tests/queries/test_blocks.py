import pytest

from recsim.data.query_text import WORD_MARK
from tests.queries.logs import build, ids, searched


def suggested_either_way(queries, entry):
    """A block after the build, and one before it, must agree."""
    rows = [row for query in ("tent", *queries) for row in searched(query, "A")]
    blocked = frozenset({entry})
    at_once = ids(build(rows), "tent", 99, blocked=blocked)
    assert sorted(at_once) == sorted(ids(build(rows, blocked=blocked), "tent", 99))
    return at_once


@pytest.mark.parametrize("invisible", "\u200c\u200d\ufe0f\u200b\u034f\U000e0041")
@pytest.mark.parametrize("mark", ["", WORD_MARK])
def test_an_invisible_character_gets_nothing_past_a_block(invisible, mark):
    assert suggested_either_way([f"cas{invisible}ino", "tarp"], mark + "casino") == ["tarp"]


@pytest.mark.parametrize(
    ("word", "covered", "spared"),
    [
        ("casino", ["Casino", "best casinos", "casíno-royale", "casino24 app"], "casinolike"),
        ("ass", ["kick ass"], "glass"),
        ("battery", ["aa batteries"], "batter"),
        ("free money", ["get free money now", "freemoney app"], "money free box"),
        ("カジノ", ["オンラインカジノ登録"], "カジュアル"),
        ("c++", ["c++ primer"], "c primer"),
    ],
)
def test_a_blocked_word_covers_the_queries_that_hold_it(word, covered, spared):
    assert suggested_either_way([*covered, spared], WORD_MARK + word) == [spared]


def test_a_query_stays_blocked_while_any_entry_covers_it():
    related = build(searched("tent", "A") + searched("casino night", "A"))
    word, query = WORD_MARK + "casino", "casino night"
    for entries in {word}, {word, query}, {query}, set(), {word}:
        assert bool(ids(related, "tent", blocked=frozenset(entries))) == (not entries)
