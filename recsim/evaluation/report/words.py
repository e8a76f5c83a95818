"""The data's own words: orders and customers, or ratings and users."""

import re
from typing import NamedTuple

import numpy as np

from recsim.build.contents import BuildContents
from recsim.data.events import PURCHASE, REFUND
from recsim.evaluation.result import Evaluation

_RIVALS = {
    "all-time bestsellers": "the all-time {popular}",
    "recent bestsellers": "the recent {popular}",
    "plain cosine": "plain “people who {chose} this also {chose}”",
    "the user's most frequent items": "each {user}'s own most frequent {item}s",
    "the user's most recent items": "each {user}'s own most recent {item}s",
}
_TESTS = {
    "order": "the next order of {count:,} {user}s",
    "session": "the next steps in the visits of {count:,} people",
    "newest": "what {count:,} {user}s {chose} last",
    "time": "what {count:,} {user}s {chose} after a certain date",
    "random": "a random fifth of what {count:,} {user}s {chose}",
}


class Words(NamedTuple):
    user: str
    item: str
    rows: str
    chose: str
    popular: str

    def rival(self, name: str) -> str:
        return _RIVALS.get(name, name).format(**self._asdict())

    def held_out(self, result: Evaluation) -> str:
        return _TESTS[result.split].format(count=result.counts["test_users"], **self._asdict())

    def restated(self, sentence: str) -> str:
        """One of recsim's own sentences. What it quotes stays as it is."""
        if self.item == "item":
            return sentence
        own = {"user": self.user, "item": self.item, "n item": f" {self.item}"}
        pattern = r'"[^"]*"|(?:(?<=\b[Aa])n item|\b(?:user|item))(?=s?\b)'
        return re.sub(pattern, lambda found: own.get(found[0], found[0]), sentence)


def words_for(parts: BuildContents, has_events: bool, goal: str | None) -> Words:
    if not has_events:
        if parts.feedback.kind in ("stars", "thumbs"):
            return Words("user", "item", "ratings", "liked", "favourites")
        return Words("user", "item", "interactions", "chose", "favourites")
    # A build with a named measure keeps only its commonest kind.
    kinds = {parts.kinds.usual, *np.flatnonzero(np.bincount(parts.histories.activity.kinds))}
    if PURCHASE not in kinds:
        return Words("user", "item", "events", "chose", "favourites")
    rows = "order lines" if kinds <= {PURCHASE, REFUND} else "events"
    chose = "chose" if rows == "events" and goal != "purchase" else "bought"
    return Words("customer", "product", rows, chose, "bestsellers")


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
