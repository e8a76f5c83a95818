"""Three descriptions of a query: its clicks, their titles' words, and the steps to and from it.

Each is a matrix with a row a shown query. The product of two rows is their similarity.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from recsim.arrays.csr import row_of_entries
from recsim.arrays.sorting import group, run_starts
from recsim.queries.arrays import from_entries, heaviest
from recsim.queries.tally import Rows, Searches
from recsim.queries.wording import Bags
from recsim.runtime.workers import Workers
from recsim.similarity.bags import column_sizes, tfidf, unit_rows, with_values

CLICKS_PER_VOTER = 3  # A voter who clicks more items for one query shares this many among them.
MOST_LONE_CLICKS = 5  # On one item by one voter, under queries where nobody else clicks it.
WORDS_PER_QUERY = 24
# A word in this share of the titles, such as the shop's own name, links nothing.
EVERYWHERE, FEWEST_TITLES = 0.9, 4
MOST_TIED = 8  # How far apart two searches of a visit may be when their times give no order.
USUAL_STEP = 0.05  # A step that is this share of a query's steps needs no test against chance.

_ROWS_PER_BLOCK = 20_000


class Clicks(NamedTuple):
    shares: csr_array  # Each item's share of the query's clicks.
    linking: csr_array  # The clicks that may link the query to others.


class Steps(NamedTuple):
    """Pairs of queries that followed each other, as rows of `Searches`."""

    earlier: np.ndarray
    later: np.ndarray


def count_clicks(rows: Rows, item: np.ndarray, shape: tuple[int, int], guarded: bool) -> Clicks:
    """`rows.query` and `item` are positions, negative for a query held back or for no click."""
    clicked = np.flatnonzero((rows.query >= 0) & (item >= 0))
    clicked = clicked[group(rows.query[clicked], rows.voter[clicked], item[clicked]).firsts()]
    query, voter, item = rows.query[clicked], rows.voter[clicked], item[clicked]
    vote = np.cumsum(run_starts(query, voter))
    weight = rows.weight[clicked] * np.minimum(1, CLICKS_PER_VOTER / np.bincount(vote)[vote])

    kept = linking = np.ones(len(clicked), bool)
    if guarded:
        lone = _group_sizes(query, item) == 1
        # Drop an item that one voter plants under many queries, unless others do the like there.
        planted = np.flatnonzero(lone)[_group_sizes(voter[lone], item[lone]) > MOST_LONE_CLICKS]
        planters = np.bincount(query[planted][run_starts(vote[planted])], minlength=shape[0])
        kept[planted] = planters[query[planted]] > 1
        # Where most voters agree on other items, one voter's click links nothing.
        outvoted = np.bincount(query[kept], np.where(lone, -weight, weight)[kept], shape[0]) > 0
        linking = kept & ~(lone & outvoted[query])
    shares, links = (from_entries(weight[m], query[m], item[m], shape) for m in (kept, linking))
    totals = shares.sum(axis=1, dtype=np.float64)[row_of_entries(shares.indptr)]
    return Clicks(with_values(shares, shares.data / totals), unit_rows(links).astype(np.float32))


def title_words(clicks: csr_array, titles: Bags, workers: Workers) -> Bags:
    """The heaviest TF-IDF words of each query's clicked items."""
    counts = titles.counts
    most = max(EVERYWHERE * np.count_nonzero(np.diff(counts.indptr)), FEWEST_TITLES)
    telling = np.flatnonzero(column_sizes(counts) < most)
    starts = range(0, clicks.shape[0], _ROWS_PER_BLOCK)
    blocks = workers.map(
        _words_of_block, (clicks, tfidf(counts[:, telling]).astype(np.float32)), starts
    )
    return Bags(vstack(list(blocks), format="csr"), [titles.words[at] for at in telling])


def find_steps(searches: Searches, usable: np.ndarray) -> Steps:
    """Each usable search with the next in its visit, or with several where times are equal."""
    rows = np.flatnonzero(usable).astype(np.int32)
    visit, query = searches.visit[rows], searches.query[rows]
    moment = np.cumsum(run_starts(visit, searches.time[rows]), dtype=np.int32)
    earlier, later = [], []
    starts = np.arange(len(rows), dtype=np.int32)
    for reach in range(1, MOST_TIED + 1):
        starts = starts[starts + reach < len(rows)]
        ends = starts + reach
        starts = starts[(visit[starts] == visit[ends]) & (moment[ends] - moment[starts] <= 1)]
        moved = starts[query[starts] != query[starts + reach]]
        earlier.append(rows[moved])
        later.append(rows[moved + reach])
    return Steps(np.concatenate(earlier), np.concatenate(later))


def visit_links(searches: Searches, votes: np.ndarray, guarded: bool) -> csr_array:
    """A column a linked pair, so that the product of two rows is c / sqrt(n_x n_y).

    c counts the voters who stepped between the two, and n a query's voters or, if more, its steps.
    """
    earlier, later = find_steps(searches, searches.query >= 0)
    low = np.minimum(searches.query[earlier], searches.query[later])
    high = np.maximum(searches.query[earlier], searches.query[later])
    once = group(low, high, searches.voter[earlier]).firsts()
    low, high = low[once], high[once]
    starts = np.flatnonzero(run_starts(low, high))
    voters = np.diff(starts, append=len(low))
    ends = np.stack([low[starts], high[starts]])
    if guarded:
        ends, voters = ends[:, voters > 1], voters[voters > 1]

    steps = np.bincount(ends.ravel(), np.tile(voters, 2), len(votes))
    by_chance = steps[ends].prod(axis=0) / max(steps.sum(), 1)
    real = (voters >= USUAL_STEP * steps[ends].min(axis=0)) | (voters >= 2 * by_chance)
    ends, voters = ends[:, real], voters[real]
    values = np.sqrt(voters / np.maximum(steps, votes)[ends])
    pairs = np.tile(np.arange(len(voters)), 2)
    return from_entries(values.ravel(), ends.ravel(), pairs, (len(votes), len(voters)))


def _words_of_block(matrices: tuple[csr_array, csr_array], start: int) -> csr_array:
    clicks, titles = matrices
    words = clicks[start : start + _ROWS_PER_BLOCK] @ titles
    return unit_rows(heaviest(words, WORDS_PER_QUERY)).astype(np.float32)


def _group_sizes(*columns: np.ndarray) -> np.ndarray:
    groups = group(*columns)
    return groups.sizes()[groups.labels()]
