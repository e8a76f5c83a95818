"""A synthetic query log with planted topics, and the titles of its items.

A topic has three names and a few facets. A query is one of its topic's names, often with its
facet's word and a word that all topics use. Its clicks mostly go to its facet's items. Within a
visit, the next query is usually of the same topic, sometimes of a companion topic, and otherwise
of any.
"""

import numpy as np
import pandas as pd

NAMES, FACETS = 3, 5
QUERIES_PER_FACET, ITEMS_PER_FACET = 12, 6
SAME_FACET, SAME_TOPIC, COMPANION = 0.35, 0.35, 0.15
CLICK_RATE, STRAY_CLICKS = 0.65, 0.05
VISIT_GOES_ON = 0.6
START, DAYS = 1_700_000_000, 90

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aeiou"]


def planted_log(rows: int, topics: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Searches (query, item, user, time, results), and items (item, title).

    There are up to 60 queries and 30 items a topic.
    """
    random = np.random.default_rng(seed)
    texts, titles = _wording(random, topics)
    opens_visit = random.random(rows) > VISIT_GOES_ON
    opens_visit[0] = True
    visit = np.cumsum(opens_visit) - 1
    step = np.arange(rows) - np.flatnonzero(opens_visit)[visit]
    facet = _walk(random, step, topics)
    query = facet * QUERIES_PER_FACET + _skewed(random, QUERIES_PER_FACET, rows, 1.0)

    # Each query has its own favourite among the facet's items.
    item = (query + _skewed(random, ITEMS_PER_FACET, rows, 1.5)) % ITEMS_PER_FACET
    item += facet * ITEMS_PER_FACET
    stray = random.random(rows) < STRAY_CLICKS
    item[stray] = random.integers(len(titles), size=stray.sum())
    visits = visit[-1] + 1
    began = np.sort(random.integers(DAYS * 86_400, size=visits))
    searches = pd.DataFrame(
        {
            "query": pd.Categorical(texts)[query],
            "item": pd.Series(item, dtype="Int64").where(random.random(rows) < CLICK_RATE),
            "user": _skewed(random, max(rows // 8, 1), visits, 0.5)[visit],
            "time": START + began[visit] + 40 * step,
            "results": 20,
        }
    )
    return searches, pd.DataFrame({"item": range(len(titles)), "title": titles})


def _walk(random: np.random.Generator, step: np.ndarray, topics: int) -> np.ndarray:
    """The facet of each search, given its place in its visit."""
    topic = _skewed(random, topics, len(step), 0.8)
    facet = _skewed(random, FACETS, len(step), 0.7)
    companion = random.permutation(topics)
    move = np.cumsum([SAME_FACET, SAME_TOPIC, COMPANION]).searchsorted(random.random(len(step)))
    for place in range(1, step.max() + 1):
        here = np.flatnonzero(step == place)
        last = topic[here - 1]
        topic[here] = np.choose(move[here], [last, last, companion[last], topic[here]])
        facet[here] = np.where(move[here] == 0, facet[here - 1], facet[here])
    return topic * FACETS + facet


def _wording(random: np.random.Generator, topics: int) -> tuple[list[str], list[str]]:
    names = _made_up_words(random, topics * NAMES, syllables=4).reshape(topics, NAMES)
    facet_words = _made_up_words(random, 2_000, syllables=3)
    common = _made_up_words(random, 300, syllables=2)
    texts, titles = [], []
    for own in names:
        for facet, word in enumerate(random.choice(facet_words, FACETS, replace=False)):
            plain = [*own] if facet == 0 else []
            plain += [f"{word} {name}" for name in own]
            extras = random.choice(common, QUERIES_PER_FACET - len(plain), replace=False)
            texts += plain + [f"{extra} {word} {random.choice(own)}" for extra in extras]
            fillers = common[_skewed(random, len(common), 4 * ITEMS_PER_FACET, 1.0)].reshape(-1, 4)
            titles += [f"{word} {own[0]} {' '.join(filler)}".title() for filler in fillers]
    return texts, titles


def _made_up_words(random: np.random.Generator, count: int, syllables: int) -> np.ndarray:
    base = len(_SYLLABLES)
    numbers = random.choice(base**syllables, count, replace=False)
    digits = numbers[:, None] // base ** np.arange(syllables) % base
    return np.array(["".join(word) for word in np.array(_SYLLABLES)[digits]], object)


def _skewed(random: np.random.Generator, choices: int, size: int, power: float) -> np.ndarray:
    """Draws in which choice r is as likely as 1 / (r + 1)^power."""
    reach = np.cumsum(np.arange(1, choices + 1) ** -power)
    return reach.searchsorted(random.random(size) * reach[-1])
