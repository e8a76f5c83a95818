"""Each scenario at a small size. `python -m tests.faults` runs them in full."""

import pytest

from tests.faults import full_disk, kills, load, restarts, writers
from tests.faults.shop import Unavailable

# recsim is meant to be forked with its threads running.
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
    pytest.mark.slow,
]
# The full run has MySQL too.
DATABASES = ["sqlite", "postgresql", "mariadb"]


def play(scenario, database, **size):
    try:
        scenario.run(database, **size)
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.mark.parametrize("database", DATABASES)
def test_kill_loses_nothing_and_leaves_no_half_work(database):
    play(kills, database, kills=4)


@pytest.mark.parametrize("database", DATABASES)
def test_writers_lose_nothing_and_see_no_error_during_rebuilds(database):
    play(writers, database, seconds=1)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_under_load_no_answer_is_stale_and_none_shows_what_is_gone(database):
    play(load, database, rounds=2, heavy_rows=5_000)


@pytest.mark.parametrize("database", ["postgresql", "mariadb"])
def test_old_build_serves_when_the_server_restarts_mid_rebuild(database):
    play(restarts, database, moments=["storing"])


@pytest.mark.parametrize("database", DATABASES)
def test_old_build_serves_on_a_full_disk(database):
    play(full_disk, database, rooms=[100_000])
