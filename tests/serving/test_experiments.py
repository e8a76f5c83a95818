import json
import os
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

import recsim
from recsim.serving import recorder
from recsim.store import schema
from tests.store.helpers import database_of

BASKETS = {"ann": "tent stove", "bob": "tent stove lamp", "cy": "tent", "di": "rope lamp"}
RATINGS = [(user, item) for user, items in BASKETS.items() for item in items.split()]
RATINGS += [(f"walker-{number}", "rope") for number in range(5)]
JACCARD = {"items": {"measure": "jaccard"}}
USERS = [f"user-{number}" for number in range(40)]


def with_trial(store, arms=("default", "b", "popular"), **options):
    store.add_ratings(RATINGS)
    recsim.rebuild(store, {"items": {"measure": "cosine"}})
    recsim.rebuild(store, JACCARD, name="b")
    store.start_experiment("trial", list(arms), **options)
    return store


def recorded(store):
    select = schema.shown.select().order_by(schema.shown.c.time)
    rows = database_of(store).read(lambda connection: connection.execute(select).all())
    return [(row.user_key, row.placement, json.loads(row.item_keys)) for row in rows]


def one_of_each_arm(rec):
    return {rec.arm(user): user for user in USERS}


def ids(entries):
    return [entry.id for entry in entries]


def test_each_name_has_its_own_live_build_rollback_and_pruning(store):
    store.add_ratings(RATINGS)
    first, second = recsim.rebuild(store, JACCARD), recsim.rebuild(store, JACCARD)
    others = [recsim.rebuild(store, JACCARD | {"job": {"keep_builds": 2}}, name="b") for _ in "123"]
    kept = {build.id: (build.name, build.live) for build in store.builds()}
    assert kept == {
        first.id: ("default", False),
        second.id: ("default", True),
        others[1].id: ("b", False),
        others[2].id: ("b", True),
    }
    assert store.rollback(name="b").id == others[1].id
    with recsim.Recommender(store) as default, recsim.Recommender(store, name="b") as other:
        assert (default.status().build.id, other.status().build.id) == (second.id, others[1].id)
    store.drop_build("b")
    assert [build.id for build in store.builds()] == [second.id, first.id]


def test_a_purge_takes_an_erased_user_out_of_the_builds_of_every_name(sqlite_store, build_cache):
    store = with_trial(sqlite_store)
    recsim.Recommender(store).close()
    assert len(list(build_cache.rglob("*.recsim"))) == 2
    store.forget_user("ann")
    recsim.purge(store)
    assert {build.name: build.info["settings"]["items"] for build in store.builds()} == {
        "default": {"measure": "cosine"},
        "b": {"measure": "jaccard"},
    }
    assert [build.info["counts"]["users"] for build in store.builds()] == [8, 8]
    assert not list(build_cache.rglob("*.recsim"))


def test_a_placement_is_answered_from_the_users_arm_and_recorded(store):
    with_trial(store)
    with recsim.Recommender(store) as rec, recsim.Recommender(store, name="b") as other:
        users = one_of_each_arm(rec)
        for user in users.values():
            store.rate(user, "tent")
        lists = {arm: rec.recommend(user, placement="höme") for arm, user in users.items()}
        assert lists["default"] == rec.recommend(users["b"]) != lists["b"]
        assert lists["b"] == other.recommend(users["default"])
        assert lists["popular"] == rec.recommend(deny="tent")
        rec.recommend(history=["tent"], placement="höme")  # A visitor has no arm.
    assert recorded(store) == [(users[arm], "höme", ids(lists[arm])) for arm in users]
    assert store.experiment_results("trial")["users"].tolist() == [1, 1, 1]


def test_an_arm_is_the_same_in_another_process_whose_lists_are_written_at_its_exit(sqlite_store):
    url = str(database_of(with_trial(sqlite_store)).engine.url)
    program = (
        f"import recsim; rec = recsim.Recommender(recsim.Store({url!r}))\n"
        f"print(*map(rec.arm, {USERS})); rec.recommend('cy', placement='home')"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120)
    with recsim.Recommender(sqlite_store) as rec:
        assert printed.split() == list(map(rec.arm, USERS))
        shares = Counter(map(rec.arm, range(9000)))
    assert all(2850 < share < 3150 for share in shares.values())
    assert [row[0] for row in recorded(sqlite_store)] == ["cy"]


