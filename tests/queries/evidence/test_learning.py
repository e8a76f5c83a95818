import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logsumexp

from recsim.metrics import learning
from recsim.queries.evidence.learning import StepBatch, slopes
from tests.queries.logs import build, ids, searched, visited


def test_the_slopes_are_those_of_the_softmax_loss(monkeypatch):
    monkeypatch.setattr(learning, "_FOCUS", 0)
    random = np.random.default_rng(0)
    signals, popularity, logs = random.random((4, 5, 6)), random.random((4, 5)), random.random(7)

    def loss(logs):
        scores = (signals @ np.exp(logs[:-1])) ** 0.5 * popularity**0.5
        logits = np.exp(logs[-1]) * np.log(scores)
        return np.mean(logsumexp(logits, axis=1) - logits[:, 0])

    wanted = np.tile([1.0, 0, 0, 0, 0], 4)
    batch = StepBatch(signals.reshape(-1, 6), np.log(popularity).ravel(), wanted, np.full(4, 5))
    assert slopes(logs, batch) == pytest.approx(approx_fprime(logs, loss), abs=1e-5)


def shop(then):
    """Each topic has a refinement, a synonym and a complement. Its searchers go on to one."""
    rows = []
    for at in range(60):
        name = "".join(chr(ord("a") + int(digit)) for digit in f"{at:02}")
        topic = f"q{name}", f"q{name} x{name}", f"s{name}", f"c{name}"
        rows += searched(topic[0], name) + searched(topic[2], name, users=6)
        rows += searched(topic[1], users=6) + searched(topic[3], users=6)
        rows += visited(topic[0], topic[then], users=4)
    return rows


def test_the_weights_follow_where_the_logs_searchers_go():
    refining, rewording = build(shop(then=1)).summary, build(shop(then=2)).summary
    assert refining["learned_from"] == rewording["learned_from"] == 240
    after_refining, after_rewording = (
        each["weights"]["clicks"] / each["weights"]["words"] for each in (refining, rewording)
    )
    assert after_refining < 1 / 8 < after_rewording  # That is where they start.


def test_a_small_log_learns_nothing_and_still_suggests():
    related = build(visited("tent", "stove"))
    assert related.summary["learned_from"] == 0
    assert ids(related, "tent") == ["stove"]


def test_a_signal_that_is_turned_off_stays_off():
    related = build(shop(then=3), visits_weight=0)
    assert sorted(ids(related, "qaa")) == ["qaa xaa", "saa"]
