"""Forked workers of 32 threads answer through publishes, hides, erasures and a locked table.

Every thread is a new user who rates what would be offered next, and must then not be offered it.
"""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import count, takewhile

import recsim
from tests.faults.children import FORK, Child
from tests.faults.shop import CONFIG, ITEMS, open_shop
from tests.store.helpers import locked

_WORKERS, _THREADS, _HEAVY_THREADS = 2, 32, 4
_ARRIVAL_SECONDS = 1  # What the manual allows a change to reach other processes.
_LOCK_SECONDS = 2.5
_TIMEOUT = 2


def run(database, rounds=4, heavy_rows=20_000):
    with open_shop(database) as shop, ExitStack() as stack:
        shop.store.add_ratings(("heavy", f"rare-{number}") for number in range(heavy_rows))
        # How many of the first items and users have been gone for long enough.
        gone, stop = FORK.Value("i", 0, lock=False), FORK.Event()
        locks = FORK.Value("i", 0, lock=False)  # Odd while the ratings can't be read.
        with recsim.Recommender(shop.store, timeout=_TIMEOUT) as shared:
            arguments = _serve, shop.store, shared, gone, locks, stop
            workers = [stack.enter_context(Child(*arguments)) for _ in range(_WORKERS)]
            for number in range(rounds):
                shop.store.forget_user(f"crowd-{number}-{n}" for n in range(5_000))
                with _locked_for_a_while(shop, locks) if number % 2 else nullcontext():
                    shop.store.hide_item(ITEMS[number])
                    if not number % 2:  # It would wait for the lock.
                        shop.store.forget_user(_leaver(number))
                    time.sleep(_ARRIVAL_SECONDS)
                    gone.value = number + 1
                recsim.rebuild(shop.store, CONFIG | {"users": True})
            stop.set()
            for worker in workers:
                worker.finish()
    seen = sum((worker.told[-1] for worker in workers), Counter())
    assert seen["fresh"] > _WORKERS * _THREADS, "too few requests were answered"
    summary = (
        f"{seen['fresh']:,} fresh answers, {seen['stale']} stale, {seen['excused']:,} under the "
        f"lock, {seen['heavy']:,} for the heavy user; {seen['shown']} showed what was gone"
    )
    assert not (seen["stale"] or seen["shown"]), summary
    return summary


@contextmanager
def _locked_for_a_while(shop, locks):
    if shop.server is None:  # No lock keeps SQLite's readers out.
        yield
        return
    locks.value += 1
    with locked(shop.url, "recsim_ratings"):
        yield
        time.sleep(_LOCK_SECONDS - _ARRIVAL_SECONDS)
    time.sleep(_ARRIVAL_SECONDS)
    locks.value += 1


def _leaver(number):
    return f"user-0-{number}"


def _serve(tell, store, recommender, gone, locks, stop):
    def visit(thread):
        seen, is_heavy = Counter(), thread < _HEAVY_THREADS
        rated = None
        for number in takewhile(lambda _: not stop.wait(0.02), count()):
            user = "heavy" if is_heavy else f"visitor-{os.getpid()}-{thread}"
            before, hidden = locks.value, gone.value
            offered = [entry.id for entry in recommender.recommend(user, len(ITEMS))]
            fellows = [entry.id for entry in recommender.similar_users("user-0-99", 200)]
            leavers = map(_leaver, range(0, hidden, 2))
            seen["shown"] += len({*ITEMS[:hidden]} & {*offered}) + len({*leavers} & {*fellows})
            if is_heavy:
                seen["heavy"] += 1
            elif number:
                is_excused = before % 2 or before != locks.value
                seen["excused" if is_excused else "stale" if rated in offered else "fresh"] += 1
            # Half only read, or the lock would leave nobody asking.
            if not is_heavy and (thread % 2 or not number):
                store.rate(user, rated := offered[0], 5)
        return seen

    with ThreadPoolExecutor(_THREADS) as pool:
        tell(sum(pool.map(visit, range(_THREADS)), Counter()))
