import json
import os
import subprocess
import sys

import pytest

import recsim

pytestmark = pytest.mark.slow

_REQUESTS = """
import gc, json, sys, recsim
from recsim.runtime.jit import background, dispatcher

class Endless:
    def __init__(self, *_): pass
    def is_running(self): return True

def wait(*_): raise AssertionError("A call needed its machine code.")

if sys.argv[2] == "uncompiled":
    background.CompilerProcess = Endless
    dispatcher._Allowance.left = lambda self: 1e9
    dispatcher.CPUDispatcher.compile, dispatcher._POLL_SECONDS = wait, None
else:
    dispatcher.Kernel.may_postpone = False

def compiled():
    kernels = [one for one in gc.get_objects() if type(one) is dispatcher.Kernel]
    return {(kernel.__name__, types) for kernel in kernels for types in kernel.signatures}

rec = recsim.Recommender(recsim.Store(sys.argv[1]), timeout=60)
at_start, item = compiled(), "sku-1"
answers = [rec.recommend()]
for user in "user-1", "user-17", "newcomer", "nobody":
    for method in "items", "users", "als", "content":
        rules = {"where": {"price": {"max": 50}}, "max_per": {"brand": 2}}
        answers.append(rec.recommend(user, 400, method=method, **rules))
        answers.append(best := rec.recommend(user, method=method, include_seen=True, deny=[item]))
        answers.append(rec.explain(user, best[0].id, method))
    answers += rec.similar_users(user), rec.predict(user, item), rec.predict(user, "unknown")
    answers += rec.buy_again(user), rec.rerank(user, ["sku-9", item, "?", "sku-3"])
answers += rec.bought_together([item, "sku-2"]), rec.trending(boost={"brand": {"Fernvale": 2}})
for method in "items", "als", "content":
    answers.append(rec.recommend(history=[item, ("sku-2", "cart")], method=method, pin=["sku-5"]))
    answers += rec.similar_items(item, 400, method=method), rec.similar_items("?", method=method)
for query in "tent", "tnet pegs", "sleeping", "":
    answers += rec.related_queries(query), rec.items_for_query(query), rec.complete_query(query[:3])
assert compiled() == at_start, compiled() - at_start
print(json.dumps({"answers": answers, "kernels": len(at_start), "modules": list(sys.modules)}))
"""


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    folder, shop = tmp_path_factory.mktemp("warming"), recsim.demo.shop()
    with recsim.Store(url := f"sqlite:///{folder}/shop.db") as store:
        store.migrate()
        for subject in "items", "ratings", "events", "searches":
            getattr(store, f"add_{subject}")(getattr(shop, subject))
        recsim.rebuild(store, {"als": True})
        store.rate("newcomer", "sku-1", 5)

    def ask(how):
        empty = {"NUMBA_CACHE_DIR": str(folder / "code")} if how == "uncompiled" else {}
        command = [sys.executable, "-c", _REQUESTS, url, how]
        return json.loads(subprocess.check_output(command, env=os.environ | empty))

    return ask


def test_no_request_compiles_and_uncompiled_answers_are_the_same_to_the_last_bit(ask):
    compiled, uncompiled = ask("compiled"), ask("uncompiled")
    assert compiled["kernels"] > uncompiled["kernels"] == 0
    assert uncompiled["answers"] == compiled["answers"]
    assert {"pandas", "scipy.sparse", "sklearn", "implicit", "alembic"} & set(
        uncompiled["modules"]
    ) == set()
