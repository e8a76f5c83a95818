import pickle
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from recsim.data.catalogue import ItemChange
from recsim.ranking.catalogue import attributes
from recsim.ranking.catalogue.content import LiveContent
from recsim.ranking.exclusions import Exclusions
from recsim.ranking.rules import Rules
from recsim.ranking.view import BuildView
from recsim.serving import watcher
from tests.cases import COSINE, F, ids
from tests.fixtures.released import FOLDER
from tests.ranking.catalogue.outfitter import ITEMS, NEW_TENT, orders
from tests.store.helpers import engine_of

pytestmark = pytest.mark.slow
QUICK = {"items": {"measure": "cosine"}, "users": False}
CHEAP = {"price": {"max": 10}}


def serving(store, config=QUICK):
    store.add_events(orders())
    store.add_items(ITEMS)
    recsim.rebuild(store, config)
    return recsim.Recommender(store)


@pytest.fixture
def rec(sqlite_store):
    with serving(sqlite_store) as recommender:
        yield recommender


@pytest.fixture
def learned(sqlite_store):
    with serving(sqlite_store, None) as recommender:
        yield recommender


def offered(rec, **rules):
    return set(ids(rec.recommend(None, 1_000, **rules)))


def eventually(check):
    deadline = time.monotonic() + 20
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_changes_reach_the_lists_as_a_rebuild_would_have_them(store):
    filters = [{}, CHEAP, {"tags": "Sale"}, {"promotion": {"not": "may"}}, {"promotion": "MAY"}]
    with serving(store) as rec:
        assert offered(rec, where=CHEAP) == {"tent-0", "pan-0", "saddle-0"}
        store.update_item("tent-0", price=999)
        store.update_item("pan-9", price=1, promotion="May", tags=None)
        assert offered(rec, where=CHEAP) == {"pan-0", "saddle-0", "pan-9"}
        store.add_items([*ITEMS[5:], NEW_TENT | {"promotion": "May"}], replace=True)
        store.update_item("pan-1", price=2)
        live = [offered(rec, where=where) for where in filters]
        assert live[0] == {item["item"] for item in (*ITEMS[5:], NEW_TENT)}
        assert live[-1] == {"new-tent"}
        with recsim.Recommender(store) as later:
            assert [offered(later, where=where) for where in filters] == live
        recsim.rebuild(store, QUICK, name="b")
        with recsim.Recommender(store, name="b") as rebuilt:
            assert [offered(rebuilt, where=where) for where in filters] == live
        recsim.rebuild(store, QUICK)
        store.rollback()
        assert [offered(rec, where=where) for where in filters] == live


def test_another_processes_change_arrives_unasked(rec, tmp_path):
    assert "tent-0" in offered(rec, where=CHEAP)
    command = ["update-item", "tent-0", "price=999", "tags=", "--db", f"{tmp_path}/shop.db"]
    subprocess.run([sys.executable, "-m", "recsim", *command], check=True)
    eventually(lambda: "tent-0" not in offered(rec, where=CHEAP))
    assert "tent-0" in offered(rec, where={"price": 999, "tags": {"not": "sale"}})


def test_a_large_change_comes_in_pages_and_holds_up_no_hide(rec, monkeypatch):
    monkeypatch.setattr(watcher, "_CHANGES_A_PAGE", 1)
    monkeypatch.setattr(watcher, "_CATALOGUE_SECONDS", 1e-4)
    rec.store.add_items([{"item": item["item"], "price": 1} for item in ITEMS])
    rec.store.hide_item("tent-0")
    cheap = offered(rec, where=CHEAP)
    assert "tent-0" not in cheap
    assert len(cheap) < 59
    eventually(lambda: len(offered(rec, where=CHEAP)) == 59)
    with recsim.Recommender(rec.store) as later:
        assert len(offered(later, where=CHEAP)) == 59


def test_a_column_that_no_item_has_now_can_still_be_named(rec):
    rec.store.update_item("tent-1", promotion="May")
    rec.store.update_item("tent-1", promotion=None)
    recsim.rebuild(rec.store, QUICK)
    assert offered(rec, where={"promotion": "May"}, boost={"promotion": {"May": 2}}) == set()


