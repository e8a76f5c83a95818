"""Ratings and events as one log, from which any rows can be held out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsim.build.fitting import prepare
from recsim.build.interactions import over_same_ids
from recsim.config import Config
from recsim.data.activity import POSITIVE, Kinds
from recsim.data.events import KNOWN_TYPES, PURCHASE, EventLog, type_named
from recsim.data.feedback import infer_feedback
from recsim.data.ratings import Ratings
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.sources.blend.fitting import goal_of

RATING = -1  # In place of a type.


@dataclass(frozen=True, eq=False)
class JointLog:
    """A row a rating or an event, in the columns of an `EventLog`, none of which is None."""

    users: Vocabulary
    items: Vocabulary
    types: list[str]
    user: np.ndarray  # ABSENT for a guest, also one who has an id of `anonymous_users`.
    item: np.ndarray
    type: np.ndarray
    time: np.ndarray
    order: np.ndarray
    session: np.ndarray
    amount: np.ndarray  # A rating's value, or an event's quantity.

    def __len__(self) -> int:
        return len(self.item)

    def take(self, rows: np.ndarray) -> JointLog:
        columns = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **{name: own[rows] for name, own in columns.items()})  # type: ignore[arg-type]

    def pairs(self) -> np.ndarray:
        """One int64 for each row's user and item. It is negative for a guest."""
        return self.user.astype(np.int64) << 32 | self.item

    def visits(self) -> np.ndarray:
        """Each row's session, or else its order, or else ABSENT."""
        return np.where(self.session == ABSENT, self.order, self.session)

    def aims_at(self, goal: str | None) -> np.ndarray:
        """Which rows are of this type or, for None, are ratings or positive events."""
        if goal is not None:
            return np.array([*(name == goal for name in self.types), False])[self.type]
        kinds = Kinds(infer_feedback(np.empty(0))).of_types(self.types)
        return np.append(POSITIVE >> kinds.astype(np.int64) & 1 > 0, True)[self.type]


@dataclass(frozen=True, eq=False)
class Dataset:
    ratings: Ratings
    events: EventLog | None
    config: Config

    def __len__(self) -> int:
        return len(self.ratings) + len(self.events or ())

    @cached_property
    def log(self) -> JointLog:
        """The ratings, and then the events."""
        ratings, events = over_same_ids(self.ratings, self.events)

        def column(of_ratings: np.ndarray | None, name: str, missing: np.generic) -> np.ndarray:
            parts = (of_ratings, len(ratings)), (getattr(events, name, None), len(events or ()))
            first, second = (np.broadcast_to(missing, n) if c is None else c for c, n in parts)
            return np.append(first, second) if ratings and events else second if events else first

        user = column(ratings.user_of_entries(), "user", np.int32(ABSENT))
        guests = ratings.users.positions(self.config.events.guests())
        return JointLog(
            ratings.users,
            ratings.items,
            events.types if events else list(KNOWN_TYPES),
            np.where(np.isin(user, guests[guests != UNKNOWN]), np.int32(ABSENT), user),
            column(ratings.indices, "item", np.int32(UNKNOWN)),
            column(None, "type", np.int16(RATING)),
            column(ratings.times, "time", np.int64(NO_TIME)),
            column(None, "order", np.int64(ABSENT)),
            column(None, "session", np.int64(ABSENT)),
            column(ratings.values, "quantity", np.float32(np.nan)),
        )

    @cached_property
    def goal(self) -> str | None:
        """The type that a build of all this would aim at. None for every like or positive event."""
        if self.events is None:
            return None
        data = prepare(self.ratings, self.config.updated(items={}), events=self.events)
        usual = {POSITIVE: None, 1 << PURCHASE: "purchase"}
        return usual.get(goal_of(data), type_named(self.config.events.goal or ""))

    def subset(self, keep: np.ndarray) -> Dataset:
        """The log's rows under a mask, with no trace of the others, even among the ids."""
        ratings = self.ratings.subset(keep[: len(self.ratings)])
        users, _ = _narrowed(ratings.users, np.flatnonzero(np.diff(ratings.indptr)))
        items, indices = _narrowed(ratings.items, ratings.indices)
        timed = ratings.times is not None and ratings.times.max(initial=NO_TIME) != NO_TIME
        ratings = replace(
            ratings,
            users=users,
            items=items,
            indptr=np.unique(ratings.indptr),
            indices=indices,
            times=ratings.times if timed else None,
        )
        if not (events := self.events and self.events.subset(keep[len(self.ratings) :])):
            return Dataset(ratings, None, self.config)
        users, user = _narrowed(events.users, events.user)
        items, item = _narrowed(events.items, events.item)
        events = replace(events, users=users, items=items, user=user, item=item)
        return Dataset(ratings, events, self.config)


def moved(positions: np.ndarray, source: Vocabulary, destination: Vocabulary) -> np.ndarray:
    """The same ids' positions in another vocabulary, or UNKNOWN."""
    used, places = _used(source, positions)
    found = destination.positions(source.keys(used.tolist()))
    return np.append(found, np.int32(UNKNOWN))[places]


def _narrowed(vocabulary: Vocabulary, positions: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    used, places = _used(vocabulary, positions)
    if len(used) < len(vocabulary):
        vocabulary, _ = Vocabulary.of(vocabulary.keys(used.tolist()), vocabulary.kind)
    return vocabulary, places


def _used(vocabulary: Vocabulary, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions, and each one's place among them. -1 stays -1."""
    is_used = np.zeros(len(vocabulary) + 1, bool)
    is_used[positions] = True
    places = np.cumsum(is_used, dtype=np.int32) - np.int32(1)
    places[-1] = UNKNOWN
    return np.flatnonzero(is_used[:-1]), places[positions]
