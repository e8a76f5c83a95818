"""What `evaluate` returns."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from recsim.metrics.lists import Estimate, estimate

_TITLES = {
    "recall": "Recall@{n}",
    "precision": "Precision@{n}",
    "ndcg": "NDCG@{n}",
    "map": "MAP@{n}",
    "mrr": "MRR@{n}",
    "hit_rate": "Hit rate@{n}",
    "coverage": "Coverage@{n}",
    "concentration": "Concentration@{n}",
    "commonest_item": "Commonest item@{n}",
    "popularity_bias": "Popularity bias",
    "rmse": "RMSE",
    "mae": "MAE",
    "next_query_mrr": "Next-query MRR@{n}",
}
_ERRORS = ("rmse", "mae")
# These describe the lists: more of one is neither right nor wrong.
_DESCRIPTIVE = ("coverage", "concentration", "commonest_item", "popularity_bias")
_SPLITS = {
    "order": "each known customer's next order",
    "session": "the newest sessions, step by step",
    "newest": "each user's newest {rows}",
    "time": "the newest fifth of all {rows}",
    "random": "a random fifth of the {rows}",
    "given": "the given test set",
}


class Comparison(NamedTuple):
    """One metric, for the model, for the baseline, and for their difference on the same users."""

    model: Estimate
    baseline: Estimate
    difference: Estimate

    @classmethod
    def paired(
        cls, model: np.ndarray, baseline: np.ndarray, weights: np.ndarray | None = None
    ) -> Comparison:
        """From each user's values, which are never negative."""

        def floored(values: np.ndarray) -> Estimate:
            mean, low, high = estimate(values, weights)
            return Estimate(mean, low and max(low, 0.0), high)

        return cls(floored(model), floored(baseline), estimate(model - baseline, weights))

    @classmethod
    def by_group(cls, model: np.ndarray, baseline: np.ndarray, groups: np.ndarray) -> Comparison:
        """From rows, of which those in one group, such as a user's, depend on each other."""
        _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        means = (np.bincount(codes, values) / sizes for values in (model, baseline))
        return cls.paired(next(means), next(means), sizes)


class Line(NamedTuple):
    """One metric in words, for a table."""

    metric: str
    model: str
    baseline: str
    difference: str
    verdict: str


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Scores on held-out data, each beside a baseline's.

    For lists, the baseline is `rival`: the simple rival with the best NDCG. For searches it is the
    most frequent queries, and for predicted ratings each item's mean.
    """

    method: str
    n: int
    split: str
    comparisons: dict[str, Comparison]
    counts: dict[str, int]
    notes: tuple[str, ...]
    rivals: dict[str, dict[str, float]] = field(default_factory=dict)  # The best one first.
    goal: str | None = None  # The type of event that was predicted, if only one was.
    date: datetime | None = None  # The build saw nothing from then on, if the split has a date.

    @property
    def rival(self) -> str | None:
        return next(iter(self.rivals), None)

    @property
    def metrics(self) -> dict[str, float]:
        return {name: each.model.mean for name, each in self.comparisons.items()}

    @property
    def baseline(self) -> dict[str, float]:
        return {name: each.baseline.mean for name, each in self.comparisons.items()}

    def verdict(self, metric: str) -> str:
        """The model is "better" or "worse" than the baseline, or the data leaves it "unclear"."""
        if metric in _DESCRIPTIVE:
            return ""
        _, low, high = self.comparisons[metric].difference
        if low is None or high is None or low <= 0 <= high:
            return "unclear"
        return "better" if (low > 0) != (metric in _ERRORS) else "worse"

    def title(self, metric: str) -> str:
        return _TITLES[metric].format(n=self.n)

    def lines(self) -> dict[str, Line]:
        return {
            name: Line(
                self.title(name),
                _with_margin(model),
                _with_margin(baseline),
                _with_margin(difference, "+"),
                self.verdict(name),
            )
            for name, (model, baseline, difference) in self.comparisons.items()
        }

    def describe(self) -> list[str]:
        """Sentences on what was scored, and against what."""
        counts, sentences = self.counts, []
        if "ndcg" in self.comparisons:
            sentences += self._describe_lists()
        if "rmse" in self.comparisons:
            sentences.append(
                f"Predicted {counts['predicted_ratings']:,} ratings. "
                "The baseline is each item's mean rating."
            )
        if "next_query_mrr" in self.comparisons:
            sentences.append(
                f"Looked for {counts['next_queries']:,} next queries. "
                "The baseline suggests the most frequent queries."
            )
        return [*sentences, *self.notes]

    def _describe_lists(self) -> list[str]:
        counts = self.counts
        built = {rows: counts[f"train_{rows}"] for rows in ("ratings", "events")}
        built = {rows: count for rows, count in built.items() if count}
        held = _SPLITS[self.split].format(rows=" and ".join(built))
        since = f", from {self.date:%Y-%m-%d %H:%M} UTC on" if self.date else ""
        askers = f"of {counts['test_users']:,} users"
        if "test_steps" in counts:
            askers = f"in {counts['test_steps']:,} steps {askers} or guests"
        kind = f'"{self.goal}" events' if self.goal else "choices" if "events" in built else "likes"
        sizes = " and ".join(f"{count:,} {rows}" for rows, count in built.items())
        ndcgs = "; ".join(f"{name} {own['ndcg']:.4f}" for name, own in self.rivals.items())
        return [
            f'Split "{self.split}": held out {held}{since}.',
            f"Looked for {counts['test_likes']:,} {kind} {askers}. Built from {sizes}.",
            f"The baseline is the best simple rival: {self.rival}.",
            f"Each rival's NDCG: {ndcgs}.",
        ]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "method": self.method,
            "n": self.n,
            "split": self.split,
            "goal": self.goal,
            "date": self.date and self.date.isoformat(),
            "metrics": self.metrics,
            "baseline": self.baseline,
            "rival": self.rival,
            "rivals": {name: dict(own) for name, own in self.rivals.items()},
            "intervals": {
                name: {side: [low, high] for side, (_, low, high) in each._asdict().items()}
                for name, each in self.comparisons.items()
                if each.model.low is not None
            },
            "counts": dict(self.counts),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        heading = Line("", f"recsim ({self.method})", "baseline", "difference", "")
        table = [heading, *self.lines().values()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        rows = ["   ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in table]
        return "\n".join([*rows, "", "+/- gives 95% confidence intervals.", *self.describe()])


def _with_margin(value: Estimate, sign: str = "") -> str:
    mean = f"{value.mean:{sign}.4f}"
    return mean if value.high is None else f"{mean} +/- {value.high - value.mean:.4f}"
