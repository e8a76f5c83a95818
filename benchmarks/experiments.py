"""Whether experiments' verdicts are right, by simulation, and what recording costs a call."""

import tempfile
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd

import recsim
from benchmarks.harness import show
from recsim.metrics.arms import compared
from recsim.store.tables.experiments import Experiment
from support.servers import SERVERS

EXPERIMENTS, USERS, LIFT = 2_000, 4_000, 0.2
CALLS, ROUNDS = 3_000, 7


def simulated(number: int, lift: float) -> pd.Series:
    """Synthetic users, split by the real hash. Each has their own appetite, and spends unevenly."""
    random = np.random.default_rng(number)
    arm_of = Experiment(number, f"trial {number}", ("a", "b"), 0, 0, 0).arm_of
    arms = np.array([arm_of(f"user-{user}") for user in range(USERS)])
    bought = random.random(USERS) < random.beta(2, 18, USERS) * (1 + lift * arms)
    outcomes = {
        "conversion": bought,
        "clicks": bought,
        "revenue": bought * random.lognormal(3, 1, USERS),
    }
    return compared(pd.DataFrame({"arm": arms, **outcomes}), "ab").loc["b"]


def verdicts() -> None:
    equal = pd.DataFrame([simulated(number, 0) for number in range(EXPERIMENTS)])
    lifted = pd.DataFrame([simulated(EXPERIMENTS + number, LIFT) for number in range(EXPERIMENTS)])
    for measure, prefix in {"conversion": "", "revenue": "revenue_"}.items():
        wrong = equal[f"{prefix}verdict"] != "unclear"
        inside = (lifted[f"{prefix}low"] <= LIFT) & (lifted[f"{prefix}high"] >= LIFT)
        for what, found, target in (
            ("false verdicts", wrong, 0.05),
            ("lift in interval", inside, 0.95),
        ):
            detail = f"target: about {target}; {found.iloc[:200].mean():.3f} in the first 200"
            show(f"{measure}: {what}, of {EXPERIMENTS:,} experiments", found.mean(), detail)


def recording(name: str, url: str) -> None:
    """The writer's work is in the time, as it shares the interpreter with the requests."""
    shop = recsim.demo.shop()
    users = shop.events["user"].dropna().sample(CALLS, replace=True, random_state=0).tolist()
    with recsim.Store(url) as store:
        store.migrate()
        store.add_events(shop.events)
        recsim.rebuild(store)
        recsim.rebuild(store, name="b")
        store.start_experiment("trial", ["default", "b"])
        seconds: dict[str | None, list[float]] = {None: [], "home": []}
        with recsim.Recommender(store) as rec:
            for placement in [None, "home"] * ROUNDS:
                started = time.perf_counter()
                for user in users:
                    rec.recommend(user, placement=placement)
                rec.refresh()
                seconds[placement].append(time.perf_counter() - started)
    plain, recorded = (min(times) / CALLS for times in seconds.values())
    detail = f"{recorded * 1e6:.0f} us against {plain * 1e6:.0f} us"
    show(f"{name}: a recorded call / a plain one", recorded / plain, detail, at_most=1.1)


if __name__ == "__main__":
    verdicts()
    with ExitStack() as stack:
        recording(
            "SQLite", f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/shop.db"
        )
        recording("PostgreSQL", stack.enter_context(SERVERS["postgresql"]()).new_database())
