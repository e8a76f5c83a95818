"""Descriptions of a query: its clicks, their titles' words, and its own words.

Each is a matrix with a row a shown query. The product of two rows is their similarity.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsim.arrays.sorting import group, run_starts
from recsim.config.queries import QuerySettings
from recsim.queries.arrays import from_entries, heaviest, row_shares
from recsim.queries.log.tally import Rows, freshness
from recsim.queries.text.wording import Bags, is_minor
from recsim.runtime.workers import Workers
from recsim.similarity.bags import column_sizes, tfidf, unit_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CLICKS_PER_VOTER = 3  # A voter who clicks more items for one query shares this many among them.
MOST_LONE_CLICKS = 5  # On one item by one voter, under queries where nobody else clicks it.
WORDS_PER_QUERY = 24
# A word in this share of the titles, such as the shop's own name, links nothing.
EVERYWHERE, FEWEST_TITLES = 0.9, 4

_ROWS_PER_BLOCK = 20_000


class Clicks(NamedTuple):
    shares: csr_array  # Each item's share of the query's clicks, the recent ones counting for more.
    linking: csr_array  # Counts of the clicks that may link the query to others.


def count_clicks(
    rows: Rows, item: np.ndarray, time: np.ndarray, shape: tuple[int, int], settings: QuerySettings
) -> Clicks:
    """`rows.query` and `item` are positions, negative for a query held back or for no click."""
    clicked = np.flatnonzero((rows.query >= 0) & (item >= 0))
    by_click = group(rows.query[clicked], rows.voter[clicked], item[clicked])
    # Which item a query means changes sooner than what is searched for.
    recency = freshness(by_click.reduce(np.maximum, time[clicked]), settings.half_life_days / 2)
    clicked = clicked[by_click.firsts()]
    query, voter, item = rows.query[clicked], rows.voter[clicked], item[clicked]
    vote = np.cumsum(run_starts(query, voter))
    weight = rows.weight[clicked] * np.minimum(1, CLICKS_PER_VOTER / np.bincount(vote)[vote])

    kept = linking = np.ones(len(clicked), bool)
    if settings.min_users > 1:
        lone = _group_sizes(query, item) == 1
        # Drop an item that one voter plants under many queries, unless others do the like there.
        planted = np.flatnonzero(lone)[_group_sizes(voter[lone], item[lone]) > MOST_LONE_CLICKS]
        planters = np.bincount(query[planted][run_starts(vote[planted])], minlength=shape[0])
        kept[planted] = planters[query[planted]] > 1
        # Where most voters agree on other items, one voter's click links nothing.
        outvoted = np.bincount(query[kept], np.where(lone, -weight, weight)[kept], shape[0]) > 0
        linking = kept & ~(lone & outvoted[query])
        # Nor does it count for more than theirs, by being newer.
        totals = np.bincount(query, linking * recency, shape[0])
        usual = totals / np.bincount(query, linking, shape[0]).clip(1)
        recency = np.where(linking, recency, np.minimum(recency, usual[query]))
    recent = from_entries((weight * recency)[kept], query[kept], item[kept], shape)
    links = from_entries(weight[linking], query[linking], item[linking], shape)
    return Clicks(row_shares(recent), links)


def title_words(clicks: csr_array, titles: Bags, workers: Workers) -> Bags:
    """The heaviest TF-IDF words of each query's clicked items."""
    from scipy.sparse import vstack

    counts = titles.counts
    most = max(EVERYWHERE * np.count_nonzero(np.diff(counts.indptr)), FEWEST_TITLES)
    telling = np.flatnonzero(column_sizes(counts) < most)
    starts = range(0, clicks.shape[0], _ROWS_PER_BLOCK)
    blocks = workers.map(
        _words_of_block, (clicks, tfidf(counts[:, telling]).astype(np.float32)), starts
    )
    return Bags(vstack(list(blocks), format="csr"), [titles.words[at] for at in telling])


def own_words(typed: Bags, alike: csr_array, phrases: Bags, is_head: np.ndarray) -> csr_array:
    """TF-IDF of the words, those that are spelt alike, and the `phrases` that hold a number.

    A number by itself links nothing: "forza 4" has no part in "battlefield 4".
    """
    from scipy.sparse import block_diag, diags_array, eye_array, hstack

    major = diags_array(np.array([not is_minor(word) for word in typed.words], np.float32))
    counts = hstack([typed.counts @ major, 0.5 * phrases.counts], format="csr")
    counts = diags_array(is_head.astype(np.float32), format="csr") @ counts
    spread = block_diag([alike, eye_array(len(phrases.words))], format="csr")
    return unit_rows(tfidf(counts) @ spread).astype(np.float32)


def number_phrases(query_words: list[str], minor: set[str]) -> list[str]:
    """Each pair of neighbouring words that has a `minor` one in it: a number or a lone letter."""
    if minor.isdisjoint(query_words):
        return []
    return [f"{a} {b}" for a, b in pairwise(query_words) if a in minor or b in minor]


def _words_of_block(matrices: tuple[csr_array, csr_array], start: int) -> csr_array:
    clicks, titles = matrices
    words = clicks[start : start + _ROWS_PER_BLOCK] @ titles
    return unit_rows(heaviest(words, WORDS_PER_QUERY)).astype(np.float32)


def _group_sizes(*columns: np.ndarray) -> np.ndarray:
    groups = group(*columns)
    return groups.sizes()[groups.labels()]
