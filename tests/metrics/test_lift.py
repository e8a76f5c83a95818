import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recsim.metrics.arms import compared, doubts_about_split
from recsim.metrics.lift import lift_over, users_needed


def buyers(random, users, rate):
    return (random.random(users) < rate).astype(float)


def spending(random, users, rate):
    return buyers(random, users, rate) * random.lognormal(3, 1, users)


@pytest.mark.parametrize("outcome", [buyers, spending])
@pytest.mark.parametrize(("users", "rate", "arms"), [(2000, 0.05, 2), (60, 0.1, 2), (2000, 0.1, 4)])
def test_equal_arms_seldom_get_a_verdict(outcome, users, rate, arms):
    random, wrong = np.random.default_rng(1), 0
    for _ in range(600):
        control, *others = (outcome(random, users, rate) for _ in range(arms))
        wrong += any(lift_over(control, arm, arms - 1).verdict != "unclear" for arm in others)
    assert wrong / 600 <= 0.065


@pytest.mark.parametrize("outcome", [buyers, spending])
def test_a_planted_lift_lies_in_its_interval_19_times_in_20(outcome):
    random = np.random.default_rng(2)
    lifts = [lift_over(outcome(random, 3000, 0.1), outcome(random, 3000, 0.12)) for _ in range(600)]
    assert 0.93 <= np.mean([lift.low <= 0.2 <= lift.high for lift in lifts]) <= 0.975


def test_the_users_needed_give_a_verdict_four_times_in_five():
    random = np.random.default_rng(3)
    needed = int(users_needed(np.arange(10_000) < 1000, np.arange(10_000) < 1200))
    lifts = [
        lift_over(buyers(random, needed, 0.1), buyers(random, needed, 0.12)) for _ in range(500)
    ]
    assert 0.74 <= np.mean([lift.verdict == "better" for lift in lifts]) <= 0.86


def test_with_many_users_the_verdict_is_that_of_welchs_test():
    random = np.random.default_rng(4)
    for _ in range(100):
        control, arm = spending(random, 4000, 0.3), spending(random, 3000, 0.34)
        if not 0.04 < (chance := stats.ttest_ind(control, arm, equal_var=False).pvalue) < 0.06:
            assert (lift_over(control, arm).verdict != "unclear") == (chance < 0.05)


amounts = st.lists(st.integers(0, 10**6).map(lambda cents: cents / 100), min_size=1, max_size=30)


@given(amounts, amounts)
def test_an_interval_holds_its_lift_and_swapping_arms_swaps_the_verdict(one, other):
    forth, back = (
        lift_over(np.array(one), np.array(other)),
        lift_over(np.array(other), np.array(one)),
    )
    assert math.isnan(forth.lift) or -1 <= forth.low <= forth.lift <= forth.high
    assert back.verdict == {"better": "worse", "worse": "better"}.get(forth.verdict, "unclear")


def test_a_control_in_which_nobody_buys_can_still_be_beaten_but_not_by_two_users():
    assert lift_over(np.zeros(200), np.arange(200) % 2.0).verdict == "better"
    assert lift_over(np.zeros(2), np.ones(2)).verdict == "unclear"


def test_an_arm_without_users_has_a_row_and_no_verdict():
    table = compared(pd.DataFrame({"arm": [0], "conversion": 1, "clicks": 0, "revenue": 2}), "ab")
    assert (table["users"].tolist(), set(table["verdict"])) == ([1, 0], {"unclear"})


@pytest.mark.parametrize(("users", "doubts"), [([5000, 5100], 0), ([5000, 5400], 1), ([0, 0], 0)])
def test_only_a_split_that_chance_cannot_explain_is_doubted(users, doubts):
    assert len(doubts_about_split(pd.Series(users))) == doubts
