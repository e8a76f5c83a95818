"""Lists for many users or items at once, in blocks, through the kernels that serve one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsim.build.interactions import interactions_of, over_same_ids
from recsim.build.listing import by_product, chosen_variants
from recsim.data.events import EventLog
from recsim.data.histories import Histories, History
from recsim.data.ratings import Ratings
from recsim.data.scored import Scored
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.ranking.catalogue.terms import terms_for
from recsim.ranking.rules import Rules
from recsim.ranking.view import BuildView
from recsim.runtime.workers import Workers
from recsim.scoring.buffer import AGAIN, OTHER_ORIGINS, POPULAR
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
    def as_built(cls, view: BuildView) -> Audience:
        parts = view.parts
        return cls(parts.users, parts.histories, np.arange(len(parts.users), dtype=np.int32))

    @classmethod
    def of(
        cls, ratings: Ratings, view: BuildView, workers: Workers, events: EventLog | None = None
    ) -> Audience:
        """From ratings and events that may be newer than the build."""
        parts = view.parts
        ratings, events = over_same_ids(ratings, events or None)
        own = np.fromiter(map(view.own_position, ratings.items.keys()), np.int32)
        ratings = ratings.subset((own != UNKNOWN)[ratings.indices])
        values = parts.feedback.clean(ratings.values)
        ratings = replace(ratings, indices=own[ratings.indices], values=values)
        events = events and replace(events, item=own[events.item])
        with_added = _with_added_products(view, ratings, events)
        products, variants = view.catalogue.products, None
        if products is not None:
            variants = chosen_variants(ratings, events, products)
            ratings, events = by_product(ratings, events, products)
        if (built := view.catalogue.built) < view.catalogue.size:
            ratings = ratings.subset(ratings.indices < built)
            events = events and replace(events, item=np.where(events.item < built, events.item, -1))
        in_order = parts.item_neighbours.blend is not None or events is not None
        clock, guests = parts.recency.clock, parts.guests
        found = interactions_of(
            ratings, events, parts.kinds, clock, guests, workers, in_order=in_order
        )
        histories = found.histories(len(ratings.users), parts.recency, workers)
        histories = replace(histories, variants=variants, with_added=with_added)
        built_as = np.fromiter(map(view.user_position, ratings.users.keys()), np.int32)
        return cls(ratings.users, histories.locked(), built_as)


def _with_added_products(
    view: BuildView, ratings: Ratings, events: EventLog | None
) -> dict[int, History]:
    """The histories that have products which the build lacks, made as a request makes them."""
    if (built := view.catalogue.built) == view.catalogue.size:
        return {}
    kinds = view.parts.kinds
    rated = ratings.indices, kinds.of_ratings(ratings.values), ratings.times, ratings.values
    logs: list[tuple[Any, ...]] = [(ratings.user_of_entries(), *rated)]
    if events is not None:
        own_kinds = kinds.of_types(events.types)[events.type]
        logs.append((events.user, events.item, own_kinds, events.time, events.quantity))
    is_wanted = np.zeros(len(ratings.users) + 1, bool)  # The last is for guests.
    for users, items, *_ in logs:
        is_wanted[users[view.products_of(items) >= built]] = True
    is_wanted[[-1, *ratings.users.positions(view.parts.guests)]] = False
    pieces = []
    for users, items, own_kinds, times, amounts in logs:
        rows = np.flatnonzero(is_wanted[users])
        times = np.full(len(rows), NO_TIME) if times is None else times[rows]
        amounts = np.full(len(rows), np.nan, np.float32) if amounts is None else amounts[rows]
        pieces.append((users[rows], items[rows], own_kinds[rows], times, amounts))
    users, *columns = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(users, kind="stable")
    wanted, firsts = np.unique(users[order], return_index=True)
    return {
        user: view.history_of_rows(*(column[rows] for column in columns))
        for user, rows in zip(wanted.tolist(), np.split(order, firsts[1:]), strict=False)
    }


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

    added = range(view.catalogue.built, view.catalogue.size)
    item_ids = pd.Series([*view.parts.items.ids(), *map(view.item_id, added)]).array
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
    lists, singly = Lists.empty(len(rows), n), np.ones(len(rows), bool)
    is_live = method == "content" and view.catalogue.has_changed
    if (
        rules.only_filter
        and not is_live
        and (many := source.terms_of_many(block := histories.take(rows)))
    ):
        fallback, offer = view.parts.popularity[1:] if rules.fallback else None, rules.offer()
        lists = rank_many(many, (block.indptr, block.items), fallback, offer.eligible, n)
        singly = np.array([row in histories.with_added for row in rows.tolist()], bool)
        if n and rules.fallback and view.catalogue.size > view.catalogue.built:
            singly |= lists.items[:, -1] == UNKNOWN  # Added items may fill it.
        if offer.variants is not None:
            _show_variants(rules, histories, rows, lists)
    for at in np.flatnonzero(singly).tolist():
        user = UNKNOWN if (row := rows.item(at)) == UNKNOWN else audience.built_as.item(row)
        history, end = histories.of(row, user, view.erased_users), 0
        tiers = [(terms_for(view, method, history).listed(), method)]
        lists.items[at] = UNKNOWN
        for drawn, name in rules.ranked(tiers, history.whole().items, history.variants):
            run = at, slice(end, end := end + len(drawn[0]))
            lists.items[run], lists.scores[run] = drawn[:2]
            lists.origins[run] = POPULAR if name == "popular" else drawn[2]
    return lists


def _show_variants(rules: Rules, histories: Histories, rows: np.ndarray, lists: Lists) -> None:
    """Put variants in the place of the lists' products."""
    offer, products, listed = rules.offer(), lists.items.copy(), lists.items != UNKNOWN
    assert offer.variants is not None
    lists.items[listed] = offer.variants[products[listed]]
    # Only a product that is offered again can be one of which the user has chosen a variant.
    for at in np.flatnonzero((lists.origins == AGAIN).any(axis=1)).tolist():
        if histories.variants is not None:
            own, chosen = listed[at], histories.variants.row(rows.item(at))[0]
            lists.items[at, own] = rules.variants_for(
                products[at, own], offer, rules.eligible, chosen
            )
