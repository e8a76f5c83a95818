"""The report's charts, as data URLs. They hold no text of the user's: the page's HTML does."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from recsim.evaluation.report.figures import BANDS, Coverage, LongTail
from recsim.evaluation.result import Evaluation
from recsim.runtime.extras import require

_OURS, _OTHER, _INK = "#1f5fbf", "#aab2bd", "#3c4450"
_CURVE_POINTS = 400
_CHARTED_METRICS = ("ndcg", "recall", "mrr", "hit_rate", "next_query_mrr")


def accuracy_chart(result: Evaluation) -> str | None:
    names = [name for name in _CHARTED_METRICS if name in result.comparisons]
    if not names:
        return None
    figure, (axes,) = _canvas(1)
    for side, label in enumerate(("recsim", "most popular")):
        values = [result.comparisons[name][side] for name in names]
        margins = [[each.mean - (each.low or 0) for each in values]]
        margins.append([(each.high or each.mean) - each.mean for each in values])
        _bars(axes, side, [each.mean for each in values], label, "{:.3f}", margins)
    axes.set_xticks(range(len(names)), [result.title(name) for name in names])
    return _as_url(figure)


def long_tail_chart(tail: LongTail) -> str:
    figure, (items, users) = _canvas(2)
    _rank_curve(items, tail.likes[tail.likes > 0], "items, most liked first", "likes")
    _rank_curve(users, tail.history_lengths, "users, most active first", "ratings")
    return _as_url(figure)


def coverage_chart(coverage: Coverage) -> str:
    figure, (axes,) = _canvas(1)
    _bars(axes, 0, coverage.listings_by_band.tolist(), "share of recommendations", "{:.0%}")
    _bars(axes, 1, coverage.likes_by_band.tolist(), "share of likes", "{:.0%}")
    axes.set_xticks(range(len(BANDS)), list(BANDS))
    axes.set_xlabel("items, by popularity")
    axes.yaxis.set_major_formatter("{x:.0%}")
    return _as_url(figure)


def _canvas(columns: int) -> tuple[Any, Any]:
    # Not pyplot, which would pick a backend for the whole process.
    figure = require("matplotlib.figure", "report").Figure((9.5, 2.9), layout="constrained")
    row = figure.subplots(1, columns, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(_OTHER)
        axes.tick_params(which="both", color=_OTHER, labelcolor=_INK)
        axes.grid(axis="y", color="#e9ecf0")
        axes.set_axisbelow(True)
    return figure, row


def _bars(
    axes: Any, side: int, heights: Sequence[float], label: str, form: str, margins: Any = None
) -> None:
    places = np.arange(len(heights)) + (side - 0.5) * 0.34
    colour = (_OURS, _OTHER)[side]
    bars = axes.bar(places, heights, 0.32, color=colour, label=label, yerr=margins, ecolor=_INK)
    axes.bar_label(bars, fmt=form, padding=2, color=_INK, fontsize=9)
    axes.margins(y=0.12)
    axes.set_xlim(-0.7, len(heights) - 0.3)
    axes.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))


def _rank_curve(axes: Any, descending: np.ndarray, x_label: str, y_label: str) -> None:
    ranks = np.unique(np.geomspace(1, len(descending), _CURVE_POINTS).round().astype(int))
    axes.loglog(ranks, descending[ranks - 1], color=_OURS, marker="." if len(ranks) < 30 else "")
    axes.fill_between(ranks, descending[ranks - 1], 0.8, color=_OURS, alpha=0.12, linewidth=0)
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(0.8, max(12, 1.5 * descending[0])))
    axes.set_xlim(0.9, max(12, 1.2 * len(descending)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter("")


def _as_url(figure: Any) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
