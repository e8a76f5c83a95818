import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from recsim.errors import ConfigError, InputError, NotBuiltError
from recsim.queries import fitting
from recsim.queries.text.wording import key_of_query
from support.search_log import planted_log
from tests.queries.logs import START, build, ids, searched, visited


@pytest.fixture(scope="module")
def shop():
    rows = searched("tent", "A") + searched("bivouac", "A")
    rows += searched("camping gear", "A", users=20) + searched("camping gear", "B", users=30)
    rows += searched("sleeping bag", "B") + searched("television", "T", users=200)
    rows += searched("flat screen", "T") + searched("c++", "C") + searched("c#", "C")
    rows += searched("палатка туристическая", "P") + searched("спальник", "P")
    rows += searched("防水登山靴", "J") + searched("トレッキング", "J")
    rows += searched("किताबें हिंदी", "H") + searched("उपन्यास", "H")
    return build(rows + searched("crème brûlée", "D") + searched("rtx 4090", "G"))


def test_popularity_reorders_but_brings_in_nothing(shop):
    assert ids(shop, "tent", popularity_weight=0) == ["bivouac", "camping gear"]
    assert ids(shop, "tent", popularity_weight=1) == ["camping gear", "bivouac"]


def test_support_is_the_share_of_searches_with_a_click():
    rows = searched("tent", "A") + searched("bivouac", "A") + searched("tarp", "A", time=START)
    rows += [row | {"item": None, "time": START + 1} for row in searched("tarp", "A")]
    related = build(rows + searched("bivouac", users=9))
    assert ids(related, "tent") == ["bivouac", "tarp"]
    assert ids(related, "tent", support_weight=1) == ["tarp", "bivouac"]
    assert related.explain("tent", "tarp").support == 0.5
    assert related.explain("tent", "bivouac").support == 0.25


@pytest.mark.parametrize(
    ("typed", "nearest", "neighbour"),
    [
        ("tnet", "tent", "bivouac"),
        ("telivison", "television", "flat screen"),
        ("sleepng bags", "sleeping bag", "camping gear"),
        ("warm bag for sleeping", "sleeping bag", "camping gear"),
        ("sleepingbag warm", "sleeping bag", "camping gear"),
        ("learn c++", "c++", "c#"),
        ("палтка", "палатка туристическая", "спальник"),
        ("登山靴", "防水登山靴", "トレッキング"),
        ("किताबें", "किताबें हिंदी", "उपन्यास"),
    ],
)
def test_unseen_text_goes_through_its_nearest_query(shop, typed, nearest, neighbour):
    assert [entry[::2] for entry in shop.related(typed, 2, popularity_weight=0.3)] == [
        (nearest, "text"),
        (neighbour, "text"),
    ]
    assert shop.explain(typed, neighbour).via == nearest


@pytest.mark.parametrize(
    "typed",
    ["", "  ", "\x00", "\ud800", "?!", "xqzvw kjhgf", "for the", "4091", "rent", "tent " * 999],
)
def test_nothing_to_go_on_gives_nothing(shop, typed):
    assert shop.related(typed, 5) == []
    assert not len(shop.item_scores(typed)[0])


def test_near_queries_agree_on_a_suggestion():
    rows = searched("red tent", "A") + searched("blue tent", "B") + searched("pen", "C")
    rows += searched("shelter", "A") + searched("shelter", "B") + searched("awning", "D")
    related = build(rows + searched("green tent", "D"))
    found = ids(related, "tent", popularity_weight=0)
    assert [query for query in found if "tent" not in query] == ["shelter", "awning"]


def test_a_shared_side_word_brings_in_no_neighbours():
    rows = searched("red dress", "A") + searched("gown", "A") + searched("red wine", "B")
    related = build(rows + [row for word in "uvwxyz" for row in searched(word)])
    assert sorted(ids(related, "red car")) == ["red dress", "red wine"]
    assert "gown" in ids(related, "long red dress")


def test_a_word_of_the_clicked_titles_finds_a_query():
    rows = searched("rodent control", "A") + searched("p trap", "B")
    related = build(rows, {"A": "Mouse Trap", "B": "Drain Trap"})
    assert ids(related, "mouse", 1) == ids(related, "mouse traps", 1) == ["rodent control"]


def test_variants_are_one_suggestion_and_never_the_inputs():
    rows = searched("t-shirt", "A", users=9) + searched("T Shirts", "A") + searched("tshirt", "A")
    related = build(rows + searched("top", "A") + searched("1 2", "A") + searched("12", "A"))
    assert ids(related, "top") == ["t-shirt", "1 2", "12"]
    for typed in "TSHIRT", "t shirt", "t-shirts!", "t-shírt":
        assert ids(related, typed) == ["1 2", "12", "top"]


def test_either_apostrophe_makes_the_same_query():
    rows = searched("men's hat", "A", users=4) + searched("men\u2019s hat", "A")
    assert ids(build(rows + searched("cap", "A")), "cap") == ["men's hat"]


def test_a_known_query_without_clicks_is_related_by_its_words():
    related = build(searched("blue tent") + searched("tent", "A") + searched("tarp", "A"))
    assert related.related("blue tent", 5)[0][::2] == ("tent", "queries")
    assert related.explain("blue tent", "tent").text > 0
    assert related.item_scores("blue tent")[0] == [0]


def test_items_are_the_querys_clicks_then_its_neighbours(shop):
    items, scores, source = shop.item_scores("sleeping bag")
    similarity = 30 / (20**2 + 30**2) ** 0.5 / 2  # The mean of the clicks' and the words' cosines.
    assert (items.tolist(), source) == ([0, 1], "queries")
    assert scores == pytest.approx([similarity / 4 * 0.4, 1 + similarity / 4 * 0.6])


