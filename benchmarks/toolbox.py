"""The similarity toolbox beside the libraries that it wraps, and beside its peers.

Name parts to run only those: `python -m benchmarks.toolbox records content`.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import THREADS, best_of, in_own_process, real_data, show
from recsim import similarity
from recsim.config.content import ContentSettings
from recsim.runtime.workers import Workers
from recsim.similarity.records.content import content_neighbours
from support.catalogues import synthetic_records, synthetic_titles

K = ContentSettings().k


def _beside(
    measure: str, ours: Callable[..., Any], x: Any, theirs: Callable[[], Any], **options: Any
) -> None:
    expected, their_seconds = best_of(theirs)
    found, seconds = best_of(lambda: ours(x, measure=measure, threads=1, **options))
    np.testing.assert_allclose(found[:500], expected[:500], atol=1e-6)
    detail = f"{seconds:.2f} s against {their_seconds:.2f} s"
    work = f"{measure}, {len(x):,} rows, 1 thread: time over the library's"
    show(work, seconds / their_seconds, detail, at_most=1.1)


def points() -> None:
    from scipy.spatial.distance import pdist, squareform
    from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances, rbf_kernel
    from threadpoolctl import threadpool_limits

    x = np.random.default_rng(1).random((4_000, 50))
    bits = x > 0.7

    def scipy(rows: np.ndarray, metric: str, **options: Any) -> Callable[[], np.ndarray]:
        return lambda: squareform(pdist(rows, metric, **options))

    with threadpool_limits(1):
        _beside("euclidean", similarity.distances, x, partial(euclidean_distances, x))
        for name in ("chebyshev", "canberra"):
            _beside(name, similarity.distances, x, scipy(x, name))
        _beside("manhattan", similarity.distances, x, scipy(x, "cityblock"))
        _beside("minkowski", similarity.distances, x[:1000], scipy(x[:1000], "minkowski", p=3), p=3)
        _beside("mahalanobis", similarity.distances, x[:1000], scipy(x[:1000], "mahalanobis"))
        _beside("jaccard", similarity.distances, bits, scipy(bits, "jaccard"))
        _beside("rbf", similarity.pairwise, x, partial(rbf_kernel, x))
        _beside("cosine", similarity.pairwise, x, partial(cosine_similarity, x))
        _beside("pearson", similarity.pairwise, x, partial(np.corrcoef, x))


def sequences() -> None:
    from Bio.Align import PairwiseAligner
    from dtaidistance import dtw
    from rapidfuzz import distance, process
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics.pairwise import cosine_similarity
    from threadpoolctl import threadpool_limits

    random = np.random.default_rng(1)
    titles = synthetic_titles(5_000)
    for name, ours, scorer, strings in [
        ("levenshtein", similarity.distances, distance.Levenshtein.distance, titles),
        ("jaro_winkler", similarity.pairwise, distance.JaroWinkler.similarity, titles),
        ("hamming", similarity.distances, distance.Hamming.distance, titles),
    ]:
        _beside(name, ours, strings, partial(process.cdist, strings, strings, scorer=scorer))
    vectorise = TfidfVectorizer().fit_transform
    _beside("text", similarity.pairwise, titles, lambda: cosine_similarity(vectorise(titles)))
    series = random.normal(size=(200, 100))
    with threadpool_limits(1):
        _beside("dtw", similarity.distances, series, partial(dtw.distance_matrix_fast, series))
    genes = ["".join(random.choice(list("ACGT"), 200)) for _ in range(100)]
    align = PairwiseAligner(match_score=1, mismatch_score=-1, gap_score=-1).score
    _beside(
        "alignment",
        similarity.pairwise,
        genes,
        lambda: [[align(a, b) for b in genes] for a in genes],
    )


def records() -> None:
    import gower

    frame = synthetic_records(5_000)
    similarity.distances(frame[:50], measure="gower")
    expected, their_seconds = best_of(lambda: gower.gower_matrix(frame), 1)
    found, seconds = best_of(lambda: similarity.distances(frame, measure="gower", threads=1))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    detail = f"{seconds:.2f} s against {their_seconds:.2f} s, equal values"
    show(
        "Gower, 5,000 synthetic rows, 1 thread: speed-up",
        their_seconds / seconds,
        detail,
        at_least=3,
    )


def _content(columns: dict[str, list[Any]]) -> Any:
    return content_neighbours(columns, ContentSettings(), Workers())


def _home_depot_titles() -> list[str]:
    pairs = pd.read_csv(real_data("homedepot") / "train.csv.zip", encoding="latin-1")
    return pairs.drop_duplicates("product_uid")["product_title"].tolist()


def _home_depot_content() -> None:
    _content({"title": _home_depot_titles()})


def content() -> None:
    films = pd.read_csv(real_data("ml-latest-small") / "movies.csv")
    columns = {"title": films["title"].tolist(), "genres": films["genres"].str.split("|").tolist()}
    show("content neighbours, ml-latest-small: seconds", best_of(lambda: _content(columns))[1])
    random, size = np.random.default_rng(1), 300_000
    columns = {
        "title": synthetic_titles(size),
        "brand": np.char.add("b", (random.zipf(1.5, size) % 2_000).astype(str)).tolist(),
        "category": np.char.add("c", random.integers(0, 40, size).astype(str)).tolist(),
        "price": random.lognormal(3, 1, size).tolist(),
    }
    _, seconds = best_of(lambda: _content(columns), 1)
    show("content neighbours, 300,000 synthetic items: seconds", seconds)


def home_depot() -> None:
    from sklearn import config_context
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.neighbors import NearestNeighbors

    from recsim.similarity.bags import words_of

    def theirs() -> np.ndarray:
        vectors = TfidfVectorizer(analyzer=words_of, dtype=np.float32).fit_transform(titles)
        search = NearestNeighbors(n_neighbors=K, metric="cosine", n_jobs=THREADS).fit(vectors)
        with config_context(working_memory=128):
            return 1 - search.kneighbors()[0]

    titles = _home_depot_titles()
    peak = in_own_process(_home_depot_content).peak_mb
    show("content neighbours, Home Depot: peak MB of the process", peak, at_most=1_000)
    graph, seconds = best_of(lambda: _content({"title": titles}), 2)
    exact, their_seconds = best_of(theirs, 1)
    detail = f"{seconds:.2f} s against {their_seconds:.1f} s"
    show("content neighbours, Home Depot: speed-up", their_seconds / seconds, detail, at_least=2)
    for n in (10, K):
        found = sum(
            (graph.row(row)[1][:n] >= cut - 1e-5).sum() for row, cut in enumerate(exact[:, n - 1])
        )
        show(
            f"content neighbours, Home Depot: share of the exact top {n}",
            found / (exact[:, :n] > 0).sum(),
        )


PARTS = {part.__name__: part for part in (points, sequences, records, content, home_depot)}


def main(*names: str) -> None:
    for name in names or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
