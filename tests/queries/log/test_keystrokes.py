import pytest

from tests.queries.logs import DAY, START, build, ids, searched, visited


def typed(*queries, pause=0.4, whole_seconds=False, deleting=False):
    """Six users type each query key by key, and read its results for twenty seconds."""
    rows, time = [], START
    for query in queries:
        beginnings = [query[:end] for end in range(1, len(query) + 1)]
        for text in beginnings + (beginnings[-2::-1] if deleting else []):
            time += pause
            moment = int(time) if whole_seconds else time
            rows += [{"query": text, "user": f"user {at}", "time": moment} for at in range(6)]
            time += 20 * (text == query)
    return rows


@pytest.mark.parametrize("how", [{}, {"whole_seconds": True}, {"deleting": True}, {"pause": 1.5}])
def test_keystrokes_are_no_searches(how):
    related = build(typed("lantern", "head torch", **how))
    assert ids(related, "lantern") == ["head torch"]
    assert [entry.id for entry in related.complete("l", 5)] == ["lantern"]


def test_a_korean_syllable_is_typed_in_parts():
    related = build(visited("ㅌ", "테", "텐", "텐ㅌ", "텐트", gap=0.4))
    assert related.most_popular(9) == ["텐트"]


@pytest.mark.parametrize(
    "rows",
    [
        visited("tent", "tent pegs", gap=2),
        visited("bat", "batman", gap=30),
        visited("bat", "batman", gap=1, item="A"),
        visited("bat", "batman", session="s", time=START // DAY * DAY),
    ],
)
def test_a_search_that_was_meant_stays(rows):
    assert len(build(rows).most_popular(9)) == 2


def test_a_beginning_counts_only_those_who_stopped_at_it():
    related = build(typed("batman") + searched("bat", users=4))
    assert related.traits.searchers.tolist() == [4, 6]
