"""Which column is which: by the caller's word, by name, or else by place."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from recsim.data.cells import is_number, is_time, shown
from recsim.data.spelling import is_missing
from recsim.errors import InputError
from recsim.files.columns.subjects import ITEMS, RATINGS, Subject, plain
from recsim.files.options import ReadOptions

SAMPLE_ROWS = 200
Sample = Callable[[int], Sequence[Any]]  # The first cells of the column at a place.

_FLAGS = frozenset(["0", "1", "true", "false", "t", "f", "yes", "no", "y", "n"])
# Numbers that often stand beside ratings, and that nobody would take for one.
_NEVER_RATINGS = (
    *("id", "index", "unnamed0", "no", "number", "code", "zip", "phone"),
    *("price", "cost", "total", "amount", "discount", "age", "year", "row"),
)


class Layout(NamedTuple):
    names: list[str]  # Of all columns.
    roles: dict[str, int]  # Which is the user, the item and so on; and each attribute, by name.


class Reading:
    """What a source is read as, and how."""

    def __init__(self, subject: Subject, options: ReadOptions) -> None:
        self.subject, self.options = subject, options
        self.chosen = options.columns if isinstance(options.columns, Mapping) else {}
        for role in self.chosen.keys() - subject.roles.keys():
            raise InputError(
                f"columns: {subject.name} have no {shown(role)}. The keys are "
                f'{", ".join(subject.roles)}, as in {{"{subject.required[0]}": "your column"}}.'
            )

    def known_roles(self, names: Sequence[Any]) -> set[str]:
        """The roles that these names could fill."""
        present = {plain(name) for name in names if isinstance(name, str)}
        named = {role: [{plain(own)}] for role, own in self.chosen.items() if isinstance(own, str)}
        ranks = self.subject.roles | named
        return {role for role in ranks if any(rank & present for rank in ranks[role])}

    def suffice(self, names: Sequence[Any]) -> bool:
        return self.known_roles(names) >= {*self.subject.required}

    def layout(self, names: Sequence[Any] | int, sample: Sample, origin: str) -> Layout:
        """Where the columns have no names, give their number. `origin` opens each message."""
        width, given = names if isinstance(names, int) else len(names), self.options.columns
        if isinstance(given, Sequence) and len(names := given) < width:
            raise InputError(
                f"{origin} has {width} columns, and columns= names {len(given)}. "
                'Name each one; "" leaves one out.'
            )
        own = [f"column{at + 1}" for at in range(width)] if isinstance(names, int) else names
        own = ["" if name is None else str(name) for name in own]
        roles = {r: _place_of(at, own, origin) for r, at in self.chosen.items() if at is not None}
        layout = Layout(own, roles)
        left = [role for role in self.subject.roles if role not in self.chosen]
        if isinstance(names, int):
            self._fill_by_place(layout, left, sample, origin)
        else:
            self._fill_by_name(layout, left, origin)
        for role in self.subject.required:
            if role not in roles:
                raise InputError(
                    f"{origin} has no {role} column among {listed(own)}. "
                    f'Say which it is with columns={{"{role}": "its name"}}.'
                )
        for role in () if isinstance(names, int) else reversed(left):
            if role == "item" and role in roles:
                _refuse_flags_as_items(roles["item"], own, sample, origin)
            if role in ("time", "rating") and role not in roles:
                _refuse_to_drop(role, layout, sample, origin)
        return Layout(own, roles | _attributes(layout)) if self.subject is ITEMS else layout

    def _fill_by_name(self, layout: Layout, roles: list[str], origin: str) -> None:
        names = layout.names
        free = {at: plain(name) for at, name in enumerate(names) if at not in layout.roles.values()}
        for role in roles:
            by_rank = ([at for at in free if free[at] in rank] for rank in self.subject.roles[role])
            if len(found := next(filter(None, by_rank), [])) > 1:
                one, other = shown(names[found[0]]), shown(names[found[1]])
                raise InputError(
                    f"{origin}: both {one} and {other} could be the {role}. "
                    f'Choose with columns={{"{role}": {found[0] + 1 if one == other else one}}}.'
                )
            if found:
                layout.roles[role] = found[0]
                del free[found[0]]

    def _fill_by_place(self, layout: Layout, roles: list[str], sample: Sample, origin: str) -> None:
        subject = self.subject
        free = [at for at in range(len(layout.names)) if at not in layout.roles.values()]
        if not self.chosen and subject is not ITEMS and len(free) > len(roles):
            raise InputError(
                f"{origin} has {len(free)} columns and no header, but {subject.name} are "
                f"{', '.join(roles)}. Say which is which, as in "
                f'columns={{"{subject.required[0]}": 1, "item": 2}}.'
            )
        if not self.chosen and subject is RATINGS and len(free) > 2 and _all(is_time, sample(2)):
            roles = ["user", "item", "time", "rating"]
        if not layout.roles.keys() >= {*subject.required}:
            layout.roles.update(zip(roles, free, strict=False))
        for role, at in layout.roles.items():
            layout.names[at] = role


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(shown, names[:30])) or "(none)"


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


def _all(test: Callable[[object], bool], cells: Sequence[Any]) -> bool:
    """Nearly all, so that a bad cell or two can't hide what a column is."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return sum(map(test, filled)) > 0.8 * len(filled)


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


def _refuse_flags_as_items(at: int, names: list[str], sample: Sample, origin: str) -> None:
    """As ids, "true" and "false" would be two items that tie all queries together."""
    if plain(names[at]) not in ("click", "clicked"):
        return
    cells = {str(cell).lower().removesuffix(".0") for cell in sample(at) if not is_missing(cell)}
    if cells <= _FLAGS and cells - {"1"}:
        raise InputError(
            f"{origin}: column {shown(names[at])} seems to say whether there was a click, and not "
            'on what. Leave it out with columns={"item": None, "count": None}, or, if it holds '
            f'item ids, say columns={{"item": {shown(names[at])}}}.'
        )


def _refuse_to_drop(role: str, layout: Layout, sample: Sample, origin: str) -> None:
    """A column of unknown name may be the ratings or the times: without it, results are wrong."""
    for at, name in enumerate(layout.names):
        if at in layout.roles.values() or (not name and at == 0):
            continue
        words = name.replace("Id", "_id").replace("ID", "_id").lower().replace(" ", "_").split("_")
        if plain(name) in _NEVER_RATINGS or plain(words[-1]) in _NEVER_RATINGS:
            continue
        cells = sample(at)
        found = "time" if _all(is_time, cells) else "rating" if _all(is_number, cells) else None
        if found == role:
            raise InputError(
                f"{origin}: column {shown(name)} may be the {role}, but its name doesn't say so. "
                f'Use it with columns={{"{role}": {shown(name or at + 1)}}}, or leave it out '
                f'with columns={{"{role}": None}}.'
            )
