import numpy as np
import pytest

import recsim
from recsim.sources import users

random = np.random.default_rng(0)
PAIRS = {(int(user), int(item)) for user, item in random.integers((60, 25), size=(400, 2))}
RATINGS = [(user, item, int(random.integers(1, 6))) for user, item in sorted(PAIRS)]
EVENTS = [
    {"user": int(user), "item": int(item), "type": str(random.choice(["view", "cart", "dislike"]))}
    for user, item in random.integers((70, 25), size=(200, 2))
]
ITEMS = {"items": {"measure": "cosine"}, "ratings": False}


@pytest.fixture(autouse=True)
def _every_graph_is_costly(monkeypatch):
    monkeypatch.setattr(users, "_MOST_WORK", 0)
    monkeypatch.setattr(users, "_MOST_WORK_RATIO", 0)


def has_graph(model):
    (content,) = (section.content for section in model.parts.sections if section.name == "users")
    return "neighbours" in content


@pytest.mark.parametrize(
    ("ratings", "events"), [(RATINGS, None), (None, EVENTS), (RATINGS, EVENTS)]
)
def test_a_build_without_the_graph_gives_the_same_answers(ratings, events, tmp_path):
    recsim.fit(ratings, ITEMS, events=events).save(tmp_path / "model")
    default = recsim.Model.load(tmp_path / "model")
    forced = recsim.fit(ratings, ITEMS | {"users": True}, events=events)
    assert (has_graph(default), has_graph(forced)) == (False, True)
    assert default.similar_users(0)
    for user in range(72):
        assert default.similar_users(user, 100) == forced.similar_users(user, 100)
        assert default.recommend(user, method="users") == forced.recommend(user, method="users")
        assert default.explain(user, 3, "users") == forced.explain(user, 3, "users")
    assert next(default.similar_users_all()).equals(next(forced.similar_users_all()))
    lists = (next(model.recommend_all(method="users")) for model in (default, forced))
    assert next(lists).equals(next(lists))


def test_without_the_graph_neighbours_follow_live_ratings_and_erasures(sqlite_store):
    sqlite_store.add_ratings([("ann", "tent"), ("bob", "tent"), ("cy", "lamp"), ("di", "lamp")])
    recsim.rebuild(sqlite_store, ITEMS)
    sqlite_store.rate("ann", "lamp")
    sqlite_store.forget_user("cy")
    with recsim.Recommender(sqlite_store) as rec:
        assert not has_graph(rec)
        assert [entry.id for entry in rec.similar_users("ann")] == ["bob", "di"]


def test_users_false_leaves_the_index_out_too():
    with pytest.raises(recsim.NotBuiltError, match=r"\[users\] table"):
        recsim.fit(RATINGS, ITEMS | {"users": False}).similar_users(0)
