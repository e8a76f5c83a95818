import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recsim.evaluation.result import Comparison
from recsim.metrics.lists import estimate, popularity_bias, ranking_metrics, spread
from recsim.metrics.splits import HeldOut

N = 5
TREC_NAMES = {
    "recall": "recall_5",
    "precision": "P_5",
    "ndcg": "ndcg_cut_5",
    "map": "map_cut_5",
    "mrr": "recip_rank",
    "hit_rate": "success_5",
}
ITEMS = st.integers(0, 11)


def likes_of(rows):
    items = np.concatenate(rows).astype(np.int32)
    indptr = np.cumsum([0, *map(len, rows)])
    return HeldOut(np.arange(len(rows)), indptr, items, np.full(len(items), np.nan))


def test_worked_example():
    found = ranking_metrics(np.array([[7, 1, 8, 2]]), likes_of([[1, 2, 3]]))
    ndcg = (1 / np.log2(3) + 1 / np.log2(5)) / (1 + 1 / np.log2(3) + 1 / 2)
    assert {name: values[0] for name, values in found.items()} == pytest.approx(
        {"recall": 2 / 3, "precision": 0.5, "ndcg": ndcg, "map": 1 / 3, "mrr": 0.5, "hit_rate": 1}
    )


def test_padding_never_hits_an_unknown_item():
    found = ranking_metrics(np.array([[4, -1], [-1, -1]]), likes_of([[-1, 4], [-1]]))
    assert found["recall"].tolist() == [0.5, 0]


@given(
    st.lists(
        st.tuples(
            st.lists(ITEMS, min_size=1, max_size=N, unique=True),
            st.lists(ITEMS, min_size=1, unique=True),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_metrics_equal_trec_eval(users):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    truth = {str(at): dict.fromkeys(map(str, liked), 1) for at, (_, liked) in enumerate(users)}
    run = {
        str(at): {str(item): float(N - place) for place, item in enumerate(listed)}
        for at, (listed, _) in enumerate(users)
    }
    measures = {"recall", "P", "ndcg_cut", "map_cut", "recip_rank", "success"}
    expected = pytrec_eval.RelevanceEvaluator(truth, measures).evaluate(run)
    lists = np.array([listed + [-1] * (N - len(listed)) for listed, _ in users])
    found = ranking_metrics(lists, likes_of([liked for _, liked in users]))
    for name, theirs in TREC_NAMES.items():
        assert found[name] == pytest.approx([expected[user][theirs] for user in truth]), name


def test_spread_says_how_many_items_are_listed_and_how_evenly():
    listings = np.zeros(150, int)  # Of which 1% is two items.
    listings[[7, 8, 9, 10]] = 1, 4, 3, 2
    assert spread(listings, 5) == {"coverage": 4 / 150, "concentration": 0.7, "commonest_item": 0.8}


def test_popularity_bias_is_relative_to_the_average_like():
    # Three of the four likes are of an item with 3, and one of an item with 1: 2.5 on average.
    bias = popularity_bias(np.array([[0, -1], [0, 1], [-1, -1]]), np.array([3, 1]))
    assert bias == pytest.approx([3 / 2.5, 2 / 2.5, 0])


def test_interval_is_students():
    values = np.random.default_rng(0).random(9)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate(values) == pytest.approx((values.mean(), *expected))


def test_one_value_has_no_interval():
    assert estimate(np.array([0.5])) == (0.5, None, None)


def test_difference_is_paired():
    generator = np.random.default_rng(0)
    baseline = generator.random(30)
    model = baseline + generator.random(30) / 10
    expected = stats.ttest_rel(model, baseline).confidence_interval()
    assert Comparison.paired(model, baseline).difference[1:] == pytest.approx(tuple(expected))


def test_repeating_a_users_rows_adds_no_certainty():
    values = np.random.default_rng(0).random(10) + 1
    groups = np.repeat(np.arange(10), 50)
    grouped = Comparison.by_group(values[groups], np.zeros(500), groups)
    assert grouped.model == pytest.approx(estimate(values))
