import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.errors import InputError
from tests.queries.logs import build, searched


def completed(related, prefix, n=5, **options):
    return [entry.id for entry in related.complete(prefix, n, **options)]


@pytest.fixture(scope="module")
def shop():
    users = {"Sleeping bag": 9, "sleeping mat": 7, "kids sleeping bag": 8, "sleeve": 5, "bagel": 4}
    users |= {"防水登山靴": 3, "ps4": 3, "sleeping pills for ann": 2, "sleep 415 555 0123": 9}
    rows = [row for query, count in users.items() for row in searched(query, users=count)]
    return build(rows + searched("sleepwear", results=0))


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("SLEEP", ["Sleeping bag", "sleeping mat", "kids sleeping bag"]),
        ("sleeping m", ["sleeping mat"]),
        ("bag", ["bagel", "Sleeping bag", "kids sleeping bag"]),
        ("bag ", ["Sleeping bag", "kids sleeping bag"]),
        ("bag ki", ["kids sleeping bag"]),
        ("登山", ["防水登山靴"]),
    ],
)
def test_any_word_may_begin_so_and_the_first_words_count_most(shop, prefix, expected):
    assert [entry[::2] for entry in shop.complete(prefix, 5)] == [(q, "queries") for q in expected]


@pytest.mark.parametrize(
    "prefix", ["slepi", "sleepni", "sleeeping b", "aleeping", "sleepingb", "slee ping"]
)
def test_one_slip_is_forgiven(shop, prefix):
    assert shop.complete(prefix, 1)[0][::2] == ("Sleeping bag", "text")


@pytest.mark.parametrize("prefix", ["", " ", "*", "\ud800", "xqz", "ps5", "sleep " * 999])
def test_nothing_to_go_on_gives_nothing(shop, prefix):
    assert completed(shop, prefix) == []


def test_a_prefix_must_be_text(shop):
    with pytest.raises(InputError, match="NoneType"):
        shop.complete(None, 5)


@pytest.mark.parametrize("prefix", ["sleeping pills", "sleep 415", "sleepwe"])
def test_what_is_held_back_completes_nothing(shop, prefix):
    assert set(completed(shop, prefix)) <= {"Sleeping bag", "sleeping mat", "kids sleeping bag"}


def test_a_block_acts_and_the_list_is_refilled(shop):
    assert completed(shop, "sleep", 1, blocked=frozenset({"sleeping bags"})) == ["sleeping mat"]


def test_a_few_accounts_tack_nothing_on_to_a_much_searched_query():
    rows = searched("tent", users=600) + searched("tent pegs", users=9)
    assert completed(build(rows + searched("tent shop is a scam")), "ten") == ["tent", "tent pegs"]


WORDS = st.text("abc", min_size=1, max_size=3)


@given(st.lists(st.lists(WORDS, min_size=1, max_size=3), min_size=1, max_size=12), WORDS)
def test_completions_are_those_that_a_scan_finds(queries, prefix):
    rows = [{"query": " ".join(words)} for words in queries]
    related = build(rows, min_users=0, clusters=0)
    entries = related.complete(prefix, 99)
    offered = related.most_popular(99)
    scanned = {query for query in offered if any(w.startswith(prefix) for w in query.split())}
    assert scanned <= {entry.id for entry in entries} <= set(offered)
    assert entries == sorted(entries, key=lambda entry: -entry.score)
    assert related.complete(prefix, 2) == entries[:2]
