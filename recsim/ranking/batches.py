"""Lists for many users or items at once, in blocks, through the kernels that serve one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsim.build.interactions import interactions_of, over_same_ids
from recsim.data.events import EventLog
from recsim.data.histories import Histories
from recsim.data.ratings import Ratings
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.ranking.rules import Rules
from recsim.ranking.view import BuildView
from recsim.runtime.workers import Workers
from recsim.scoring.buffer import SOURCE
from recsim.scoring.many import Lists, rank_many

if TYPE_CHECKING:
    import pandas as pd

_ENTRIES_A_BLOCK, _USERS_A_BLOCK = 100_000, 2_000
_LEAST_BLOCKS_A_THREAD = 4


class Audience(NamedTuple):
    """The users of a batch, a row each."""

    users: Vocabulary
    histories: Histories
    built_as: np.ndarray  # int32: each row's user position in the build, or UNKNOWN

    @classmethod
    def as_built(cls, view: BuildView) -> "Audience":
        parts = view.parts
        return cls(parts.users, parts.histories, np.arange(len(parts.users), dtype=np.int32))

    @classmethod
    def of(
        cls, ratings: Ratings, view: BuildView, workers: Workers, events: EventLog | None = None
    ) -> "Audience":
        """From ratings and events that may be newer than the build."""
        parts = view.parts
        ratings, events = over_same_ids(ratings, events or None)
        in_build = np.fromiter(map(view.item_position, ratings.items.keys()), np.int32)
        known = ratings.subset((in_build != UNKNOWN)[ratings.indices])
        known = replace(
            known, indices=in_build[known.indices], values=parts.feedback.clean(known.values)
        )
        events = events and replace(events, item=in_build[events.item])
        learns = parts.item_neighbours.blend is not None
        found = interactions_of(
            known, events, parts.kinds, parts.recency.clock, parts.guests, workers, in_order=learns
        )
        histories = found.histories(len(ratings.users), parts.recency, workers)
        built_as = np.fromiter(map(view.user_position, ratings.users.keys()), np.int32)
        return cls(ratings.users, histories.locked(), built_as)


class _Batch(NamedTuple):
    rules: Rules
    audience: Audience
    method: str


def rank_in_blocks(
    rules: Rules, audience: Audience, rows: np.ndarray, method: str, workers: Workers
) -> Iterator[tuple[np.ndarray, Lists]]:
    """Each block of the audience's rows with its lists. A row of UNKNOWN has no history."""
    rules.view.source(method)  # A wrong one is reported now, not from a worker.
    entries = len(rows) * _width(rules)
    count = max(
        entries // _ENTRIES_A_BLOCK,
        len(rows) // _USERS_A_BLOCK,
        _LEAST_BLOCKS_A_THREAD * workers.threads,
    )
    blocks = np.array_split(rows.astype(np.int64), max(1, min(count, len(rows) // 64)))
    return zip(
        blocks, workers.map(_rank_block, _Batch(rules, audience, method), blocks), strict=True
    )


def recommendation_frames(
    blocks: Iterable[tuple[np.ndarray, Lists]], users: Vocabulary, items: Vocabulary, method: str
) -> Iterator["pd.DataFrame"]:
    import pandas as pd

    item_ids = _id_column(items)
    sources = pd.Series([method, "popular", "again"]).array
    for rows, lists in blocks:
        listed = lists.items != UNKNOWN
        owners, places = listed.nonzero()
        columns = {
            "user": _id_column(users, rows.tolist()).take(owners),
            "rank": places + 1,
            "item": item_ids.take(lists.items[listed]),
            "score": lists.scores[listed].astype(np.float64),
            "source": sources.take(lists.origins[listed]),
        }
        yield pd.DataFrame(columns, copy=False)


def neighbour_frames(
    subject: str, ids: Iterable[Any], neighbours: Callable[[Any], list[Scored]]
) -> Iterator["pd.DataFrame"]:
    import pandas as pd

    columns = [subject, "rank", "neighbour", "score", "source"]
    rows = ((id_, rank, *entry) for id_ in ids for rank, entry in enumerate(neighbours(id_), 1))
    # The first frame comes even when it is empty: it carries the columns.
    yield pd.DataFrame(islice(rows, _ENTRIES_A_BLOCK), columns=columns)
    while block := list(islice(rows, _ENTRIES_A_BLOCK)):
        yield pd.DataFrame(block, columns=columns)


def _id_column(vocabulary: Vocabulary, positions: list[int] | None = None) -> Any:
    import pandas as pd

    return pd.Series(vocabulary.ids(positions)).array


def _width(rules: Rules) -> int:
    return min(rules.end, len(rules.eligible))


def _rank_block(batch: _Batch, rows: np.ndarray) -> Lists:
    rules, audience, method = batch
    view, histories = rules.view, audience.histories
    source, n = view.source(method), _width(rules)
    if many := source.terms_of_many(block := histories.take(rows)):
        fallback = view.parts.popularity[1:] if rules.fallback else None
        return rank_many(many, (block.indptr, block.items), fallback, rules.eligible, n)
    lists = Lists.empty(len(rows), n)
    for at, row in enumerate(rows.tolist()):
        user = UNKNOWN if row == UNKNOWN else audience.built_as.item(row)
        history = histories.of(row, user, view.erased_users)
        runs = rules.runs([([source.terms(history)], "")], rules.eligible, history.items, n)
        items, scores, _ = map(np.concatenate, zip(*(drawn for drawn, _ in runs), strict=True))
        lists.items[at, : len(items)], lists.scores[at, : len(items)] = items, scores
        lists.origins[at, : len(runs[0][0][0])] = SOURCE
    return lists
