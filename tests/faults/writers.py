"""Four processes write, while one rebuilds over and over and another serves."""

import time
from collections import Counter
from contextlib import ExitStack
from itertools import count
from random import Random

import recsim
from recsim.data.searches import ABSENT
from tests.faults.children import FORK, Child
from tests.faults.shop import CONFIG, ITEMS, OPENING, check_same, open_shop, wait_until
from tests.store.helpers import (
    snapshot_of,
)

_WRITERS = 4
_LEAST_BUILDS = 3  # Served, with the first. On a slow machine the run lasts until then.


def run(database, seconds=30, seed=0):
    with open_shop(database) as shop, ExitStack() as stack:
        stop = FORK.Event()

        def start(work, *arguments):
            return stack.enter_context(Child(work, shop.url, stop, *arguments))

        writers = [start(_write, number, seed) for number in range(_WRITERS)]
        rebuilder, server = start(_rebuild), start(_serve)
        children = [*writers, rebuilder, server]

        def has_lasted(until):
            for child in children:
                child.catch_up()
            return time.monotonic() > until and len(server.told) >= _LEAST_BUILDS

        end = time.monotonic() + seconds
        wait_until(lambda: has_lasted(end), "new builds are served")
        stop.set()
        for child in children:
            child.finish()

        ratings, searches, calls = zip(*(writer.told[-1] for writer in writers), strict=True)
        for user, item, rating, _ in sorted(
            (r for own in ratings for r in own), key=lambda r: r[3]
        ):
            shop.acknowledged[user, item] = rating
        shop.check_ratings()
        check_same("search counts", _stored_searches(shop.store), sum(searches, Counter()))
        shop.check_all_works()
    return (
        f"all {sum(calls):,} writes are there (at least {min(calls):,} a process), and no error "
        f"in them, {len(rebuilder.told)} rebuilds or {server.told[-1]:,} requests"
    )


class _Writer:
    """Makes random writes, and notes each that is acknowledged."""

    def __init__(self, store, number, seed):
        self.ratings, self.searches = [], Counter()
        self._store, self._number = store, number
        self._random = Random(f"{seed} {number}")
        self._serials = count(number, _WRITERS)  # No two writers share one.

    def write(self):
        kinds = self._rate, self._log_search, self._import_ratings, self._import_searches
        self._random.choices(kinds, (10, 10, 2, 1))[0]()

    def _rate(self):
        row = self._rating()
        self._store.rate(*row)
        self.ratings.append(row)

    def _import_ratings(self):
        rows = [self._rating() for _ in range(self._random.randint(1, 40))]
        self._store.add_ratings(rows)
        self.ratings += rows

    def _log_search(self):
        query, user = self._id("query"), self._random.choice([None, self._id("user")])
        clicked = {self._id("item") for _ in range(self._random.randrange(3))}
        # At one time, equal searches share a row, whose count the writers race to raise.
        self._store.log_search(query, user, list(clicked), time=self._today())
        self.searches.update((query, item) for item in clicked or [None])

    def _import_searches(self):
        rows = [
            {
                "query": self._id("query"),
                "item": self._id("item"),
                "user": self._id("user"),
                "session": f"session-{next(self._serials)}",
            }
            for _ in range(self._random.randint(1, 10))
        ]
        self._store.add_searches(rows)
        self.searches.update((row["query"], row["item"]) for row in rows)

    def _rating(self):
        """Its time is unique, so the winner among ratings of one pair is known."""
        when = OPENING + 1000 + next(self._serials)
        return self._id("user"), self._id("item"), self._random.randint(1, 5), when

    def _id(self, subject):
        """One that all are writing to, one that all are about to add, or a new one of its own."""
        busy = f"busy-{self._random.randrange(4)}"
        arriving = f"arriving-{int(time.monotonic() * 20)}"
        own = f"own-{next(self._serials)}"
        return f"{subject}-{self._random.choices([busy, arriving, own], (5, 4, 1))[0]}"

    def _today(self):
        return int(time.time()) // 86_400 * 86_400


def _write(tell, url, stop, number, seed):
    writer, calls = _Writer(recsim.Store(url), number, seed), 0
    while not (calls and stop.is_set()):
        writer.write()
        calls += 1
    tell((writer.ratings, writer.searches, calls))


def _rebuild(tell, url, stop):
    store = recsim.Store(url)
    while not stop.is_set():
        tell(recsim.rebuild(store, CONFIG).id)


def _serve(tell, url, stop):
    """Tells of each build that it serves, and last of the number of its requests."""
    recommender = recsim.Recommender(recsim.Store(url), timeout=60)
    served, requests = None, 0
    while not stop.wait(0.002):
        assert len(recommender.recommend(f"user-busy-{requests % 4}")) == 10
        assert len(recommender.similar_items(ITEMS[requests % len(ITEMS)])) == 10
        requests += 2
        status = recommender.status()
        assert status.database_ok, status.problem
        if status.build.id != served:
            tell(served := status.build.id)
    tell(requests)


def _stored_searches(store):
    log, counts = snapshot_of(store).searches, Counter()
    for query, item, times in zip(log.query, log.item, log.count.tolist(), strict=True):
        counts[log.spellings[query], None if item == ABSENT else log.item_keys[item]] += times
    return counts
