import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import recsim
from recsim.config.content import ContentSettings
from recsim.runtime.workers import Workers
from recsim.similarity import pairwise
from recsim.similarity.records import candidates
from recsim.similarity.records.attributes import describing_columns
from recsim.similarity.records.content import content_neighbours
from support.catalogues import synthetic_titles
from tests.cases import F, ids


def neighbours(columns, threads=None, **settings):
    return content_neighbours(columns, ContentSettings(**settings), Workers(threads))


def catalogue(size):
    random = np.random.default_rng(0)
    brands = random.choice(list("abcdefgh"), size).tolist()
    return {"title": synthetic_titles(size), "brand": brands, "price": random.random(size).tolist()}


def exact_scores(columns):
    options = {"kinds": {"title": "text", "price": "quantile"}, "weights": {"title": 2}}
    scores = np.array(pairwise(pd.DataFrame(columns), measure="gower", **options), np.float32)
    np.fill_diagonal(scores, 0)
    return scores


def test_a_small_catalogue_gets_its_exact_neighbours():
    columns = catalogue(600)
    expected = np.argsort(-exact_scores(columns), kind="stable")[:, :7]
    assert neighbours(columns, k=7).indices.tolist() == expected.ravel().tolist()


def test_candidates_lose_little_and_threads_change_nothing():
    columns = catalogue(3_000)
    graph, exact = neighbours(columns, k=10), exact_scores(columns)
    found = np.take_along_axis(exact, graph.indices.reshape(-1, 10), axis=1)
    np.testing.assert_allclose(graph.values, found.ravel(), rtol=1e-6)
    assert found.sum() > 0.97 * np.sort(exact)[:, -10:].sum()
    assert np.array_equal(neighbours(columns, threads=1, k=10).indices, graph.indices)


def test_a_word_in_every_title_costs_linear_work(monkeypatch):
    size, search, work = 30_000, candidates.find_neighbours, []

    def counting(matrix, *others):
        work.append(np.square(np.bincount(matrix.indices)).sum())
        return search(matrix, *others)

    monkeypatch.setattr(candidates, "find_neighbours", counting)
    graph = neighbours({"title": [f"item {n // 2}" for n in range(size)]}, k=3)
    assert work[0] <= 4_000 * size
    assert np.array_equal(graph.indices[::3], np.arange(size) ^ 1)


def test_weights_choose_the_neighbour():
    columns = {"title": ["red tent", "red tent", "stove"], "brand": ["a", "b", "a"]}
    assert neighbours(columns, weights={"title": 2}).row(0)[0].tolist() == [1, 2]
    assert neighbours(columns, weights={"brand": 2}).row(0)[0].tolist() == [2, 1]
    assert neighbours(columns, weights={"title": 0}).row(0)[0].tolist() == [2]
    with pytest.raises(recsim.ConfigError, match='Did you mean "brand"'):
        neighbours(columns, weights={"brnd": 2})


def test_an_item_that_says_little_is_no_perfect_match():
    columns = {"title": ["red tent", None, "red tent xl", "peg"], "brand": ["a", "a", "a", "b"]}
    assert neighbours(columns).row(0)[0].tolist() == [2, 1]


@pytest.mark.parametrize(
    "titles", [("Café", "CAFE 2"), ("كِتَاب", "كتاب"), ("登山帐篷", "帐篷"), ("Палатка", "палатка 2")]
)
def test_words_match_in_any_case_and_script(titles):
    assert neighbours({"title": [*titles, "peg"]}).row(0)[0].tolist() == [1]


def test_ids_links_and_constants_describe_nothing():
    columns = {
        "supplier_id": [1, 2, 3, 4],
        "image": [f"https://shop.example/{n}.png" for n in range(4)],
        "currency": ["EUR"] * 4,
        "price": [1, 2, 3, 4],
    }
    assert list(describing_columns(columns, ContentSettings())) == ["price"]


