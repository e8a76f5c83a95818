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
from recsim.scoring.buffer import OTHER_ORIGINS, POPULAR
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
        in_order = parts.item_neighbours.blend is not None or events is not None
        found = interactions_of(
            known,
            events,
            parts.kinds,
            parts.recency.clock,
            parts.guests,
            workers,
            in_order=in_order,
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
    blocks: Iterable[tuple[np.ndarray, Lists]], users: Iterator[Any], view: BuildView, method: str
) -> Iterator["pd.DataFrame"]:
    """`users` has an id for each of the blocks' rows."""
    import pandas as pd

    item_ids = pd.Series(view.parts.items.ids()).array
    sources = pd.Series([method, *OTHER_ORIGINS]).array
    for rows, lists in blocks:
        listed = lists.items != UNKNOWN
        owners, places = listed.nonzero()
        columns = {
            "user": pd.Series(list(islice(users, len(rows)))).array.take(owners),
            "rank": places + 1,
            "item": item_ids.take(lists.items[listed]),
            "score": lists.scores[listed].astype(np.float64),
            "source": sources.take(lists.origins[listed]),
        }
        yield pd.DataFrame(columns, copy=False)


def neighbour_frames(
    subject: str, ids: Iterable[Any], neighbours: Callable[[Any], list[Scored]]
) -> Iterator["pd.DataFrame"]:
    return list_frames((subject, "neighbour"), ids, neighbours)


def list_frames(
    names: tuple[str, str], ids: Iterable[Any], list_of: Callable[[Any], list[Scored]]
) -> Iterator["pd.DataFrame"]:
    """`names` are those of the columns of the ids, and of their lists' entries."""
    import pandas as pd

    columns = [names[0], "rank", names[1], "score", "source"]
    rows = ((id_, rank, *entry) for id_ in ids for rank, entry in enumerate(list_of(id_), 1))
    # The first frame comes even when it is empty: it carries the columns.
    yield pd.DataFrame(islice(rows, _ENTRIES_A_BLOCK), columns=columns)
    while block := list(islice(rows, _ENTRIES_A_BLOCK)):
        yield pd.DataFrame(block, columns=columns)


def ids_at(vocabulary: Vocabulary, positions: np.ndarray) -> Iterator[Any]:
    for first in range(0, len(positions), _USERS_A_BLOCK):
        yield from vocabulary.ids(positions[first : first + _USERS_A_BLOCK].tolist())


def _width(rules: Rules) -> int:
    return min(rules.end, len(rules.eligible))


def _rank_block(batch: _Batch, rows: np.ndarray) -> Lists:
    rules, audience, method = batch
    view, histories = rules.view, audience.histories
    source, n = view.source(method), _width(rules)
    if rules.only_filter and (many := source.terms_of_many(block := histories.take(rows))):
        fallback = view.parts.popularity[1:] if rules.fallback else None
        return rank_many(many, (block.indptr, block.items), fallback, rules.eligible, n)
    lists = Lists.empty(len(rows), n)
    for at, row in enumerate(rows.tolist()):
        user = UNKNOWN if row == UNKNOWN else audience.built_as.item(row)
        history = histories.of(row, user, view.erased_users)
        end = 0
        for (items, scores, origins), name in rules.ranked(
            [([source.terms(history)], method)], history.items
        ):
            run = at, slice(end, end := end + len(items))
            lists.items[run], lists.scores[run] = items, scores
            lists.origins[run] = POPULAR if name == "popular" else origins
    return lists
