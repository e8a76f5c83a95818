"""The report's examples, by title: neighbours, related searches and the heatmap."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from recsim.data.scored import Scored
from recsim.evaluation.report.figures import Survey, similarities_among
from recsim.store.store import Store

_ENTRIES = 5
_HEATMAP_ITEMS = 40
_DEEPEST_QUERY = 1_000
# How far down the order of popularity each example sits.
_ITEM_DEPTHS = (0, 0.001, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 0.9)
_EXAMPLES = len(_ITEM_DEPTHS)


class Example(NamedTuple):
    heading: str
    remark: str
    entries: list[Scored]  # With titles in place of ids.


class Heatmap(NamedTuple):
    titles: list[str]
    cells: list[list[float]]


def neighbour_examples(survey: Survey, store: Store) -> list[Example]:
    """Picked by rank alone, so the weak lists show too."""
    examples = []
    count = len(survey.by_popularity)
    for rank in _spread(np.array(_ITEM_DEPTHS) * count, count):
        key = survey.parts.items.key(survey.by_popularity[rank])
        entries = survey.model.similar_items(key, _ENTRIES)
        heading, *titles = _titles(store, [key, *(str(entry.id) for entry in entries)])
        named = [entry._replace(id=title) for entry, title in zip(entries, titles, strict=True)]
        remark = f"Number {rank + 1:,} by popularity, liked by {survey.likes[rank]:,}"
        examples.append(Example(heading, remark, named))
    return examples


def search_examples(survey: Survey) -> list[Example]:
    if (related := survey.parts.related) is None:
        return []
    frequent = related.most_popular(_DEEPEST_QUERY, blocked=survey.model.exclusions().blocked)
    ranks = _spread(np.geomspace(1, max(1, len(frequent)), _EXAMPLES) - 1, len(frequent))
    return [
        Example(
            frequent[rank],
            f"Number {rank + 1:,} by popularity",
            survey.model.related_queries(frequent[rank], _ENTRIES),
        )
        for rank in ranks
    ]


def heatmap(survey: Survey, store: Store) -> Heatmap | None:
    """The most liked items, in the order of an average-linkage tree. None if none are alike."""
    items = survey.by_popularity[:_HEATMAP_ITEMS]
    cells = similarities_among(survey.parts.item_neighbours, items)
    if not cells.any():
        return None
    distances = squareform(1 - cells, checks=False)
    order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    titles = _titles(store, survey.parts.items.keys(items[order].tolist()))
    return Heatmap(titles, cells[np.ix_(order, order)].tolist())


def _spread(wanted: np.ndarray, count: int) -> list[int]:
    """Ascending ranks below `count`, moved on where two would be the same."""
    steps = np.arange(len(wanted))
    ranks = np.maximum.accumulate(wanted.astype(int) - steps) + steps
    return ranks[ranks < count].tolist()


def _titles(store: Store, keys: list[str]) -> list[str]:
    titles = store.titles(keys)
    return [titles.get(key) or f"item {key}" for key in keys]