@pytest.mark.parametrize("cell", ["EUR", ["new", "boxed"], 1.5, True])
@pytest.mark.parametrize("title_of_gap", [None, "peg"])
def test_a_gap_does_not_make_a_constant_link_every_item(cell, title_of_gap):
    titles = [*(f"word{n}" for n in range(20)), title_of_gap]
    assert len(neighbours({"title": titles, "same": [cell] * 20 + [None]}).indices) == 0


def test_a_value_that_few_items_have_links_them():
    columns = {"title": list("abcdef"), "badge": ["eco"] * 3 + [None] * 3}
    assert neighbours(columns).row(0)[0].tolist() == [1, 2]


def test_a_stray_word_among_numbers_is_a_gap():
    graph = neighbours({"price": [*(f"{n}.99" for n in range(20)), "n/a"]}, k=2)
    assert graph.row(5)[0].tolist() == [4, 6]
    assert len(graph.row(20)[0]) == 0


@pytest.mark.parametrize(
    "cells",
    [
        ["Red tent | Two poles", "Gas stove | One ring", "Blue tent | Three poles"],
        [["this tent sleeps two in comfort"], "gas stove", ["a tent that sleeps six or more"]],
        ["双人帐篷", "燃气炉", "家庭帐篷"],
    ],
)
def test_descriptions_compare_by_their_words(cells):
    assert neighbours({"description": cells}).row(0)[0].tolist() == [2]


def test_embeddings_and_galleries_describe_nothing():
    columns = {
        "embedding": np.random.default_rng(0).random((3, 8)).tolist(),
        "images": [[f"https://shop.example/{n}.png"] for n in range(3)],
        "sizes": [[8, 8.5, 9], [9], [10.0]],
    }
    assert list(describing_columns(columns, ContentSettings())) == ["sizes"]


@pytest.mark.parametrize("size", [0, 1, 3, 2_500])
@pytest.mark.parametrize("cell", [None, "", "!!", []])
def test_nothing_to_compare_gives_no_neighbours(cell, size):
    graph = neighbours({"title": [cell] * size, "tags": [cell] * size})
    assert graph.indptr.tolist() == [0] * (size + 1)


def test_a_new_item_gets_neighbours_and_reaches_users():
    titles = {"A": "red tent", "B": "gas stove", "C": "boots", "new": "blue tent"}
    model = recsim.fit(
        F, items=pd.DataFrame({"item": list(titles), "title": list(titles.values())})
    )
    first, second = model.similar_items("new", 2)
    assert (first.id, first.source, second.source) == ("A", "content", "popular")
    assert ids(model.recommend("u1", method="content", fallback=False)) == ["new"]


def test_building_imports_nothing_heavy():
    code = (
        "import sys, recsim.similarity.records.content, recsim.clustering.spherical;"
        "print(*{'pandas', 'sklearn', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_films_without_ratings_find_their_genres_and_sequels(real_data):
    folder = real_data / "ml-latest-small"
    films, ratings = pd.read_csv(folder / "movies.csv"), pd.read_csv(folder / "ratings.csv")
    cold = films["movieId"].sample(200, random_state=0).tolist()
    ratings = ratings[~ratings["movieId"].isin([1, *cold])]
    model = recsim.fit(ratings, {"users": False, "ratings": False}, items=films)

    genres = dict(zip(films["movieId"], films["genres"].str.split("|").map(set), strict=True))
    lists = {film: model.similar_items(film) for film in cold}
    assert {entry.source for entries in lists.values() for entry in entries} == {"content"}
    others = films["movieId"].sample(100, random_state=1)
    chance = np.mean([bool(genres[film] & genres[other]) for film in cold for other in others])
    shared = np.mean([bool(genres[film] & genres[e.id]) for film in cold for e in lists[film]])
    assert chance < 0.5 < 0.9 < shared
    assert {3114, 78499} <= set(ids(model.similar_items(1, 3)))
