"""From ratings, items and searches to a build's parts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from recsim.config import Config, ConfigSource, load_config
from recsim.data.catalogue import Catalogue
from recsim.data.feedback import infer_feedback
from recsim.data.ids import IdKind, fits
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.model.als import fit_factors
from recsim.model.archive import locked
from recsim.model.attributes import Attribute
from recsim.model.histories import Histories
from recsim.model.item_graph import fit_item_graphs
from recsim.model.model import Model
from recsim.model.parts import Parts, Popularity, UserNeighbours
from recsim.model.prediction import fit_predictor
from recsim.model.time_evidence import count_likes
from recsim.model.warming import warm_up
from recsim.neighbourhood.rated import estimated_work, neighbours_of, user_index
from recsim.queries.fitting import fit_related
from recsim.runtime.progress import log, stage
from recsim.runtime.workers import Workers
from recsim.similarity.content import content_neighbours

# User-user is skipped by default when its multiply-adds pass both of these.
_MOST_USER_WORK = 5e8
_MOST_USER_WORK_RATIO = 10

_WORK_A_THREAD_SECOND = 1e9  # Rough: dense data runs faster, and very sparse data slower.
_LONG_SECONDS = 20


def fit(
    ratings: Any,
    config: ConfigSource = None,
    items: Any = None,
    searches: Any = None,
    *,
    dask: Any = None,
) -> Model:
    """Build a model with no database. Each source is a path, a DataFrame, rows or None."""
    from recsim.data.collect import collect_items, collect_ratings, collect_searches

    config = load_config(config)
    model = build_model(
        collect_ratings(ratings),
        config,
        None if items is None else collect_items(items),
        None if searches is None else collect_searches(searches),
        workers=Workers(config.threads, dask),
    )
    warm_up(model.parts)
    return model


def build_model(
    ratings: Ratings,
    config: Config,
    catalogue: Catalogue | None = None,
    searches: SearchLog | None = None,
    blocked: frozenset[str] = frozenset(),
    workers: Workers | None = None,
) -> Model:
    workers = workers or Workers(config.threads)
    notes: list[str] = []
    ratings = _with_all_items(ratings, catalogue, searches)
    feedback = infer_feedback(ratings.values, config.feedback, config.dislike_below)
    ratings = replace(ratings, values=feedback.clean(ratings.values))
    liked = feedback.liked(ratings.values)
    columns = _by_position(catalogue, ratings.items)
    with_users = _plan(ratings, config, workers, notes)

    with stage("item neighbours"):
        item_graphs = fit_item_graphs(ratings, liked, config.items, workers)
        levels = item_graphs.recency.levels(ratings.indptr, ratings.times, liked, workers.local)
    users = predictor = factors = content = related = None
    if config.users and with_users:
        with stage("user neighbours"):
            graph = neighbours_of("users", ratings, liked, config.users, workers)
            users = UserNeighbours(graph, user_index(ratings, liked, config.users))
    if config.ratings:
        with stage("rating prediction"):
            predictor = fit_predictor(ratings, feedback, config.ratings, workers)
    if config.als:
        with stage("ALS"):
            factors = fit_factors(ratings, liked, config.als, workers)
    if config.content and columns:
        with stage("content neighbours"):
            content = content_neighbours(columns, config.content, workers)
    if config.queries and searches:
        with stage("related searches"):
            titles = columns.get("title")
            related = fit_related(searches, ratings.items, titles, config.queries, blocked, workers)
            notes += related.notes

    values = ratings.values if users or predictor else None
    parts = Parts(
        users=ratings.users,
        items=ratings.items,
        feedback=feedback,
        histories=Histories(ratings.indptr, ratings.indices, levels, values),
        popularity=_popularity(ratings, liked),
        item_graphs=item_graphs,
        attributes={name: Attribute.of(cells) for name, cells in columns.items()},
        user_neighbours=users,
        predictor=predictor,
        factors=factors,
        content=content,
        related=related,
        settings=config.given(),
        notes=notes,
    )
    for note in notes:
        log.warning(note)
    return Model(locked(parts))


def _with_all_items(
    ratings: Ratings, catalogue: Catalogue | None, searches: SearchLog | None
) -> Ratings:
    """The same ratings over a vocabulary that also holds catalogued and clicked items."""
    others: list[tuple[str, list[str], IdKind]] = []
    if catalogue and catalogue.keys:
        others.append(("items", catalogue.keys, catalogue.kind))
    if searches and searches.item_keys:
        others.append(("searches", searches.item_keys, searches.item_kind))
    if not others:
        return ratings
    kind = ratings.items.kind if len(ratings.items) else others[0][2]
    for source, keys, own_kind in others:
        if own_kind != kind:
            _check_fit(source, keys, kind)
    items, moved_to = ratings.items.union((key for _, keys, _ in others for key in keys), kind)
    if items is ratings.items:
        return ratings
    return replace(ratings, items=items, indices=moved_to[ratings.indices])


def _check_fit(source: str, keys: Iterable[str], kind: IdKind) -> None:
    for key in keys:
        if not fits(key, kind):
            raise InputError(
                f'{source}: the item id "{key}" is no {kind}, as the other item ids are. '
                "Give all item ids as text."
            )


def _by_position(catalogue: Catalogue | None, items: Vocabulary) -> dict[str, list[Any]]:
    if catalogue is None:
        return {}
    # An item that isn't catalogued reads the None that is added after each column's last cell.
    rows = np.full(len(items), len(catalogue.keys))
    rows[items.positions(catalogue.keys)] = np.arange(len(catalogue.keys))
    return {
        name: list(map([*cells, None].__getitem__, rows.tolist()))
        for name, cells in sorted(catalogue.columns.items())
    }


def _plan(ratings: Ratings, config: Config, workers: Workers, notes: list[str]) -> bool:
    """Say which stages will be long. Returns whether to build the user neighbourhood."""
    work = {"item": estimated_work("items", ratings)}
    if config.users:
        user_work = estimated_work("users", ratings)
        bearable = max(_MOST_USER_WORK, _MOST_USER_WORK_RATIO * work["item"])
        if user_work <= bearable or config.asks_for("users"):
            work["user"] = user_work
        else:
            notes.append(
                f"Skipped the user-user neighbourhood: it is {user_work / work['item']:,.0f} times "
                "the work of item-item. A [users] table in the config forces it."
            )
    for side, amount in work.items():
        seconds = amount / _WORK_A_THREAD_SECOND / workers.threads
        if seconds > _LONG_SECONDS:
            log.warning(
                f"The {side} neighbours will take a while: up to {amount:.1e} multiply-adds, "
                f"or about {seconds:,.0f} s on {workers.threads} threads."
            )
    return "user" in work


def _popularity(ratings: Ratings, liked: np.ndarray) -> Popularity:
    likes = count_likes(ratings, liked).astype(np.int32)
    order = np.argsort(-likes, kind="stable").astype(np.int32)
    return Popularity(likes, order, (likes[order] / max(1, len(ratings.users))).astype(np.float32))
