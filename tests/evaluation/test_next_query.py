import pandas as pd
import pytest

from recsim.config import Config
from recsim.evaluation.next_query import evaluate_searches
from recsim.files.collect import collect_items, collect_searches
from support.search_log import planted_log
from tests.queries.logs import DAY, searched, visited


def evaluated(rows, items=None):
    catalogue = None if items is None else collect_items(items)
    scores = evaluate_searches(collect_searches(pd.DataFrame(rows)), catalogue, Config(), 5)
    return scores and {(score.method, score.inputs): score for score in scores}


def later(rows):
    return [row | {"time": row["time"] + DAY} for row in rows]


def test_ranks_by_hand_and_nothing_leaks_from_the_test_period():
    train = visited("tent", "stove", users=28) + visited("tent", "tent pegs", users=4)
    test = visited("tent", "tent pegs", users=2) + visited("sofa", "lamp", users=3)
    scores = evaluated(train + later(test))
    assert scores["related", "frequent"].mrr.mean == 1 / 2
    assert scores["word_overlap", "frequent"].mrr.mean == 1
    assert scores["popular", "frequent"].mrr.mean == 1 / 2
    assert scores["related", "rare"].mrr.mean == scores["related", "rare"].coverage == 0
    assert scores["related", "frequent"].hit_rate == 1
    assert scores["related", "all"].cases == 5
    assert scores["related", "all"].coverage == pytest.approx(2 / 5)


@pytest.mark.parametrize(
    "rows",
    [
        searched("tent", "A"),
        visited("tent", "stove", gap=DAY),
        visited("tent", "stove", users=8) + later(visited("tent", "Tents", users=2)),
    ],
)
def test_a_log_without_visits_has_no_result(rows):
    assert evaluated(rows) is None


def test_planted_topics_are_found_better_than_by_the_baselines():
    scores = evaluated(*planted_log(20_000, topics=30, seed=5))
    for inputs in "frequent", "rare":
        for baseline in "popular", "word_overlap":
            assert scores["related", inputs].mrr.mean > scores[baseline, inputs].mrr.mean