def test_after_a_full_feed_only_the_catalogue_is_offered(rec):
    rec.store.add_items(ITEMS, replace=True)
    rec.store.add_events([{"user": "u1", "item": "postage", "title": "Postage"}])
    rec.store.track("u1", "voucher")
    for _ in range(2):
        assert len(offered(rec, pin=["postage", "voucher"])) == len(ITEMS)
        assert offered(rec, allow=["postage", "voucher"]) == set()
        recsim.rebuild(rec.store, QUICK)


def test_an_added_item_can_be_pinned_allowed_capped_hidden_and_erased(rec):
    rec.store.add_items([NEW_TENT])
    assert rec.recommend("u1", 1, pin="new-tent") == [("new-tent", 0, "pinned")]
    assert ids(rec.recommend("u1", allow="new-tent", where={"price": 13})) == ["new-tent"]
    capped = ids(rec.recommend("u0", pin="new-tent", max_per={"department": 1}))
    assert [item for item in capped if "tent" in item] == ["new-tent"]
    rec.store.hide_item("new-tent")
    assert "new-tent" not in offered(rec, pin="new-tent", allow=["new-tent"])
    rec.store.show_item("new-tent")
    assert "new-tent" in offered(rec)
    rec.store.forget_item("new-tent")
    assert "new-tent" not in offered(rec, pin="new-tent") | offered(rec, allow=["new-tent"])
    assert rec.similar_items("new-tent", fallback=False) == []


def test_content_neighbours_are_nearly_those_of_a_rebuild(rec):
    rec.store.add_items([NEW_TENT, NEW_TENT | {"item": "twin", "price": 15}])
    rec.store.update_item("pan-7", title="slate saddle s4", department="cycling")

    def neighbours():
        return {
            item: {id_: score for id_, score, _ in rec.similar_items(item, 3, method="content")}
            for item in ("new-tent", "twin", "tent-3", "pan-7", "saddle-4")
        }

    live = neighbours()
    assert list(live["new-tent"])[:2] == ["twin", "tent-3"]
    recsim.rebuild(rec.store, QUICK)
    for item, rebuilt in neighbours().items():
        assert next(iter(live[item])) == next(iter(rebuilt))
        assert list(live[item].values()) == pytest.approx(list(rebuilt.values()), abs=0.04)


def test_an_added_item_has_similar_items_and_appears_among_theirs(learned):
    before = ids(learned.similar_items("tent-3", 5))
    learned.store.add_items([NEW_TENT])
    assert learned.similar_items("new-tent", 1)[0][::2] == ("tent-3", "content")
    after = learned.similar_items("tent-3", 6)
    assert after.pop(3)[::2] == ("new-tent", "content")
    assert ids(after) == before
    assert "new-tent" in ids(learned.recommend(history=["tent-3"], n=2, method="content"))


@pytest.mark.parametrize("config", [None, QUICK])
def test_whoever_views_an_added_item_is_led_to_fitting_ones(sqlite_store, config):
    with serving(sqlite_store, config) as rec:
        sqlite_store.add_items([NEW_TENT])
        sqlite_store.track("ann", "new-tent")
        for asker in {"user": None, "history": ["new-tent"]}, {"user": "ann"}:
            entries = rec.recommend(n=8, include_seen=False, **asker)
            assert all(entry.id.startswith("tent-") for entry in entries)
            (reason,) = rec.explain(item=entries[0].id, **asker)
            assert (reason.id, reason.score) == ("new-tent", pytest.approx(entries[0].score))
        batch = pd.concat(rec.recommend_all(100))
        for user in "ann", "u1":
            assert batch[batch.user == user].item.tolist() == ids(rec.recommend(user, 100))


def test_a_disliked_added_item_is_not_offered_and_leads_nowhere(rec):
    rec.store.add_items([NEW_TENT])
    rec.store.track("ann", "new-tent", "dislike")
    assert rec.recommend("ann", pin="new-tent", fallback=False) == []


def test_a_view_with_changes_can_be_sent_to_another_process(rec):
    rec.store.add_items([NEW_TENT])
    view = pickle.loads(pickle.dumps(rec._view()))
    entries = Rules(view, 9, where={"title": NEW_TENT["title"]}).make_list([], np.empty(0, "i4"))
    assert ids(entries) == ["new-tent"]


