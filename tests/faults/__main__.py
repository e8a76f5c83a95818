"""Fault injection on throwaway databases: `python -m tests.faults [scenario ...]`."""

import argparse
import logging
import signal
import sys
import time
import traceback
from functools import partial
from itertools import product

from tests.faults import full_disk, kills, load, restarts, writers
from tests.faults.shop import DATABASES, Unavailable

_HANG_SECONDS = 600


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("scenario", nargs="*", help="kills, writers, load, restarts or full-disk")
    parser.add_argument("--database", nargs="+", action="extend", choices=DATABASES)
    parser.add_argument("--seed", type=int, default=0, help="for the kills and the writes")
    options = parser.parse_args()
    scenarios = {
        "kills": partial(kills.run, seed=options.seed),
        "writers": partial(writers.run, seed=options.seed),
        "load": load.run,
        "restarts": restarts.run,
        "full-disk": full_disk.run,
    }
    if unknown := set(options.scenario) - set(scenarios):
        parser.error(f"no scenario {min(unknown)!r}: choose from {', '.join(scenarios)}")

    logging.getLogger().addHandler(logging.NullHandler())  # Outages are expected here.
    # As exceptions, these stop the servers and unmount the disk on their way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGALRM, _give_up)
    failed = False
    for name, database in product(options.scenario or scenarios, options.database or DATABASES):
        began = time.monotonic()
        verdict, detail = _outcome(scenarios[name], database)
        seconds = time.monotonic() - began
        print(f"{name:<10} {database:<10} {verdict:<7} {seconds:3.0f} s  {detail}", flush=True)
        failed |= verdict == "FAILED"
    return int(failed)


def _outcome(scenario, database):
    signal.alarm(_HANG_SECONDS)
    try:
        return "ok", scenario(database)
    except Unavailable as reason:
        return "skipped", reason
    except Exception as error:
        traceback.print_exc()
        return "FAILED", repr(error)
    finally:
        signal.alarm(0)


def _give_up(*_):
    raise AssertionError(f"no end after {_HANG_SECONDS} s")


if __name__ == "__main__":
    sys.exit(main())
