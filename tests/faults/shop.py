"""A synthetic shop to break things in, with its own record of what the store has acknowledged."""

import os
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from unittest.mock import patch

import numpy as np
import pandas as pd
import sqlalchemy as sa

import recsim
from recsim.store import schema
from recsim.store.bulk import importing
from recsim.store.tables import builds
from support.servers import PASSWORD, SERVERS, missing

DATABASES = ["sqlite", *SERVERS]
# Under Jaccard, ratings of other items by other users change none of `answers`.
CONFIG = {"items": {"measure": "jaccard"}}
ITEMS = [f"item-{number}" for number in range(400)]
PATIENCE_SECONDS = 120  # Only there to turn a hang into a failure.
OPENING = 1_700_000_000
SERVER_GONE = "connect", "gone away", "shutdown"  # As the drivers put it.

_USERS_A_BATCH = 150


class Unavailable(Exception):
    """The scenario can't run here."""


class Shop:
    """A store with a first build, and a Recommender that stays open through every fault."""

    def __init__(self, url, server, stack):
        self.url, self.server = url, server
        self.acknowledged = {}  # (user, item) -> rating
        self._batches = count()
        self.store = stack.enter_context(recsim.Store(url))
        self.store.migrate()
        self.add(self.next_batch())
        recsim.rebuild(self.store, CONFIG)
        self.recommender = stack.enter_context(recsim.Recommender(self.store, timeout=30))

    def next_batch(self):
        """By turns, ratings by new users, and changes to those with some more."""
        number = next(self._batches)
        group, is_second = divmod(number, 2)
        each = 40 if is_second else 30
        tastes = np.random.default_rng(group).random((_USERS_A_BATCH, len(ITEMS))).argsort()
        users = [f"user-{group}-{user}" for user in range(_USERS_A_BATCH)]
        return pd.DataFrame(
            {
                "user": np.repeat(users, each),
                "item": np.take(ITEMS, tastes[:, :each].ravel()),
                "rating": np.random.default_rng(number).integers(1, 6, len(users) * each),
                "time": OPENING + number,
            }
        )

    def add(self, batch):
        self.store.add_ratings(batch)
        self.acknowledged |= by_pair(batch)

    def stored(self):
        return by_pair(self.store.ratings())

    def check_ratings(self):
        check_same("ratings", self.stored(), self.acknowledged)

    def served_afresh(self):
        """The build and the answers of a worker that starts now, on a machine with no cache."""
        with (
            tempfile.TemporaryDirectory() as cache,
            patch.dict(os.environ, RECSIM_CACHE=cache),
            recsim.Store(self.url) as store,
            recsim.Recommender(store) as recommender,
        ):
            return served_by(recommender)

    def check_all_works(self):
        """Rebuild with no repair first. Returns the new build's answers."""
        build = recsim.rebuild(self.store, CONFIG)
        self.recommender.refresh()
        number, answers = served_by(self.recommender)
        assert number == build.id, f"build {number} is served after build {build.id}"
        assert self.recommender.status().problem is None, self.recommender.status().problem
        kept = {build.id for build in self.store.builds()}
        assert self._builds_with_rows() == kept, "a rebuild left an unfinished build's rows behind"
        return answers

    def _builds_with_rows(self):
        numbers = sa.union(sa.select(schema.builds.c.id), sa.select(schema.chunks.c.build_id))
        with sa.create_engine(self.url, poolclass=sa.NullPool).connect() as connection:
            return set(connection.scalars(numbers))


@contextmanager
def open_shop(database, folder=None, *, durable=False):
    """Its database and its build cache are new, and inside `folder` if one is given."""
    with ExitStack() as stack:
        own = stack.enter_context(tempfile.TemporaryDirectory(prefix="recsim-faults-", dir=folder))
        stack.enter_context(patch.dict(os.environ, RECSIM_CACHE=own))
        # Small data then takes several blocks and transactions, as large data does.
        stack.enter_context(patch.object(importing, "_ROWS_A_BLOCK", 2_500))
        stack.enter_context(patch.object(builds, "_CHUNK_BYTES", 16_384))
        if database == "sqlite":
            yield Shop(f"sqlite:///{own}/shop.db", None, stack)
            return
        if (required := missing(SERVERS[database])) is not None:
            raise (RuntimeError if required else Unavailable)(f"{database} is not installed")
        server = stack.enter_context(SERVERS[database](folder, durable=durable))
        yield Shop(server.new_database(), server, stack)


def served_by(recommender):
    """The number of its build, and answers that each batch changes."""
    answers = [recommender.similar_items(item, 5, fallback=False) for item in ITEMS[::10]]
    assert all(answers), "an item has no neighbours"
    return recommender.status().build.id, answers


def by_pair(ratings):
    pairs = zip(ratings["user"].tolist(), ratings["item"].tolist(), strict=True)
    return dict(zip(pairs, ratings["rating"].tolist(), strict=True))


def check_same(what, found, expected):
    if found != expected:
        wrong = [key for key in found | expected if found.get(key) != expected.get(key)]
        raise AssertionError(
            f"{len(wrong):,} {what} are wrong: {wrong[0]} is {found.get(wrong[0])}, "
            f"and should be {expected.get(wrong[0])}"
        )


def check_clear(error, *reasons):
    """One line that gives one of the reasons, and neither the password nor a statement."""
    text = str(error)
    assert any(reason in text.lower() for reason in reasons), f"no reason is given: {text}"
    assert not any(part in text for part in ("\n", "INSERT", PASSWORD)), f"unclear: {text}"


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
