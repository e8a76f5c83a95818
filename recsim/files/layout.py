"""Which column is which: by the caller's word, by name, or else by place."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from recsim.data.cells import rating_in, shown
from recsim.data.spelling import Ambiguity, Problem, is_missing
from recsim.data.times import TimeStyle, microseconds_of
from recsim.errors import InputError
from recsim.files.options import ReadOptions
from recsim.files.subjects import ITEMS, RATINGS, Subject, plain
from recsim.files.table import Layout

# The first cells of the column at a place.
Sample = Callable[[int], Sequence[Any]]

_YEAR_1973 = 10**14
_FLAGS = frozenset(["0", "1", "true", "false", "t", "f", "yes", "no", "y", "n"])
# Numbers that often stand beside ratings, and that nobody would take for one.
_NEVER_RATINGS = (
    *("id", "index", "unnamed0", "no", "number", "code", "zip", "phone"),
    *("price", "cost", "total", "amount", "discount", "age", "year", "row"),
)


def chosen_columns(options: ReadOptions, subject: Subject) -> Mapping[str, str | int | None]:
    chosen = options.columns if isinstance(options.columns, Mapping) else {}
    for role in chosen.keys() - subject.roles.keys():
        raise InputError(
            f"columns: {subject.name} have no {shown(role)}. The keys are "
            f'{", ".join(subject.roles)}, as in {{"{subject.required[0]}": "your column"}}.'
        )
    return chosen


def known_roles(names: Sequence[Any], subject: Subject, options: ReadOptions) -> set[str]:
    """The roles that these names could fill."""
    present = {plain(name) for name in names if isinstance(name, str)}
    chosen = chosen_columns(options, subject)
    return {
        role
        for role, ranks in subject.roles.items()
        if (
            plain(chosen[role]) in present
            if isinstance(chosen.get(role), str)
            else any(rank & present for rank in ranks)
        )
    }


def named_layout(
    names: Sequence[Any], sample: Sample, subject: Subject, options: ReadOptions, origin: str
) -> Layout:
    names = ["" if name is None else str(name) for name in names]
    plain_names = list(map(plain, names))
    chosen = chosen_columns(options, subject)
    roles = {
        role: _place_of(column, names, origin)
        for role, column in chosen.items()
        if column is not None
    }
    for role, ranks in subject.roles.items():
        for rank in ranks:
            found = [at for at, name in enumerate(plain_names) if name in rank]
            found = [at for at in found if at not in roles.values()]
            if role in chosen or role in roles or not found:
                continue
            if len(found) > 1:
                one, other = names[found[0]], names[found[1]]
                choice = found[0] + 1 if one == other else shown(one)
                raise InputError(
                    f"{origin}: both {shown(one)} and {shown(other)} could be the {role}. "
                    f'Choose with columns={{"{role}": {choice}}}.'
                )
            roles[role] = found[0]
    layout = _complete(Layout(names, roles), subject, origin)
    if "item" in roles and "item" not in chosen:
        _refuse_flags_as_items(roles["item"], names, sample, origin)
    for role in ("time", "rating"):
        if role in subject.roles and role not in roles and role not in chosen:
            _refuse_to_drop(role, layout, sample, origin)
    return layout


def unnamed_layout(
    width: int, sample: Sample, subject: Subject, options: ReadOptions, origin: str
) -> Layout:
    if isinstance(options.columns, Sequence):
        if len(options.columns) < width:
            raise InputError(
                f"{origin} has {width} columns, and columns= names {len(options.columns)}. "
                'Name each one; "" leaves one out.'
            )
        return named_layout(options.columns, sample, subject, options, origin)
    names = [f"column{at + 1}" for at in range(width)]
    chosen = chosen_columns(options, subject)
    roles = {role: _place_of(at, names, origin) for role, at in chosen.items() if at is not None}
    if not all(role in roles for role in subject.required):
        order = [role for role in subject.roles if role not in chosen]
        free = [at for at in range(width) if at not in roles.values()]
        if subject is RATINGS and not chosen and width > 2 and _all(is_time, sample(2)):
            order = ["user", "item", "time", "rating"]
        roles.update(zip(order, free, strict=False))
        if subject is not ITEMS and not chosen and len(free) > len(order):
            raise InputError(
                f"{origin} has {width} columns and no header, but {subject.name} are "
                f"{', '.join(subject.roles)}. Say which is which, as in "
                f'columns={{"{subject.required[0]}": 1, "item": 2}}.'
            )
    for role, at in roles.items():
        names[at] = role
    return _complete(Layout(names, roles), subject, origin)


def is_time(cell: object) -> bool:
    """Whether the cell is a date, or a number too large to be anything but a Unix time."""
    if isinstance(cell, date | np.datetime64):
        return True
    try:
        return microseconds_of(cell, TimeStyle()) > _YEAR_1973
    except Problem as problem:
        return isinstance(problem, Ambiguity)


def is_number(cell: object) -> bool:
    try:
        return not np.isnan(rating_in(cell, "."))
    except Problem:
        return False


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
            f"Its columns, counted from 1, are {_listed(names)}."
        )
    return found[0]


def _complete(layout: Layout, subject: Subject, origin: str) -> Layout:
    for role in subject.required:
        if role not in layout.roles:
            raise InputError(
                f"{origin} has no {role} column among {_listed(layout.names)}. "
                f'Say which it is with columns={{"{role}": "its name"}}.'
            )
    return layout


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


def _listed(names: list[str]) -> str:
    return ", ".join(map(shown, names[:30])) or "(none)"
