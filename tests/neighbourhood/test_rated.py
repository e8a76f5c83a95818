from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array, vstack

from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.ratings import LikedRatings
from recsim.files.collect import collect_ratings
from recsim.neighbourhood.rated import estimated_work, neighbours_of, user_index
from recsim.neighbourhood.user_index import UserIndex
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers
from tests.cases import F
from tests.neighbourhood.brute_force import MEASURE_NAMES, ON_LIKES, all_scores, assert_best_k
from tests.neighbourhood.matrices import forced, random_matrix

WITHOUT_BARE_EVENTS = {"pearson", "centred_cosine", "adjusted_cosine"}


def scores_by_id(side, rows, **settings):
    ratings = collect_ratings(rows)
    liked = np.ones(len(ratings), bool)
    graph = neighbours_of(
        side, Shards.whole(LikedRatings(ratings, liked)), NeighbourSettings(**settings), Workers(1)
    ).only()
    ids = getattr(ratings, side).ids()
    return {ids[x] + ids[y]: round(float(s), 4) for (x, y), s in graph.to_scipy().todok().items()}


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("cosine", {"AB": 0.866, "AC": 0.5774, "BC": 0.3333, "CD": 0.5774}),
        ("jaccard", {"AB": 0.75, "AC": 0.4, "BC": 0.2, "CD": 0.3333}),
    ],
)
def test_known_scores_of_baskets(measure, expected):
    both_ways = expected | {pair[::-1]: score for pair, score in expected.items()}
    assert scores_by_id("items", F, measure=measure) == both_ways


def test_damped_cosine_differs_by_direction():
    scores = scores_by_id("items", F, measure="damped_cosine")
    assert (scores["AB"], scores["BA"]) == (0.5428, 0.609)


def test_one_shared_item_gives_no_cosine_of_one():
    rows = [("a", "X", 5), ("a", "Y", 4), ("b", "X", 1), ("b", "Z", 2)]
    assert scores_by_id("users", rows, measure="cosine") == {"ab": 0.3492, "ba": 0.3492}
    assert scores_by_id("users", rows, measure="cosine", min_support=2) == {}


@pytest.mark.parametrize(("measure", "expected"), [("pearson", 0.6547), ("centred_cosine", 0.0535)])
def test_pearson_takes_its_means_over_the_shared_columns(measure, expected):
    rows = [*zip("pqrs", "XXXX", [1, 2, 3, 5], strict=True)]
    rows += zip("pqrt", "YYYY", [2, 5, 4, 1], strict=True)
    assert scores_by_id("items", rows, measure=measure, shrinkage=0)["XY"] == expected


def test_a_zero_rating_is_an_entry_with_finite_scores():
    rows = [("a", "X", 0), ("b", "X", 4), ("b", "Y", 2), ("c", "Z", 0)]
    assert scores_by_id("items", rows, measure="cosine") == {"XY": 1, "YX": 1}
    assert scores_by_id("items", rows, measure="jaccard") == {"XY": 0.5, "YX": 0.5}


def test_work_counts_the_pairs_within_each_column():
    assert estimated_work(Shards.whole(collect_ratings(F)))["items"] == 4 + 9 + 4 + 4 + 4 + 1
    assert estimated_work(Shards.whole(collect_ratings(F)))["users"] == 16 + 9 + 9 + 1 + 1


def mixed_ratings(values):
    """With likes, dislikes and bare events."""
    entries = random_matrix(values, (90, 40)).tocoo()
    cells = [None if at % 7 == 0 else value for at, value in enumerate(entries.data.tolist())]
    ratings = collect_ratings(
        list(zip(entries.row.tolist(), entries.col.tolist(), cells, strict=True))
    )
    return ratings, ~(ratings.values < np.nanmedian(ratings.values))


def as_read_by(measure, ratings, liked):
    if measure in ON_LIKES:
        return ratings.matrix(keep=liked)
    keep = ~np.isnan(ratings.values) if measure in WITHOUT_BARE_EVENTS else None
    return ratings.matrix(np.nan_to_num(ratings.values, nan=1), keep)


@pytest.mark.parametrize("measure", MEASURE_NAMES)
@pytest.mark.parametrize("side", ["items", "users"])
def test_each_measure_reads_its_own_kind_of_entries(side, measure):
    ratings, liked = mixed_ratings("half stars")
    settings = NeighbourSettings(measure=measure, k=6, shrinkage=1)
    matrix = as_read_by(measure, ratings, liked)
    found = (
        neighbours_of(side, Shards.whole(LikedRatings(ratings, liked)), settings, Workers(2))
        .only()
        .to_scipy()
    )
    assert_best_k(found, all_scores(matrix.T if side == "items" else matrix, measure, 1), 6)


def history_of(user, ratings, liked):
    run = slice(ratings.indptr[user], ratings.indptr[user + 1])
    return ratings.indices[run], ratings.values[run], liked[run]


@pytest.mark.parametrize("measure", MEASURE_NAMES)
@pytest.mark.parametrize("values", ["half stars", "thumbs and zeros", "reals"])
def test_a_stored_history_gets_the_graphs_row_live(measure, values):
    ratings, liked = mixed_ratings(values)
    settings = NeighbourSettings(measure=measure, k=6)
    with forced("panels, then the scan"):
        graph = neighbours_of(
            "users", Shards.whole(LikedRatings(ratings, liked)), settings, Workers(2)
        ).only()
    index = UserIndex(user_index(Shards.whole(LikedRatings(ratings, liked)), settings, Workers(2)))

    def live(user):
        return index.neighbours(*history_of(user, ratings, liked), user)

    with ThreadPoolExecutor(4) as pool:
        for user, found in enumerate(pool.map(live, range(len(ratings.users)))):
            np.testing.assert_array_equal(found, graph.row(user))


@pytest.mark.parametrize("measure", ["cosine", "pearson", "jaccard", "tanimoto", "centred_cosine"])
def test_a_new_history_off_the_rating_scale_gets_exact_scores(measure):
    ratings, liked = mixed_ratings("half stars")
    settings = NeighbourSettings(measure=measure, shrinkage=0)
    index = UserIndex(user_index(Shards.whole(LikedRatings(ratings, liked)), settings, Workers(1)))
    items = np.arange(20, dtype=np.int32)[::-1]
    values = np.random.default_rng(0).normal(100, 300, 20).astype(np.float32)
    newcomer = csr_array((values, items, [0, 20]), shape=(1, len(ratings.items)))
    scores = all_scores(vstack([as_read_by(measure, ratings, liked), newcomer]), measure)[-1, :-1]
    positions, found = index.neighbours(items, values, values > 0, -1)
    assert sorted(positions) == np.flatnonzero(scores > 0).tolist()
    np.testing.assert_allclose(found, scores[positions], rtol=1e-6)
