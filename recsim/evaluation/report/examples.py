"""The report's example pages, by title. They are picked by rule, so the weak ones show too."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recsim.data.activity import RATINGS
from recsim.data.events import CART, PURCHASE, REFUND, VIEW, WISHLIST
from recsim.data.histories import History
from recsim.data.ids import Id, key_of
from recsim.data.scored import Scored
from recsim.evaluation.report.survey import Survey
from recsim.evaluation.report.words import Words
from recsim.model import Model
from recsim.store.store import Store

_ENTRIES = 5
_LONGEST_TITLE = 100
# How far along the order of activity or of popularity each example sits.
_USERS = {
    "A {user} with little history": 0.1,
    "A typical {user}": 0.5,
    "A very active {user}": 0.95,
}
_ITEM_DEPTHS = (0, 0.02, 0.2, 0.6)
_QUERY_DEPTHS, _DEEPEST_QUERY = (0, 0.02, 0.2, 0.9), 500
# What a user did with an item, the most telling first.
_DEEDS = {
    PURCHASE: "bought",
    REFUND: "ordered",
    WISHLIST: "saved",
    CART: "almost bought",
    VIEW: "viewed",
}
_MATCHES = {
    "content": "Similar title or attributes",
    "popular": "Popular, to fill the list",
    "text": "Similar words",
}


class Entry(NamedTuple):
    title: str
    reason: str
    cause: str = ""  # A title that ends the reason.


class Example(NamedTuple):
    heading: str
    remark: str
    entries: list[Entry]


class ExamplePages:
    def __init__(self, survey: Survey, store: Store, words: Words) -> None:
        self._survey, self._store, self._words = survey, store, words
        self._model = Model(survey.parts, survey.view.exclusions)

    def for_users(self) -> list[Example]:
        """Real users' lists, which say no more of them than the reasons do."""
        parts, words, users = self._survey.parts, self._words, self._survey.users
        if not len(users):
            return []
        users = users[np.diff(parts.histories.indptr)[users].argsort(kind="stable")]
        examples = []
        for heading, rank in zip(_USERS, _ranks(_USERS.values(), len(users)), strict=False):
            history = self._survey.view.stored_history(key := parts.users.key(users[rank]))
            listed, count = self._model.recommend(key, _ENTRIES), len(history.items)
            remark = f"Has {count:,} {words.item}{'s' * (count != 1)} in their history"
            pages = [(heading.format(user=words.user), remark, listed)]
            if any(entry.source == "again" for entry in listed):
                new = self._model.recommend(key, _ENTRIES, include_seen=False)
                pages.append((f"The same {words.user}", "Only what is new to them", new))
            examples += [
                Example(name, remark, [self._explained(entry, key, history) for entry in entries])
                for name, remark, entries in pages
            ]
        popular = [
            Entry(self.title(e.id), "Popular") for e in self._model.recommend(None, _ENTRIES)
        ]
        return [*examples, Example("A first-time visitor", "Nothing is known of them", popular)]

    def for_items(self) -> list[Example]:
        parts, items = self._survey.parts, self._survey.by_popularity
        examples = []
        for rank in _ranks(_ITEM_DEPTHS, len(items)):
            key = parts.items.key(items[rank])
            entries = [
                Entry(self.title(id_), _MATCHES.get(source, ""))
                for id_, _, source in self._model.similar_items(key, _ENTRIES)
            ]
            remark = f"Number {rank + 1:,} of {len(items):,} by popularity"
            examples.append(Example(self.title(key), remark, entries))
        return examples

    def for_searches(self) -> list[Example]:
        if (related := self._survey.parts.related) is None:
            return []
        blocked = self._survey.view.exclusions.blocked
        frequent = related.most_popular(_DEEPEST_QUERY, blocked=blocked)
        return [
            Example(
                _shortened(frequent[rank]),
                f"Number {rank + 1:,} by popularity",
                [
                    Entry(_shortened(str(query)), _MATCHES.get(source, ""))
                    for query, _, source in self._model.related_queries(frequent[rank], _ENTRIES)
                ],
            )
            for rank in _ranks(_QUERY_DEPTHS, len(frequent))
        ]

    def title(self, item: Id) -> str:
        key = key_of(item)
        return _shortened(self._store.titles([key]).get(key) or f"{self._words.item} {key}")

    def _explained(self, entry: Scored, user: str, history: History) -> Entry:
        title = self.title(entry.id)
        if entry.source == "again":
            deed, times = self._deed(history, entry.id)
            return Entry(title, f"They {deed} it {f'{times:,} times ' * (times > 1)}before")
        reasons = self._model.explain(user, entry.id)
        if entry.source == "popular" or not reasons or reasons[0].source == "popular":
            return Entry(title, "Popular")
        if (cause := reasons[0].id) is None:
            return Entry(title, "Because of something that is no longer shown")
        return Entry(title, f"Because they {self._deed(history, cause)[0]}", self.title(cause))

    def _deed(self, history: History, item: Id) -> tuple[str, int]:
        """What the user did with the item, and on how many occasions."""
        activity = history.activity.take(np.zeros(1, np.int64))
        own = activity.subset(activity.items == self._survey.view.item_position(key_of(item)))
        for kind, deed in _DEEDS.items():
            if kind in own.kinds:
                return deed, len(np.unique(own.seconds[own.kinds == kind]))
        is_rated = own.has_kind(RATINGS).any() and self._survey.parts.feedback.kind == "stars"
        return "liked" if is_rated or self._words.rows == "ratings" else "chose", 1


def _ranks(depths: Iterable[float], count: int) -> list[int]:
    """Ascending ranks below `count`, moved on where two would be the same."""
    wanted = (np.fromiter(depths, float) * count).astype(int)
    steps = np.arange(len(wanted))
    ranks = np.maximum.accumulate(wanted - steps) + steps
    return ranks[ranks < count].tolist()


def _shortened(title: str) -> str:
    return title if len(title) <= _LONGEST_TITLE else title[: _LONGEST_TITLE - 1] + "…"
