import numpy as np
import pytest

import recsim
from tests.shoppers import walkers

pytestmark = pytest.mark.slow
WALKS = walkers()


def rebuild_from(store, rows):
    store.forget_user(WALKS.user.unique())
    store.add_ratings(rows.assign(user=rows.user + 1_000))
    return recsim.rebuild(store)


@pytest.fixture
def live(sqlite_store):
    sqlite_store.add_ratings(WALKS)
    info = recsim.rebuild(sqlite_store).info
    assert info["accuracy"]["ndcg"] > info["accuracy"]["rival_ndcg"]
    assert info["lists"]["commonest"] < 0.2
    return sqlite_store


def test_a_build_whose_accuracy_has_collapsed_is_refused(live):
    scrambled = WALKS.assign(item=np.random.default_rng(0).permutation(WALKS.item))
    with pytest.raises(recsim.BuildRefusedError, match=r"Held-out NDCG@10 is 0\.0"):
        rebuild_from(live, scrambled)


def test_a_build_whose_lists_have_collapsed_is_refused(live):
    few = WALKS.assign(item=WALKS.item % 40)
    with pytest.raises(recsim.BuildRefusedError, match="hold only"):
        rebuild_from(live, few)


def test_other_users_of_the_same_kind_pass(live):
    assert rebuild_from(live, walkers(seed=1)).live
