"""Lists for many users or items at once, in blocks, through the kernels that serve one."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsim.data.histories import Histories
from recsim.data.ratings import Ratings
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.ranking.buffer import add_rows, draw, draw_in_order
from recsim.ranking.rules import Rules
from recsim.ranking.view import BuildView
from recsim.runtime.compiled import kernel, read_only
from recsim.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd

_ENTRIES_A_BLOCK = 100_000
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
    def of(cls, ratings: Ratings, view: BuildView, workers: Workers) -> "Audience":
        """From ratings that may be newer than the build."""
        parts = view.parts
        in_build = parts.items.positions(ratings.items.keys())
        known = ratings.subset((in_build != UNKNOWN)[ratings.indices])
        values = parts.feedback.clean(known.values)
        liked = parts.feedback.liked(values)
        levels = parts.recency.levels(known.indptr, known.times, liked, workers)
        histories = Histories(known.indptr, in_build[known.indices], levels, values)
        built_as = np.fromiter(map(view.user_position, ratings.users.keys()), np.int32)
        return cls(ratings.users, histories.locked(), built_as)


class Lists(NamedTuple):
    """A row a user, padded with UNKNOWN."""

    items: np.ndarray
    scores: np.ndarray
    scored: np.ndarray  # How many entries come before the popular ones.


class _Batch(NamedTuple):
    rules: Rules
    audience: Audience
    method: str | None  # None: the fallback alone.


def rank_in_blocks(
    rules: Rules, audience: Audience, rows: np.ndarray, method: str | None, workers: Workers
) -> Iterator[tuple[np.ndarray, Lists]]:
    """Each block of the audience's rows with its lists. A row of UNKNOWN has no history."""
    rules.view.source(method or "items")  # A wrong one is reported now, not from a worker.
    entries = len(rows) * _width(rules)
    count = max(entries // _ENTRIES_A_BLOCK, _LEAST_BLOCKS_A_THREAD * workers.threads)
    blocks = np.array_split(rows.astype(np.int64), max(1, min(count, len(rows) // 64)))
    return zip(
        blocks, workers.map(_rank_block, _Batch(rules, audience, method), blocks), strict=True
    )


def recommendation_frames(
    blocks: Iterable[tuple[np.ndarray, Lists]], users: Vocabulary, items: Vocabulary, method: str
) -> Iterator["pd.DataFrame"]:
    import pandas as pd

    item_ids = _id_column(items)
    sources = pd.Series([method, "popular"]).array
    for rows, lists in blocks:
        listed = lists.items != UNKNOWN
        owners, places = listed.nonzero()
        columns = {
            "user": _id_column(users, rows.tolist()).take(owners),
            "rank": places + 1,
            "item": item_ids.take(lists.items[listed]),
            "score": lists.scores[listed].astype(np.float64),
            "source": sources.take((places >= lists.scored[owners]).astype(np.intp)),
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
    shape = len(rows), _width(rules)
    lists = Lists(
        np.full(shape, UNKNOWN, np.int32),
        np.zeros(shape, np.float32),
        np.zeros(len(rows), np.int64),
    )
    source = view.source(method or "items")
    if many := source.terms_of_many(block := histories.take(rows)):
        starts, (matrix, *terms) = many
        _, popular, shares = view.parts.popularity
        filler = slice(None if rules.fallback else 0)
        buffer = view.buffer()
        _rank_rows(
            tuple(matrix),
            (starts if method else read_only(np.zeros_like(starts)), *terms),
            (block.indptr, block.items),
            (popular[filler], shares[filler]),
            rules.eligible,
            (buffer.totals, buffer.touched),
            tuple(lists),
        )
        view.release(buffer)
        return lists
    for at, row in enumerate(rows.tolist()):
        user = UNKNOWN if row == UNKNOWN else audience.built_as.item(row)
        history = histories.of(row, user, view.erased_users)
        tier = [source.terms(history)], str(method)
        runs = [ranked for ranked, _ in rules.runs([tier], rules.eligible, history.items, shape[1])]
        items, scores = map(np.concatenate, zip(*runs, strict=True))
        lists.items[at, : len(items)], lists.scores[at, : len(items)] = items, scores
        lists.scored[at] = len(runs[0][0])
    return lists


Arrays = tuple[np.ndarray, ...]


@kernel
def _rank_rows(
    matrix: Arrays,
    terms: Arrays,
    histories: Arrays,
    popular: Arrays,
    eligible: np.ndarray,
    buffer: Arrays,
    lists: Arrays,
) -> None:
    """`Rules.runs` for many users, without the GIL."""
    (indptr, indices, values), (starts, rows, weights) = matrix, terms
    totals, touched = buffer
    listed, listed_scores, scored = lists
    n, none = listed.shape[1], int(np.int64(0))  # A literal 0 would be compiled for apart.
    for at in range(len(listed)):
        own = slice(starts[at], starts[at + 1])
        seen = histories[1][histories[0][at] : histories[0][at + 1]]
        count = add_rows(indptr, indices, values, rows[own], weights[own], totals, touched, none)
        items, scores = draw(totals, touched, count, eligible, seen, n)
        scored[at] = len(items)
        _write(listed[at], listed_scores[at], 0, items, scores)
        if scored[at] < n:
            skip = np.concatenate((seen, items))
            items, scores = draw_in_order(
                popular[0], popular[1], eligible, skip, n - scored[at], totals
            )
            _write(listed[at], listed_scores[at], scored[at], items, scores)


@kernel
def _write(
    listed: np.ndarray, listed_scores: np.ndarray, first: int, items: np.ndarray, scores: np.ndarray
) -> None:
    # Slice assignment would compile its whole error message too, which takes seconds.
    for at in range(len(items)):
        listed[first + at], listed_scores[first + at] = items[at], scores[at]
