"""Each scenario at a small size. `python -m tests.faults` runs them in full."""

import pytest

from tests.faults import full_disk, kills, restarts, writers
from tests.faults.shop import DATABASES, Unavailable

# recsim is meant to be forked with its threads running.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def play(scenario, database, **size):
    try:
        scenario.run(database, **size)
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.slow
def test_kill_loses_nothing_and_leaves_no_half_work(database):
    play(kills, database, kills=4)


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.slow
def test_writers_lose_nothing_and_see_no_error_during_rebuilds(database):
    play(writers, database, seconds=1)


@pytest.mark.parametrize("database", ["postgresql", "mariadb"])
def test_old_build_serves_when_the_server_restarts_mid_rebuild(database):
    play(restarts, database, moments=["storing"])


@pytest.mark.parametrize("database", DATABASES)
def test_old_build_serves_on_a_full_disk(database):
    play(full_disk, database, rooms=[100_000])
