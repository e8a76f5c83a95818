"""What recsim asks about a source's columns, where any guess could give wrong results."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import Any

from recsim.data.cells import is_number, is_time, shown
from recsim.data.events import KNOWN_TYPES, type_named
from recsim.data.spelling import is_missing
from recsim.errors import InputError
from recsim.files.columns.subjects import COUNTS, EVENTS, RATINGS, Ranks, Subject, plain

Sample = Callable[[int], Sequence[Any]]  # The first cells of the column at a place.

_SAMPLED_CELLS = 50_000  # Over all columns.
_FLAGS = frozenset(["0", "1", "true", "false", "t", "f", "yes", "no", "y", "n"])
# Numbers that often stand beside ratings, and that nobody would take for one.
_NEVER_RATINGS = (
    *("id", "index", "unnamed0", "no", "number", "code", "zip", "phone"),
    *("price", "cost", "total", "amount", "discount", "age", "year", "row"),
    *("tenant", "shop", "store"),
)
_MONEY = (frozenset(["amount", "total", "revenue", "sales", "spend", "paid", "cost"]),)
_STARS = RATINGS.roles["rating"][:2]
_READ_AS_EVENTS = "Read it with add_events, `recsim import events` or fit(None, events=...)."


class ColumnQuestions:
    """`roles` are the places found so far; `settled` are the roles that the caller decided."""

    def __init__(
        self,
        names: list[str],
        roles: dict[str, int],
        settled: Collection[str],
        sample: Sample,
        origin: str,
    ) -> None:
        self._names, self._roles, self._settled = names, roles, settled
        most = max(_SAMPLED_CELLS // max(len(names), 1), 5)
        self._sample, self._origin = cache(lambda at: sample(at)[:most]), origin
        self._plain = list(map(plain, names))

    def choice(self, role: str, rivals: list[int], preface: str = "") -> InputError:
        names = [shown(self._names[at]) for at in rivals]
        both = f"{'both ' * (len(names) == 2)}{', '.join(names[:-1])} and {names[-1]}"
        example = rivals[0] + 1 if names[0] == names[1] else names[-1]
        return InputError(
            f"{self._origin}: {preface}{both} could be the {role}. "
            f'Choose with columns={{"{role}": {example}}}.'
        )

    def ask_for_missing(self, subject: Subject) -> None:
        missing = [role for role in subject.required if role not in self._roles]
        if subject is EVENTS and self._roles.keys().isdisjoint(["user", "order", "session"]):
            missing.append("user, order or session")
        for role in missing:
            raise InputError(
                f"{self._origin} has no {role} column among {listed(self._names)}. "
                f'Say which it is with columns={{"{role.partition(",")[0]}": "its name"}}.'
            )

    def ask_about_dropped(self, subject: Subject) -> None:
        """A column of unknown name may fill an open role: without it, results are wrong."""
        if "item" in self._roles and "item" not in self._settled:
            self._refuse_flags_as_items(self._roles["item"])
        roles = subject.roles.keys() | subject.qualifiers.keys()
        open_roles = roles - self._roles.keys() - set(self._settled)
        if "type" in self._roles:
            open_roles.discard("status")
        for role, looks_so in _LOOKS.items():
            for at in self._free() if role in open_roles else ():
                if (self._names[at] or at) and looks_so(self._names[at], self._sample(at)):
                    raise self._doubt(role, at)
        if open_roles >= {"type", "order", "quantity", "price", "line_total"}:
            # All of these rows would be views.
            for at in self._named(_MONEY):
                raise self._doubt("price", at)
            for at in self._named(_STARS):
                raise InputError(
                    f"{self._origin}: column {shown(self._names[at])} holds ratings, which events "
                    "don't have. Read it with add_ratings or `recsim import ratings`, or make "
                    'each row a view with columns={"type": None}.'
                )

    def refuse_event_log(self) -> None:
        """As ratings, a log would lose its types and repeats, and refunds would be dislikes."""
        if "rating" in self._settled:
            return
        if self._named(_STARS):  # Reviews may well name their order, or a film's type.
            for at in self._named(EVENTS.roles["type"]):
                if len(_types_in(self._sample(at))) > 1:
                    raise self._event_log(at)
            return
        types = self._named(EVENTS.roles["type"])
        signs = [at for at in types if self._plain[at] != "type" or _types_in(self._sample(at))]
        signs += self._named(EVENTS.roles["quantity"])
        items = [] if "item" in self._settled else self._named(EVENTS.roles["item"][:1])
        if orders := self._named(EVENTS.roles["order"]):
            signs += self._named((COUNTS, *EVENTS.qualifiers["status"])) + orders * (len(items) > 1)
        if not self._named(RATINGS.roles["user"]) and "user" not in self._settled:
            signs += orders + self._named(EVENTS.roles["session"])
        if signs and len(items) > 1:
            preface = f"these are events, not ratings. {_READ_AS_EVENTS} There, "
            raise self.choice("item", items, preface)
        for at in signs:
            raise self._event_log(at)
        self.refuse_types_at(at for at in self._free() if not self._named(_ANY_RATINGS_NAME, [at]))

    def refuse_types_at(self, places: Iterable[int]) -> None:
        for at in places:
            cells = self._sample(at)
            if _are_types("", cells) and not nearly_all(is_number, cells):  # Thumbs are numbers.
                raise self._event_log(at)

    def _event_log(self, at: int) -> InputError:
        name = shown(self._names[at])
        counts = self._plain[at] in COUNTS or self._named(EVENTS.roles["quantity"], [at])
        return InputError(
            f"{self._origin}: column {name} shows that these are events, not ratings. "
            f"{_READ_AS_EVENTS} To keep just one row for each user and item, as a rating, say "
            f'columns={{"rating": {name if counts else None}}}.'
        )

    def _doubt(self, role: str, at: int) -> InputError:
        name = self._names[at]
        return InputError(
            f"{self._origin}: column {shown(name)} may be the {role}, but its name doesn't say so. "
            f'Use it with columns={{"{role}": {shown(name or at + 1)}}}, or leave it out '
            f'with columns={{"{role}": None}}.'
        )

    def _refuse_flags_as_items(self, at: int) -> None:
        """As ids, "true" and "false" would be two items that tie all queries together."""
        if self._plain[at] not in ("click", "clicked"):
            return
        cells = {str(c).lower().removesuffix(".0") for c in self._sample(at) if not is_missing(c)}
        if cells <= _FLAGS and cells - {"1"}:
            name = shown(self._names[at])
            raise InputError(
                f"{self._origin}: column {name} seems to say whether there was a click, and not on "
                'what. Leave it out with columns={"item": None, "count": None}, or, if it holds '
                f'item ids, say columns={{"item": {name}}}.'
            )

    def _free(self) -> list[int]:
        return [at for at in range(len(self._names)) if at not in self._roles.values()]

    def _named(self, ranks: Ranks, places: list[int] | None = None) -> list[int]:
        return [at for at in places or self._free() if any(self._plain[at] in r for r in ranks)]


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(shown, names[:30])) or "(none)"


def nearly_all(test: Callable[[Any], object], cells: Sequence[Any]) -> bool:
    """So that a bad cell or two can't hide what a column is."""
    filled = [cell for cell in cells if not is_missing(cell)]
    failed = 0
    for cell in filled:
        if (failed := failed + (not test(cell))) >= 0.2 * len(filled):
            return False
    return bool(filled)


