"""Which column is which: by the caller's word, by name, or else by place."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recsim.data.cells import is_number, is_time, shown
from recsim.errors import InputError, LimitError
from recsim.files.columns.questions import ColumnQuestions, Sample, listed, nearly_all
from recsim.files.columns.subjects import EVENTS, ITEMS, KNOWN_EXPORTS, RATINGS, Subject, plain
from recsim.files.options import ReadOptions

SAMPLE_ROWS = 200
MAX_COLUMNS = 16_384  # As many as a spreadsheet has.

_CLOCK = re.compile(r"\d\d?:\d\d[\d:.]*( ?[AaPp][Mm])?")


class Layout(NamedTuple):
    names: list[str]  # Of all columns.
    roles: dict[str, int]  # Which is the user, the item and so on; and each attribute, by name.


class Reading:
    """What a source is read as, and how.

    Ratings that are `imported` must not be an event log, nor several shops'. The application's
    own table is taken as it is.
    """

    def __init__(self, subject: Subject, options: ReadOptions, *, imported: bool = False) -> None:
        self.subject, self.options, self._imported = subject, options, imported
        qualifiers = subject.qualifiers if imported or subject is EVENTS else {}
        self._ranks = subject.roles | qualifiers
        self.chosen = options.columns if isinstance(options.columns, Mapping) else {}
        self.keys_seen: dict[Any, None] = {}  # In rows that are mappings.
        for role in self.chosen.keys() - self._ranks.keys():
            raise InputError(
                f"columns: {subject.name} have no {shown(role)}. The keys are "
                f'{", ".join(self._ranks)}, as in {{"{subject.required[0]}": "your column"}}.'
            )

    def known_roles(self, names: Sequence[Any]) -> set[str]:
        """The roles that these names could fill."""
        present = {plain(name) for name in names[:MAX_COLUMNS] if isinstance(name, str)}
        named = {role: [{plain(own)}] for role, own in self.chosen.items() if isinstance(own, str)}
        ranks = self.subject.roles | named
        return {role for role in ranks if any(rank & present for rank in ranks[role])}

    def suffice(self, names: Sequence[Any]) -> bool:
        known = self.known_roles(names)
        return known >= {*self.subject.required} and len(known) >= self.subject.least_columns

    def layout(self, names: Sequence[Any] | int, sample: Sample, origin: str) -> Layout:
        """Where the columns have no names, give their number. `origin` opens each message."""
        width, given = names if isinstance(names, int) else len(names), self.options.columns
        check_width(width, origin)
        if isinstance(given, Sequence) and len(names := given) < width:
            raise InputError(
                f"{origin} has {width} columns, and columns= names {len(given)}. "
                'Name each one; "" leaves one out.'
            )
        own = [f"column{at + 1}" for at in range(width)] if isinstance(names, int) else names
        own = ["" if name is None else str(name) for name in own]
        roles = {r: _place_of(at, own, origin) for r, at in self.chosen.items() if at is not None}
        layout = Layout(own, roles)
        questions = ColumnQuestions(own, roles, self.chosen.keys(), sample, origin)
        if isinstance(names, int):
            self._fill_by_place(layout, sample, origin)
            questions.ask_for_missing(self.subject)
        else:
            if self.subject is RATINGS and self._imported and not isinstance(given, Sequence):
                questions.refuse_event_log()
            self._fill_by_name(layout, sample, questions)
            questions.ask_for_missing(self.subject)
            questions.ask_about_dropped(self.subject)
        return Layout(own, roles | _attributes(layout)) if self.subject is ITEMS else layout

    def _fill_by_name(self, layout: Layout, sample: Sample, questions: ColumnQuestions) -> None:
        (names, roles), ranks, events = layout, dict(self._ranks), self.subject is EVENTS
        free = {at: plain(name) for at, name in enumerate(names) if at not in roles.values()}
        for marks, own_ranks in KNOWN_EXPORTS if events else ():
            ranks |= own_ranks if marks <= set(map(plain, names)) else {}

        def fill(role: str) -> None:
            by_rank = ([at for at in free if free[at] in rank] for rank in ranks[role])
            found = next(filter(None, by_rank), [])
            if events and len(found) > 1:
                exact = [at for at in found if names[at] == role]
                found = exact or (found if role in ("user", "item") else found[:1])
            if len(found) > 1:
                raise questions.choice(role, found)
            if found:
                roles[role] = found[0]
                del free[found[0]]

        for role in ranks:
            if role not in self.chosen:
                fill(role)
        if not events:
            return
        if "time" in roles and nearly_all(_is_clock, sample(roles["time"])):
            roles["clock"] = roles["time"]
            fill("time")
        if "visitor" in roles and "visitor" not in self.chosen:
            if "user" not in roles and "user" not in self.chosen:
                roles["user"] = roles.pop("visitor")
            elif "type" not in roles and plain(names[roles["visitor"]]) == "deviceid":
                del roles["visitor"]  # Among order lines, a device is the shop's own till.
        if "line_total" in roles and "price" in roles:
            del roles["line_total"]

    def _fill_by_place(self, layout: Layout, sample: Sample, origin: str) -> None:
        subject = self.subject
        roles = [role for role in subject.roles if role not in self.chosen]
        free = [at for at in range(len(layout.names)) if at not in layout.roles.values()]
        third = sample(2) if len(free) > 2 and not self.chosen else []
        if subject in (RATINGS, EVENTS) and nearly_all(is_time, third):
            roles[2:4] = roles[3], roles[2]
        # A number in the place of the type could be a rating, a quantity or a category.
        unclear = subject is EVENTS and roles[2:3] == ["type"] and nearly_all(_is_figure, third)
        if subject is EVENTS and not self.chosen and len(free) > 2:
            unclear |= nearly_all(lambda cell: is_time(cell) and not is_number(cell), sample(1))
        if unclear or (not self.chosen and subject is not ITEMS and len(free) > len(roles)):
            raise InputError(
                f"{origin} has {len(free)} columns and no header, but {subject.name} are "
                f"{', '.join(subject.roles)}. Say which is which, as in "
                f'columns={{"{next(iter(subject.roles))}": 1, "item": 2}}.'
            )
        if subject is RATINGS and self._imported and not self.chosen:
            ColumnQuestions(layout.names, {}, (), sample, origin).refuse_types_at(free[2:])
        if not layout.roles.keys() >= {*subject.required}:
            layout.roles.update(zip(roles, free, strict=False))
        for role, at in layout.roles.items():
            layout.names[at] = role


def check_width(width: int, origin: str) -> None:
    if width > MAX_COLUMNS:
        raise LimitError(
            f"{origin} has {width:,} columns, past the limit of {MAX_COLUMNS:,}. "
            "Put each rating, event or item on a row of its own."
        )


def _is_clock(cell: object) -> bool:
    return isinstance(cell, str) and _CLOCK.fullmatch(cell) is not None


def _is_figure(cell: object) -> bool:
    return is_number(cell) and not str(cell).isalpha()  # "like" reads as a number too.


def _attributes(layout: Layout) -> dict[str, int]:
    """The columns that have a name and no role."""
    places: dict[str, int] = {}
    for at, name in enumerate(layout.names):
        if name and at not in layout.roles.values():
            if name in layout.roles:  # Another column was chosen for that role.
                name = f"{name}_{at + 1}"
            if places.setdefault(name, at) != at or not name.isprintable():
                raise InputError(f"The column {shown(name)} is repeated or unprintable. Rename it.")
    return places


def _place_of(column: str | int, names: list[str], origin: str) -> int:
    if isinstance(column, int):
        found = [column - 1] if 1 <= column <= len(names) else []
    else:
        found = [at for at, name in enumerate(names) if name == column]
        found = found or [at for at, name in enumerate(names) if plain(name) == plain(column)]
    if len(found) != 1:
        raise InputError(
            f"{origin} has {'more than one' if found else 'no'} column {shown(column)}. "
            f"Its columns, counted from 1, are {listed(names)}."
        )
    return found[0]