def test_suggestions_can_be_kept_within_the_cluster():
    rows = searched("tent", "A", 9) + searched("tarp", "A") + searched("tent", "B")
    rows += searched("mug", "B") + searched("cup", "B")
    related = build(rows, clusters=2)
    assert sorted(c.queries for c in related.clusters()) == [["cup", "mug"], ["tent", "tarp"]]
    assert ids(related, "tent") == ["tarp", "cup", "mug"]
    assert ids(related, "tent", same_cluster=True) == ["tarp"]
    assert ids(related, "tnet", same_cluster=True) == ["tent", "tarp"]
    assert ids(build(rows, clusters=2, same_cluster=True), "tent") == ["tarp"]


def test_queries_outside_the_sample_join_their_neighbours_cluster(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_CLUSTERED", 12)
    rows = [
        row
        for at in range(20)
        for kind in ("mug", "tent")
        for row in searched(f"{kind} {at}", kind)
    ]
    clusters = build(rows, clusters=2).clusters()
    kinds = sorted([query.split()[0] for query in cluster.queries] for cluster in clusters)
    assert kinds == [["mug"] * 20, ["tent"] * 20]


def test_clusters_can_be_skipped():
    related = build(visited("tent", "stove"), clusters=0)
    with pytest.raises(NotBuiltError, match="clusters = 0"):
        related.clusters()
    with pytest.raises(ConfigError, match="same_cluster needs clusters"):
        build(visited("tent", "stove"), clusters=0, same_cluster=True)


@pytest.mark.parametrize("weight", [-0.1, 1.1, float("nan"), "high"])
def test_a_bad_weight_is_refused(shop, weight):
    with pytest.raises(InputError, match="popularity_weight"):
        shop.related("tent", 5, popularity_weight=weight)


def test_a_query_must_be_text(shop):
    with pytest.raises(InputError, match="NoneType"):
        shop.related(None, 5)


def test_answers_survive_storing_and_pickling(tmp_path):
    model = recsim.fit(None, searches=recsim.demo.shop().searches)
    expected = model.related_queries("tnet")
    model.save(tmp_path / "model")
    assert expected
    assert recsim.Model.load(tmp_path / "model").related_queries("tnet") == expected
    assert pickle.loads(pickle.dumps(model)).related_queries("tnet") == expected


@pytest.fixture(scope="module")
def planted():
    searches, items = planted_log(6_000, topics=12, seed=4)
    searches = searches.astype({"query": str})
    searches.loc[::2, "query"] += "s"
    titles = dict(zip(items["item"].astype(str), items["title"], strict=True))
    return build(searches, titles), searches["query"].tolist()


@given(
    st.integers(0, 5_999), st.text(max_size=2), st.floats(0, 1), st.floats(0, 1), st.integers(0, 9)
)
def test_list_rules_hold_and_scores_follow_the_formula(planted, row, noise, weight, support, n):
    related, queries = planted
    query, options = queries[row] + noise, {"popularity_weight": weight, "support_weight": support}
    whole = related.related(query, 1_000, **options)
    assert related.related(query, n, **options) == whole[:n]
    assert whole == sorted(whole, key=lambda entry: (-entry.score, entry.id))
    keys = [key_of_query(text) for text in (query, *(entry.id for entry in whole))]
    assert len(set(keys)) == len(keys)
    for entry in whole[:n]:
        parts = related.explain(query, entry.id, **options)
        similarity = parts.clicks + parts.titles + parts.visits + parts.text
        formula = similarity ** (1 - weight) * parts.popularity**weight * parts.support**support
        assert entry.score == parts.score == pytest.approx(formula, rel=1e-4)


def test_at_most_two_of_five_reword_the_input_or_each_other():
    rewordings = ["mw3", "cod mw3", "modern warfare", "warfare 3", "new cod"]
    rows = [row for query in ("call of duty", *rewordings) for row in searched(query, "A", 40)]
    for game in "halo", "skyrim", "rage":
        rows += searched(game, game, users=12) + visited("call of duty", game)
    found = ids(build(rows), "call of duty", 5)
    assert sorted(set(found) - set(rewordings)) == ["halo", "rage", "skyrim"]


@pytest.mark.parametrize("item", ["A", None])
def test_a_rare_near_spelling_of_a_common_query_is_not_suggested(item):
    rows = searched("Battlefield 3", item, users=90) + searched("Battlefeild 3", item, users=6)
    related = build(rows + searched("battlefield 2", item, users=6))
    assert ids(related, "battlefield 3") == ["battlefield 2"]
    assert ids(related, "battlefeild 3")[0] == "Battlefield 3"
    assert [entry.id for entry in related.complete("battlefe", 1)] == ["Battlefield 3"]


def test_an_unseen_query_keeps_to_the_word_that_is_known():
    rows = searched("batman", "A", users=30) + searched("batman arkham city", "A", users=20)
    related = build(rows + searched("ps3", "B") + searched("forza 4", "C", users=40))
    assert ids(related, "batman ps4", 2) == ["batman", "batman arkham city"]


def test_a_log_without_clicks_or_visits_relates_by_words_and_their_letters():
    queries = ["garden hose", "hose reel", "garden", "gardening gloves", "sofa"]
    related = build([row for query in queries for row in searched(query)])
    assert sorted(ids(related, "garden hose")) == ["garden", "gardening gloves", "hose reel"]