def test_a_running_recommender_follows_the_start_and_the_stop(sqlite_store):
    store = with_trial(sqlite_store)
    store.stop_experiment("trial")
    with recsim.Recommender(store) as rec:
        rec.recommend("ann", placement="before")
        store.start_experiment("second", ["default", "b"])
        rec.recommend("ann", placement="during")
        deadline = time.monotonic() + 20
        while not recorded(store) and time.monotonic() < deadline:  # With no call to close.
            time.sleep(0.05)
        store.stop_experiment("second")
        rec.recommend("ann", placement="after")
        assert (rec.arm("ann"), len(recorded(store))) == (None, 1)
    assert [row[1] for row in recorded(store)] == ["during"]


def test_results_count_what_each_user_did_after_the_first_list(store):
    with_trial(store, ["default", "b"])
    with recsim.Recommender(store) as rec:
        early, buyer, returner, looker = [user for user in USERS if rec.arm(user) == "b"][:4]
        plain, idle = [user for user in USERS if rec.arm(user) == "default"][:2]
        store.track(early, "rope", "purchase", price=99)
        for user in early, buyer, buyer, returner, looker, plain, idle:
            rec.recommend(user, n=1, placement="home")
        rec.recommend(buyer, n=1, allow=["stove"], placement="cart")
    store.track(early, "rope", "refund", price=99)
    store.track(buyer, "lamp", "purchase", quantity=2, price=10)
    store.track(buyer, "stove", "purchase", price=4)
    store.track(returner, "lamp", "purchase", quantity=4, price=8)
    store.track(returner, "lamp", "refund", quantity=3)
    store.track(looker, "rope", "view")
    store.track(plain, "rope", "purchase", price=6)
    store.track(idle, "rope", "purchase", price=6, time=datetime.now(UTC) - timedelta(hours=1))
    table = store.experiment_results("trial")
    assert table[["users", "conversion", "clicks", "revenue"]].to_dict("index") == {
        "default": {"users": 2, "conversion": 0.5, "clicks": 0.5, "revenue": 3},
        "b": {"users": 4, "conversion": 0.5, "clicks": 0.5, "revenue": 8},
    }
    assert table.loc["b", ["lift", "verdict"]].tolist() == [0, "unclear"]
    assert table.loc["b", "more_users"] > 1000
    places = store.experiment_results("trial", by_placement=True)
    assert places["clicks"].dropna().to_dict() == {
        ("cart", "b"): 1,
        ("home", "default"): 0.5,
        ("home", "b"): 0.25,
    }


def test_without_purchases_a_liked_rating_is_the_goal_and_a_clear_lift_gets_its_verdict(
    sqlite_store, tmp_path
):
    store = with_trial(sqlite_store, ["popular", "default"])
    with recsim.Recommender(store) as rec:
        arms = {str(user): rec.arm(str(user)) for user in range(400)}
        for user in arms:
            rec.recommend(user, placement="home")
    likers = [user for user, arm in arms.items() if int(user) % (2 if arm == "default" else 8) == 0]
    store.add_ratings([(user, "tent", None, datetime.now(UTC)) for user in likers])
    table = store.experiment_results("trial")
    assert table.loc["default", ["verdict", "more_users"]].tolist() == ["better", 0]
    assert table.loc["default", "low"] < 3 < table.loc["default", "high"]
    assert table["revenue"].isna().all()
    page = recsim.write_report(store, tmp_path / "report.html", accuracy=False).read_text()
    assert "the build “default” beats the bestseller list" in page


def test_an_uneven_split_is_warned_of(sqlite_store, caplog):
    with recsim.Recommender(with_trial(sqlite_store, ["default", "b"])) as rec:
        for user in range(200):
            if rec.arm(user) == "b" or user < 20:
                rec.recommend(user, placement="home")
    assert "uneven" in sqlite_store.experiment_results("trial").attrs["warnings"][0]
    assert "uneven" in caplog.text


@pytest.mark.parametrize("is_written_first", [True, False])
def test_what_was_shown_follows_merges_and_erasures(store, is_written_first, monkeypatch):
    monkeypatch.setattr(recorder, "_PAUSE_SECONDS", 1000)
    with recsim.Recommender(with_trial(store)) as rec:
        for user in "cookie", "bob", "cy":
            rec.recommend(user, allow=["rope", "lamp"], placement=user, include_seen=True)
        if is_written_first:
            rec.refresh()
        assert len(recorded(store)) == 3 * is_written_first
        store.merge_users("cookie", into="ann")
        store.forget_user("bob")
        store.forget_item("lamp")
    assert recorded(store) == [("ann", "cookie", ["rope"]), ("cy", "cy", ["rope"])]
    (shown,) = json.loads(json.dumps(store.export_user("ann")))["shown"]
    assert (shown["experiment"], shown["placement"], shown["items"]) == (
        "trial",
        "cookie",
        ["rope"],
    )


