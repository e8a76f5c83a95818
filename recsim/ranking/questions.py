"""Each question, written once for `Model` and `Recommender`."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from recsim.build.contents import BuildContents
from recsim.data.histories import NO_HISTORY, History
from recsim.data.ids import FROM_KEY, Id, fits, key_of, keys_of
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import InputError
from recsim.ranking import batches, lists
from recsim.ranking.batches import Audience
from recsim.ranking.exclusions import Exclusions
from recsim.ranking.rules import Boost, Ids, ListRules, Rules, Where
from recsim.ranking.searches import SearchQuestions
from recsim.ranking.view import BuildView
from recsim.ranking.visitors import Visit, visitor_history
from recsim.runtime.workers import Workers
from recsim.sources import Method

if TYPE_CHECKING:
    import pandas as pd

_FEW_USERS = 2_000  # Up to here, reading each one's history beats reading everyone's.


class Arm(NamedTuple):
    """Who answers a user in an experiment."""

    questions: Questions
    is_personal: bool
    record: Callable[[list[Scored]], None]


class Questions(SearchQuestions):
    """What a build can answer. A subclass says where histories and hidden items come from."""

    @abstractmethod
    def _history(
        self, view: BuildView, user_key: str, asked_about: Collection[str] = ()
    ) -> History:
        """Of the items that the build lacks, it need name only those `asked_about`."""

    @abstractmethod
    def _audience(self, view: BuildView, workers: Workers) -> tuple[Audience, np.ndarray]:
        """Everyone's history, and the rows of those who get a list."""

    def _arm(self, user: Id | None, placement: str) -> Arm | None:
        """None where this call takes part in no experiment."""
        return None

    @property
    def parts(self) -> BuildContents:
        """The build's arrays."""
        return self._view().parts

    def exclusions(self) -> Exclusions:
        """What has been hidden, blocked or erased."""
        return self._view().exclusions

    def recommend(
        self,
        user: Id | None = None,
        n: int = 10,
        allow: Ids = None,
        deny: Ids = None,
        where: Where = None,
        fallback: bool = True,
        method: Method = "items",
        *,
        history: Visit = None,
        max_per: Mapping[str, int] | None = None,
        offset: int = 0,
        include_seen: bool | None = None,
        boost: Boost = None,
        pin: Ids = None,
        placement: str | None = None,
    ) -> list[Scored]:
        """The best n items for a user, or for a visitor's `history`.

        A history is ids or (id, type) pairs, oldest first, or a mapping of ids to ratings.
        `allow`, `deny` and `where` filter before the cut. `max_per={"brand": 2}` caps each value
        of an attribute, and `offset` pages. `boost={"brand": {"acme": 1.5}}` multiplies scores,
        and `pin` puts items first. `include_seen=True` offers liked items again, and `False` only
        items that the user has never touched. A call that names its `placement` takes part in
        the running experiment.

        >>> [entry.id for entry in recsim.fit(ratings).recommend("cy")]
        ['stove', 'lamp']
        """
        arm = None if placement is None else self._arm(user, placement)
        asked, is_personal = arm[:2] if arm else (self, True)
        view = asked._view()
        fallback = fallback or not is_personal
        rules = Rules(view, n, allow, deny, where, fallback, max_per, offset, boost=boost, pin=pin)
        past = asked._asker(view, user, history, rules.unknown_allowed)
        if is_personal:
            entries = self._served(lists.recommend(rules, past, method, include_seen))
        else:
            entries = self._served(lists.bestsellers(rules, past, include_seen), unranked=True)
        if arm:
            arm.record(entries)
        return entries

    def similar_items(
        self,
        item: Id,
        n: int = 10,
        allow: Ids = None,
        deny: Ids = None,
        where: Where = None,
        fallback: bool = True,
        method: Method = "items",
        *,
        max_per: Mapping[str, int] | None = None,
        offset: int = 0,
        boost: Boost = None,
        pin: Ids = None,
    ) -> list[Scored]:
        """The n items most like this one, under the same rules as `recommend`.

        >>> recsim.fit(ratings).similar_items("tent", n=1)[0].id
        'stove'
        """
        view = self._view()
        rules = Rules(view, n, allow, deny, where, fallback, max_per, offset, boost=boost, pin=pin)
        return self._served(lists.similar_items(rules, key_of(item), method))

    def similar_users(self, user: Id, n: int = 10) -> list[Scored]:
        """Up to n users with the most similar histories.

        >>> recsim.fit(ratings).similar_users("bob")[0].id
        'ann'
        """
        view = self._view()
        return self._served(lists.similar_users(view, self._asker(view, user, None), n))

    def explain(
        self, user: Id | None, item: Id, method: Method = "items", *, history: Visit = None
    ) -> list[Scored]:
        """What each past item adds to the item's score, largest first.

        Hidden past items share one entry, whose id is None, and so does the item's popularity
        where that is the main reason. With `method="users"` the entries are the neighbours.

        >>> [entry.id for entry in recsim.fit(ratings).explain("cy", "stove")]
        ['tent']
        """
        view = self._view()
        return lists.explain(view, self._asker(view, user, history), key_of(item), method)

    def predict(self, user: Id | None, item: Id, *, history: Visit = None) -> float:
        """The rating that the user would give, within the scale. Unknown ids get a baseline.

        >>> 1 <= recsim.fit(recsim.demo.shop().ratings).predict("user-17", "sku-1") <= 5
        True
        """
        view = self._view()
        predictor = view.parts.need("ratings")
        past = self._asker(view, user, history)
        targets = np.array([view.item_position(key_of(item))], np.int32)
        return float(predictor.predict(past.user, past.items, past.values, targets)[0])

    def recommend_all(
        self,
        n: int = 10,
        *,
        users: Ids = None,
        allow: Ids = None,
        deny: Ids = None,
        where: Where = None,
        max_per: Mapping[str, int] | None = None,
        boost: Boost = None,
        pin: Ids = None,
        fallback: bool = True,
        method: Method = "items",
        threads: int | None = None,
        dask: Any = None,
    ) -> Iterator["pd.DataFrame"]:
        """Every user's list, as a stream of DataFrames: user, rank, item, score, source.

        With `users`, only theirs, in that order. An unknown one gets what `recommend` gives.

        >>> next(recsim.fit(ratings).recommend_all(n=1))["item"].tolist()
        ['lamp', 'stove']
        """
        view = self._view()
        rules = Rules(view, n, allow, deny, where, fallback, max_per, boost=boost, pin=pin)
        workers = Workers(threads, dask)
        if users is None:
            audience, rows = self._audience(view, workers.local)
            ids = batches.ids_at(audience.users, rows)
        else:
            keys, kind = list(dict.fromkeys(keys_of(users, "users"))), view.parts.users.kind
            named = [FROM_KEY[kind](key) if fits(key, kind) else key for key in keys]
            if len(keys) <= _FEW_USERS:
                view.source(method)
                rules.unknown_allowed = ()  # As in any batch.
                return batches.list_frames(
                    ("user", "item"),
                    named,
                    lambda user: lists.recommend(rules, self._asker(view, user, None), method),
                )
            audience, listed = self._audience(view, workers.local)
            rows, ids = audience.users.positions(keys), iter(named)
            rows[~np.isin(rows, listed)] = UNKNOWN
        blocks = batches.rank_in_blocks(rules, audience, rows, method, workers)
        return batches.recommendation_frames(blocks, ids, view, method)

    def similar_items_all(
        self, n: int = 10, *, method: Method = "items", **rules: Unpack[ListRules]
    ) -> Iterator["pd.DataFrame"]:
        """Every shown item's neighbours, as DataFrames: item, rank, neighbour, score, source.

        >>> len(next(recsim.fit(ratings).similar_items_all(n=1)))
        3
        """
        view = self._view()
        checked = Rules(view, n, **rules)
        ids = map(view.item_id, np.flatnonzero(view.shown).tolist())
        return batches.neighbour_frames(
            "item", ids, lambda item: lists.similar_items(checked, key_of(item), method)
        )

    def similar_users_all(self, n: int = 10) -> Iterator["pd.DataFrame"]:
        """Every user's neighbours, as DataFrames: user, rank, neighbour, score, source.

        >>> len(next(recsim.fit(ratings).similar_users_all(n=1)))
        3
        """
        view = self._view()
        view.parts.need("users")
        (users, histories, built_as), rows = self._audience(view, Workers())

        def neighbours(user: Id) -> list[Scored]:
            row = users.position(key_of(user))
            return lists.similar_users(
                view, histories.of(row, built_as.item(row), view.erased_users), n
            )

        return batches.neighbour_frames("user", users.ids(rows.tolist()), neighbours)

    def _asker(
        self, view: BuildView, user: Id | None, history: Visit, asked_about: Collection[str] = ()
    ) -> History:
        if history is not None:
            if user is not None:
                raise InputError("Give a user or a history, not both.")
            return visitor_history(view, history)
        if user is None or (key := key_of(user)) in view.parts.guests:
            return NO_HISTORY
        return self._history(view, key, asked_about)