def _types_in(cells: Sequence[Any]) -> set[str]:
    return {type_named(cell) for cell in cells if isinstance(cell, str)}.intersection(KNOWN_TYPES)


def _may_be_values(name: str) -> bool:
    words = name.replace("Id", "_id").replace("ID", "_id").lower().replace(" ", "_").split("_")
    return plain(name) not in _NEVER_RATINGS and plain(words[-1]) not in _NEVER_RATINGS


def _are_times(name: str, cells: Sequence[Any]) -> bool:
    return _may_be_values(name) and nearly_all(is_time, cells)


def _are_ratings(name: str, cells: Sequence[Any]) -> bool:
    return _may_be_values(name) and nearly_all(is_number, cells) and not nearly_all(is_time, cells)


def _are_types(name: str, cells: Sequence[Any]) -> bool:
    return sum(bool(_types_in([cell])) for cell in cells) > len(cells) / 2


def _are_statuses(name: str, cells: Sequence[Any]) -> bool:
    return "refund" in _types_in(cells)  # A word such as cancelled or returned.


_LOOKS = {"time": _are_times, "rating": _are_ratings, "type": _are_types, "status": _are_statuses}
_ANY_RATINGS_NAME = tuple(rank for ranks in RATINGS.roles.values() for rank in ranks)