def test_an_outage_fails_no_request_and_its_lists_are_written_afterwards(sqlite_store, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_WAITING", 2)
    monkeypatch.setattr(recorder, "_PAUSE_SECONDS", 1000)
    database = database_of(with_trial(sqlite_store))

    def rename(old, new):
        database.write(sa.Connection.exec_driver_sql, f"ALTER TABLE {old} RENAME TO {new}")

    with recsim.Recommender(sqlite_store) as rec:
        rename("recsim_shown", "away")
        assert all(rec.recommend("cy", placement=place) for place in "abc")
        rec.refresh()
        assert (rec.status().unrecorded, "recorded" in rec.status().problem) == (1, True)
        rename("away", "recsim_shown")
    assert [row[1] for row in recorded(sqlite_store)] == ["a", "b"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_records_its_own_lists_only(sqlite_store):
    with recsim.Recommender(with_trial(sqlite_store)) as rec:
        rec.recommend("cy", placement="parent")
        if not (child := os.fork()):
            try:
                rec.recommend("cy", placement="child")
                rec.close()
            finally:
                os._exit(rec.status().requests)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert [row[1] for row in recorded(sqlite_store)] == ["parent", "child"]


def test_the_nightly_job_deletes_what_was_shown_once_it_is_past_its_limit(sqlite_store):
    store = with_trial(sqlite_store, keep_days=1e-9)
    with recsim.Recommender(store) as rec:
        rec.recommend("cy", placement="home")
    recsim.rebuild(store, JACCARD)
    assert len(recorded(store)) == 1
    store.stop_experiment("trial")
    recsim.rebuild(store, JACCARD)
    assert not recorded(store)
    with pytest.raises(recsim.InputError, match="has been deleted"):
        store.experiment_results("trial")


def test_mistakes_are_refused_with_the_cause(sqlite_store):
    store = with_trial(sqlite_store)
    for call, message in [
        (lambda: store.start_experiment("next", ["default", "b"]), "is running"),
        (lambda: store.drop_build("b"), "uses that build"),
        (lambda: store.experiment_results("trail"), "trial"),
        (lambda: store.experiment_results("trial", placement="home"), "shown nothing"),
        (lambda: store.stop_experiment("trial") or store.drop_build("default"), "can't be dropped"),
        (lambda: store.start_experiment("trial", ["default", "b"]), "already"),
        (lambda: store.start_experiment("next", ["default", "c"]), 'no build named "c"'),
        (lambda: store.start_experiment("next", ["b", "b"]), "different builds"),
        (lambda: store.start_experiment("next", "b"), "different builds"),
        (lambda: recsim.rebuild(store, name="popular"), "bestseller arm"),
        (lambda: recsim.rebuild(store, name="../b"), "small letters"),
        (lambda: recsim.Recommender(store).recommend("ann", placement=""), "placement"),
    ]:
        with pytest.raises(recsim.InputError, match=message):
            call()
    assert {build.name for build in store.builds() if build.live} == {"default", "b"}


def test_the_status_counts_requests_fallbacks_and_stale_histories(sqlite_store):
    with recsim.Recommender(with_trial(sqlite_store)) as rec:
        rec.recommend("cy"), rec.recommend("stranger"), rec.similar_items("tent")
        away = "ALTER TABLE recsim_ratings RENAME TO away"
        database_of(sqlite_store).write(sa.Connection.exec_driver_sql, away)
        rec.recommend("cy")
        status = rec.status()
    assert (status.requests, status.fallbacks, status.stale_histories) == (4, 1, 1)


@pytest.mark.parametrize(("goal", "conversion"), [("purchse", 1), ("AddToCart", 0)])
def test_the_goal_is_the_builds_and_a_misspelt_one_is_passed_over(sqlite_store, goal, conversion):
    recsim.rebuild(with_trial(sqlite_store), JACCARD | {"events": {"goal": goal}})
    with recsim.Recommender(sqlite_store) as rec:
        rec.recommend("cy", placement="home")
    sqlite_store.track("cy", "stove", "purchase")
    assert sqlite_store.experiment_results("trial")["conversion"].max() == conversion
