import numpy as np
import pytest

from recsim.runtime.jit.interpreter import NotInterpretedError, interpret


def count_up(totals):
    for at in range(10_000):
        totals[at % 3] += 1
        totals[3:] = at


def add_then_sort(totals):
    totals[0] += 1
    return np.sort(totals)


def add_to_all(totals):
    totals[0] += 1
    totals += 1


def sort_in_place(totals):
    totals.sort()


@pytest.mark.parametrize("function", [count_up, add_then_sort, add_to_all, sort_in_place])
def test_a_run_that_is_given_up_leaves_its_arguments_as_they_were(function):
    totals = np.array([5, 4, 3, 2, 1])
    with pytest.raises(NotInterpretedError):
        interpret(function, [totals], should_stop=lambda: True)
    assert totals.tolist() == [5, 4, 3, 2, 1]


def test_a_run_that_ends_keeps_what_it_wrote():
    totals = np.zeros(5, np.int64)
    interpret(count_up, [totals], should_stop=lambda: False)
    assert totals.tolist() == [3_334, 3_333, 3_333, 9_999, 9_999]
