import os
import subprocess
import sys
import threading

import pytest

from recsim.errors import InputError
from recsim.runtime.progress import stage, watching
from recsim.runtime.workers import Pool, Workers


def test_results_come_in_the_order_of_the_blocks():
    second_done = threading.Event()

    def work(shared, block):
        if block == 0:
            assert second_done.wait(60)
        second_done.set()
        return shared + block

    assert list(Workers(2).map(work, 10, range(20))) == list(range(10, 30))


@pytest.mark.parametrize(
    ("at_first", "expected"), [(None, [4, 4, 4, 4, 4, 4]), (2, [2, 3, 4, 4, 4, 4])]
)
def test_only_a_few_blocks_run_ahead_of_the_reader(at_first, expected):
    started = []
    pool = Pool(1, lambda function, block: started.append(block) or (lambda: block))
    ahead = [len(started) - block for block in pool.map(None, range(100), at_first)]
    assert ahead[:6] == expected
    assert started == list(range(100))


def test_an_error_in_a_block_reaches_the_caller_and_stops_the_threads():
    with pytest.raises(ZeroDivisionError):
        list(Workers(2).map(lambda shared, block: shared / block, 1, [1, 0, *range(1, 50)]))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("recsim_")]


def test_blocks_advance_the_stage():
    seen = []
    with watching(seen.append), stage("sums"):
        list(Workers(2).map(max, 0, range(4)))
    assert [progress.share_done for progress in seen] == [0, 0.25, 0.5, 0.75, 1, 1]


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True, 10**6])
def test_a_wrong_number_of_threads_is_refused(threads):
    with pytest.raises(InputError, match="threads="):
        Workers(threads)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_default_threads_follow_the_affinity():
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from recsim.runtime.workers import Workers; print(Workers().threads)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
