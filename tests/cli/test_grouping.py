import pandas as pd
import pytest

import recsim
from tests.similarity.tastes import ITEMS, RATINGS, SEARCHES, TASTES, taste_of


@pytest.fixture
def store(cli):
    with recsim.Store("sqlite:///recsim.db") as store:
        store.migrate()
        yield store


@pytest.fixture
def built(store):
    store.add_ratings(RATINGS)
    store.add_items(ITEMS)
    store.add_searches(SEARCHES)
    recsim.rebuild(store)
    return store


@pytest.mark.parametrize(
    ("subject", "column", "withdraw", "gone"),
    [
        ("items", "item", "hide_item", "camp 0"),
        ("users", "user", "forget_user", "camp fan 0"),
        ("queries", "query", "block_query", "camp gear"),
    ],
)
@pytest.mark.slow
def test_cluster_reports_and_exports_all_but_the_withdrawn(
    cli, built, subject, column, withdraw, gone
):
    assert gone in cli(f"cluster {subject} --typical 100 --json").out
    getattr(built, withdraw)(gone)
    found = cli(f"cluster {subject} -k 3 --typical 100 --json --output out.csv").json
    written = pd.read_csv("out.csv").groupby("cluster")[column].agg(set)
    assert sorted(taste_of(each["typical"][0]) for each in found["clusters"]) == TASTES
    for each in found["clusters"]:
        assert set(each["typical"]) == written[each["cluster"]]
        assert each["size"] == len(each["typical"])
    assert gone not in set.union(*written)


def test_cluster_shows_titles_and_no_score_for_one_cluster(cli, built):
    assert "Camp X0cam" in cli("cluster items -k 1 --typical 100").out
    assert cli("cluster items -k 1 --json").json["silhouette"] is None


def test_duplicates_need_no_build_and_leave_out_hidden_items(cli, store):
    assert "import items" in cli("duplicates").err
    titles = ["Gas stove", "gas-stove", "Tent peg", "Tent pegs", "Boots"]
    store.add_items(pd.DataFrame({"item": range(5), "title": titles}))
    assert "gas-stove" in cli("duplicates -n 1 --output out.csv").out
    assert pd.read_csv("out.csv")["neighbour"].tolist() == [1, 3]
    store.hide_item(1)
    assert [(pair["item"], pair["neighbour"]) for pair in cli("duplicates --json").json] == [(2, 3)]
    assert cli("duplicates --threshold 1 --json").json == []
