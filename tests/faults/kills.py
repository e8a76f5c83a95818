"""kill -9 at random moments of imports and rebuilds, in a process that also takes ratings."""

import signal
import threading
import time
from collections import Counter
from functools import partial
from itertools import count, cycle, islice
from random import Random

import recsim
from recsim.runtime.progress import stage, watching
from tests.faults.children import Child, reporting
from tests.faults.shop import CONFIG, by_pair, check_same, open_shop, served_by, wait_until
from tests.store.helpers import (
    content_of,
    rebuild_lock,
)


def run(database, kills=50, seed=0):
    with open_shop(database) as shop:
        killer = _Killer(shop, Random(seed))
        # A kill falls between its aim and the end of the work. Half aim at the short last part,
        # where something is written but not all.
        aims = [
            (_kill_import, "importing"),
            (_kill_rebuild, "reading"),
            (_kill_import, "half imported"),
            (_kill_rebuild, "publishing"),
        ]
        for kill, aim in islice(cycle(aims), kills):
            landed = killer.landed.total()
            while killer.landed.total() == landed:
                kill(shop, killer, aim)
        shop.check_all_works()
        shop.check_ratings()
    places = ", ".join(f"{times} {place}" for place, times in killer.landed.most_common())
    return f"{kills} kills ({places}); all {killer.ratings:,} ratings taken meanwhile are there"


class _Killer:
    """Learns how long the work takes. A kill that comes after its end is not counted."""

    def __init__(self, shop, random):
        self.landed = Counter()
        self.ratings = 0
        self._shop, self._random = shop, random
        self._seconds = {}
        self._children = count()

    def interrupt(self, work, aim):
        """Whether the work was acknowledged before the kill."""
        shop, visitor = self._shop, f"visitor-{next(self._children)}"
        with Child(_work_and_rate, shop.url, work, visitor) as child:
            child.wait_for(("stage", aim))
            began = time.monotonic()
            if aim in self._seconds:
                time.sleep(self._random.uniform(0, self._seconds[aim]))
            else:
                child.wait_for(("stage", "done"))
            child.kill()
        place = [value for kind, value in child.told if kind == "stage"][-1]
        if place == "done":
            self._seconds[aim] = dict(child.told)["ended"] - began
        else:
            self._seconds[aim] *= 1.1  # The data grows, and the end must stay within reach.
            self.landed[place] += 1

        rated = [value for kind, value in child.told if kind == "rated"]
        self.ratings += len(rated)
        # The rating that was under way may or may not be stored, so its caller sends it again.
        shop.store.rate(visitor, unanswered := _novelty(len(rated)), 4)
        shop.acknowledged |= {(visitor, item): 4 for item in [*rated, unanswered]}
        return place == "done"


def _kill_import(shop, killer, aim):
    batch = shop.next_batch()
    acknowledged = killer.interrupt(partial(_import, batch), aim)
    stored = shop.stored()
    if acknowledged or stored != shop.acknowledged:
        check_same("ratings after a killed import", stored, shop.acknowledged | by_pair(batch))
    shop.add(batch)


def _kill_rebuild(shop, killer, aim):
    shop.add(shop.next_batch().iloc[::10])
    old = served_by(shop.recommender)
    acknowledged = killer.interrupt(_rebuild, aim)
    shop.check_ratings()
    served = [shop.served_afresh()]
    shop.recommender.refresh()
    served.append(served_by(shop.recommender))
    for build in shop.store.builds():  # A rollback could reach any of them.
        assert len(content_of(shop.store, build)) == build.size

    # A server takes a moment to notice that the lock's holder has gone.
    wait_until(partial(_lock_is_free, shop.store), "the dead rebuild's lock is free")
    new_answers = shop.check_all_works()
    assert new_answers != old[1], "the builds can't be told apart"
    for number, answers in served:
        assert not (acknowledged and number == old[0]), "an acknowledged build is not served"
        assert answers == (old[1] if number == old[0] else new_answers), "half a build is served"


def _lock_is_free(store):
    try:
        with rebuild_lock(store):
            return True
    except recsim.RebuildRunningError:
        return False


def _work_and_rate(tell, url, work, visitor):
    store = recsim.Store(url)
    threading.Thread(target=reporting, args=(_rate, tell, store, visitor), daemon=True).start()
    work(tell, store)
    tell(("ended", time.monotonic()))
    tell(("stage", "done"))
    signal.pause()


def _rate(tell, store, visitor):
    for item in map(_novelty, count()):
        store.rate(visitor, item, 4)
        tell(("rated", item))
        time.sleep(0.005)


def _novelty(number):
    return f"novelty-{number}"


def _import(batch, tell, store):
    def report(progress):
        tell(("stage", "half imported" if progress.share_done else "importing"))

    with watching(report), stage("importing"):
        store.add_ratings(batch)


def _rebuild(tell, store):
    def report(progress):
        if progress.share_done == 0:
            tell(("stage", progress.stage))
        elif progress.stage == "publishing" and progress.seconds is not None:
            tell(("stage", "pruning"))

    with watching(report):
        recsim.rebuild(store, CONFIG)