def test_a_build_of_release_0_1_follows_changes(tmp_path):
    with recsim.Store(f"sqlite:///{shutil.copy(FOLDER / '0.1.0.sqlite', tmp_path)}") as store:
        store.migrate()
        with recsim.Recommender(store) as rec:
            feed = store.items().set_index("item", drop=False)
            first, second = ids(rec.recommend(None, 2))
            category = feed.category[first]
            assert first in offered(rec, where={"CATEGORY": category.upper()})
            twin = feed.loc[[first]].assign(item="twin")
            store.add_items(pd.concat([feed.drop(second), twin], ignore_index=True), replace=True)
            store.update_item(first, price=9_999)
            assert offered(rec, where={"price": {"min": 9_000}}) == {first}
            assert second not in offered(rec)
            assert first in ids(rec.similar_items("twin", 3))


CELLS = st.fixed_dictionaries(
    {"price": st.none() | st.integers(0, 3), "tags": st.lists(st.sampled_from("xXy"), max_size=2)}
)


@given(st.lists(st.dictionaries(st.sampled_from("ABCDEFGHIJKL"), CELLS, min_size=1), max_size=8))
def test_filters_that_are_mended_equal_those_worked_out_by_hand(pages):
    cells = {"A": {"price": 1, "tags": ["x"]}} | {item: {} for item in "BCDE"}
    parts = recsim.fit(F, COSINE | {"content": False}, [{"item": "A", **cells["A"]}]).parts
    view = BuildView(parts, Exclusions())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attributes, "_LARGEST_MERGE", 6)
        for revision, page in enumerate(pages):
            changes = [ItemChange(item, own, ord(item), False, 0) for item, own in page.items()]
            view, cells = (
                view.under(Exclusions(), view.catalogue.changed(changes, revision)),
                cells | page,
            )
            where = {"price": {"max": 2}, "tags": {"not": "y"}}
            rules = Rules(view, 1, where=where, boost={"tags": {"x": 2}})
            for item, own in cells.items():
                at, tags = view.own_position(item), "".join(own.get("tags", ())).lower()
                assert rules.eligible[at] == (own.get("price") in (0, 1, 2) and "y" not in tags)
                assert rules.boosts[at] == 1 + ("x" in tags)


def test_histories_in_the_applications_table_reach_added_items(sqlite_store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        orders().to_sql("orders", connection, index=False)
        sqlite_store.add_items(ITEMS)
        recsim.rebuild(sqlite_store, QUICK | {"store": {"events": "orders"}})
        connection.execute("INSERT INTO orders VALUES ('ann', 'new-tent', 'view', 1700090000)")
    with recsim.Recommender(sqlite_store) as rec:
        sqlite_store.add_items([NEW_TENT])
        assert {item[:5] for item in ids(rec.recommend("ann", 5))} == {"tent-"}


def test_an_update_counts_only_once_the_applications_transaction_commits(store, database_url):
    with serving(store) as rec, engine_of(database_url).connect() as connection:
        for end, cheap in (connection.rollback, 3), (connection.commit, 4):
            connection.begin()
            store.within(connection).update_item("tent-9", price=1)
            end()
            assert len(offered(rec, where=CHEAP)) == cheap


def test_a_restored_database_takes_its_later_changes_back(rec, tmp_path):
    with (
        closing(sqlite3.connect(tmp_path / "shop.db")) as live,
        closing(sqlite3.connect(":memory:")) as backup,
    ):
        live.backup(backup)
        rec.store.add_items([NEW_TENT])
        assert "new-tent" in offered(rec)
        backup.backup(live)
    rec.refresh()
    assert len(offered(rec)) == len(ITEMS)


def test_an_item_that_waits_its_turn_has_neighbours_when_asked(rec, monkeypatch):
    monkeypatch.setattr(LiveContent, "describe_waiting", lambda *_: None)
    rec.store.add_items([NEW_TENT])
    assert rec.similar_items("new-tent", 1)[0].id == "tent-3"


def test_many_added_items_keep_the_best_neighbours(rec):
    copies = [NEW_TENT | {"item": f"copy-{at}", "title": f"amber tent v{at}"} for at in range(300)]
    rec.store.add_items([*copies[:150], NEW_TENT, *copies[150:]])
    eventually(lambda: not rec._view().catalogue.content.waiting)
    found = ids(rec.similar_items("tent-3", 99, method="content", fallback=False))
    assert (found[0], len(set(found))) == ("new-tent", 50)
