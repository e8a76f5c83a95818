"""The database server goes down in the middle of a rebuild, and comes back."""

import threading
from contextlib import contextmanager
from functools import partial
from itertools import cycle

import sqlalchemy as sa

import recsim
from recsim.runtime.progress import Progress, watching
from recsim.store import schema
from tests.faults.shop import (
    CONFIG,
    SERVER_GONE,
    Unavailable,
    check_clear,
    open_shop,
    served_by,
    wait_until,
)


def run(database, moments=None):
    """Each moment comes twice: the server stays down till the rebuild ends, or is right back."""
    if database == "sqlite":
        raise Unavailable("SQLite has no server")
    moments = moments or list(_MOMENTS)
    with open_shop(database) as shop:
        stop, kill = shop.server.stop, shop.server.kill
        ways = cycle([stop, kill, kill, stop])
        published = [
            _interrupt_rebuild(shop, moment, next(ways), stays_down)
            for moment in moments
            for stays_down in (True, False)
        ]
    return (
        f"{len(published)} restarts ({', '.join(moments)}): {published.count(False)} gave a clear "
        f"error and kept the old build, {published.count(True)} published all the same"
    )


def _interrupt_rebuild(shop, moment, go_down, stays_down):
    """Whether it published."""
    happened = []

    def fault():
        go_down()
        happened.append(moment)
        if not stays_down:
            shop.server.start()

    shop.add(shop.next_batch())
    old, build = served_by(shop.recommender), None
    try:
        with _MOMENTS[moment](fault):
            build = recsim.rebuild(shop.store, CONFIG)
    except recsim.DatabaseError as error:
        check_clear(error, *SERVER_GONE)
        assert served_by(shop.recommender) == old, "the old build is not served"
    assert happened, f"the rebuild never got to {moment}"
    if stays_down:
        assert len(shop.recommender.recommend("user-0-0")) == 10
        assert not shop.recommender.status().database_ok, "the status hides the outage"
        shop.server.start()

    wait_until(lambda: shop.recommender.status().database_ok, "the Recommender reconnects")
    served = shop.served_afresh()
    shop.check_ratings()
    new_answers = shop.check_all_works()
    assert new_answers != old[1], "the next build lacks the new ratings"
    if build is None:
        assert served == old, f"the rebuild failed while {moment}, yet the live build changed"
    else:
        assert served == (build.id, new_answers), "an acknowledged build is not served"
    return build is not None


@contextmanager
def _before_statement(text, nth, fault):
    """Only this thread's statements count: the Recommender's go on beside them."""
    thread, seen = threading.get_ident(), 0

    def listen(_connection, _cursor, statement, *_):
        nonlocal seen
        if threading.get_ident() == thread and text in statement:
            seen += 1
            if seen == nth:
                fault()

    sa.event.listen(sa.Engine, "before_cursor_execute", listen)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", listen)


def _before_stage(name, fault):
    return watching(lambda progress: progress == Progress(name, 0) and fault())


_MOMENTS = {
    "reading": partial(_before_statement, f"max({schema.users.name}.id)", 1),
    "building": partial(_before_stage, "item neighbours"),
    "storing": partial(_before_statement, f"INSERT INTO {schema.chunks.name}", 2),
    "going live": partial(_before_statement, f"UPDATE {schema.builds.name}", 1),
    "pruning": partial(_before_statement, f"DELETE FROM {schema.chunks.name}", 1),
}
