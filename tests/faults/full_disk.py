"""The disk under the database and the build cache fills up, and is then cleared."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

import recsim
from tests.faults.shop import (
    CONFIG,
    SERVER_GONE,
    Unavailable,
    check_clear,
    open_shop,
    served_by,
    wait_until,
)

_MEGABYTES = {"sqlite": 32, "postgresql": 160, "mariadb": 256, "mysql": 256}
_NO_ROOM = "full", "no space"
# Nothing is pruned, so that the room which a database has set aside runs out too.
_HOARDING = CONFIG | {"job": {"keep_builds": 1000}}
_MOST_TRIES = 200


def run(database, rooms=(0, 100_000, 1_000_000)):
    """`rooms` are the bytes left free, so that the disk fills at different points of the work."""
    if database == "mysql":
        raise Unavailable("MySQL waits for room, and fails nothing")
    with _small_disk(_MEGABYTES[database]) as disk, open_shop(database, disk, durable=True) as shop:
        errors, crashes = zip(*(_fill_and_clear(shop, disk, room) for room in rooms), strict=True)
    crashed = f" ({sum(crashes)} brought the server down)" if any(crashes) else ""
    reason = str(errors[-1]).partition("failed: ")[2]
    return f"{len(rooms)} fillings{crashed}: the old build served, and the error said: {reason}"


def _fill_and_clear(shop, disk, room):
    """The rebuild's error, and whether the database went down, as a server may without room."""
    shop.add(shop.next_batch())
    with _filled(disk, room):
        rebuild_error, old = _rebuild_until_refused(shop)
        import_error, refused = _import_until_refused(shop)
        crashed = shop.server is not None and not _accepts_connections(shop.url)
        for error in rebuild_error, import_error:
            check_clear(error, *_NO_ROOM, *(SERVER_GONE if crashed else ()))
        assert served_by(shop.recommender) == old, "the old build is not served"
        assert len(shop.recommender.recommend("user-0-0")) == 10
        if not crashed:
            assert shop.served_afresh() == old, "a new worker doesn't get the old build"
            shop.check_ratings()
    if crashed:
        shop.server.kill()
        shop.server.start()

    wait_until(lambda: shop.recommender.status().database_ok, "the Recommender reconnects")
    assert shop.served_afresh() == old, "a failed rebuild changed the live build"
    shop.check_ratings()
    shop.add(refused)
    assert shop.check_all_works() != old[1], "the next build lacks the new ratings"
    return rebuild_error, crashed


def _accepts_connections(url):
    try:
        with sa.create_engine(url, poolclass=sa.NullPool).connect():
            return True
    except sa.exc.OperationalError:
        return False


def _rebuild_until_refused(shop):
    """The error, and what was served before it."""
    for _ in range(_MOST_TRIES):
        shop.recommender.refresh()
        old = served_by(shop.recommender)
        try:
            recsim.rebuild(shop.store, _HOARDING)
        except recsim.RecsimError as error:
            return error, old
    raise AssertionError("rebuilds never ran out of room")


def _import_until_refused(shop):
    """The error, and the batch that found no room."""
    for _ in range(_MOST_TRIES):
        try:
            shop.add(batch := shop.next_batch())
        except recsim.RecsimError as error:
            return error, batch
    raise AssertionError("imports never ran out of room")


@contextmanager
def _small_disk(megabytes):
    if os.geteuid() != 0:
        raise Unavailable("only root can mount a small disk")
    with tempfile.TemporaryDirectory(prefix="recsim-disk-") as folder:
        command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=755", "tmpfs", folder]
        mounting = subprocess.run(command, capture_output=True, text=True)
        if mounting.returncode:  # As in most containers.
            raise Unavailable(f"can't mount a small disk: {' '.join(mounting.stderr.split())}")
        try:
            yield Path(folder)
        finally:
            # Lazily, as this process may still have a cached build mapped.
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def _filled(disk, room):
    with tempfile.TemporaryFile(dir=disk) as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - room)
        yield
