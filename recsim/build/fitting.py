"""From ratings, items and searches to a build's parts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from recsim.build.archive import StoredSection
from recsim.build.contents import PARTS, BuildContents, core_section
from recsim.config import Config
from recsim.data.catalogue import Catalogue
from recsim.data.feedback import infer_feedback
from recsim.data.histories import Histories
from recsim.data.ids import IdKind, fits
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.neighbourhood.recency import Recency
from recsim.neighbourhood.time_evidence import EXACT_TIMES, weigh_times
from recsim.runtime.progress import log
from recsim.runtime.workers import Workers
from recsim.sources.protocol import Core, Training


def fit_build(
    ratings: Ratings,
    config: Config,
    catalogue: Catalogue | None = None,
    searches: SearchLog | None = None,
    blocked: frozenset[str] = frozenset(),
    workers: Workers | None = None,
) -> BuildContents:
    workers = workers or Workers(config.threads)
    ratings = _with_all_items(ratings, catalogue, searches)
    feedback = infer_feedback(ratings.values, config.feedback, config.dislike_below)
    ratings = replace(ratings, values=feedback.clean(ratings.values))
    liked = feedback.liked(ratings.values)
    weighs_times = config.items.measure in ("auto", "timeline")
    evidence = weigh_times(ratings, liked) if weighs_times else EXACT_TIMES
    recency = Recency.falling(config.items.resolved(timed=evidence.ordered).recency, evidence.clock)
    levels = recency.levels(ratings.indptr, ratings.times, liked, workers.local)
    histories = Histories(ratings.indptr, ratings.indices, levels, ratings.values)
    core = Core(ratings.users, ratings.items, feedback, recency, histories)
    columns = _by_position(catalogue, ratings.items)
    data = Training(core, ratings, liked, evidence, columns, searches, blocked, config, workers, [])

    sections = [
        StoredSection(name, part.version, content, required=not part.if_missing)
        for name, part in PARTS.items()
        if (content := part.fit(data)) is not None
    ]
    if not any(PARTS[section.name].reads_values for section in sections):
        core = core._replace(histories=replace(histories, values=None))
    for note in data.notes:
        log.warning(note)
    return BuildContents([core_section(core, config.given(), data.notes), *sections])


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
