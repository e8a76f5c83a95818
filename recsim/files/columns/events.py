"""What the cells of an event mean together: its type, whose it is, and whether it counts."""

import re
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from recsim.data.cells import TRADES, event_type
from recsim.data.events import KNOWN_TYPES
from recsim.data.spelling import Problem, is_missing
from recsim.data.times import NO_TIME
from recsim.errors import LimitError
from recsim.files.columns.column import Column
from recsim.files.columns.subjects import plain

MAX_TYPES = 1_000
NO_ITEM = "no item"
Values = dict[str, Any]  # By role, a Categorical or an array.

_UNSAID, _STANDS, _VOID, _REFUNDED = range(4)
_VOID_WORDS = re.compile(
    "cancel|annul|anula|storn|void|fail|declin|reject|fraud|trash|draft|incomplete|expired|"
    "abandon|error"
)
_REFUND_WORDS = re.compile("refund|return|chargeback|rembours|erstattet|reembols")
_HEDGES = re.compile(r"partial|partiel|teil|request|\bno[nt]?\b")
_PRESTASHOP_STATES = {"6": _VOID, "7": _REFUNDED, "8": _VOID}
_OF_THE_ORDER = {"order": -1, "user": -1, "time": NO_TIME, "status": _UNSAID, "cancelled": _UNSAID}


def statuses_in(column: Column) -> np.ndarray:
    numbered = _PRESTASHOP_STATES if plain(column.name) == "currentstate" else {}

    def status(cell: object) -> int:
        text = "" if is_missing(cell) else str(cell).casefold().replace("_", " ")
        if not text or _HEDGES.search(text):
            return _STANDS if text else _UNSAID
        if _REFUND_WORDS.search(text):
            return _REFUNDED
        return _VOID if _VOID_WORDS.search(text) else numbered.get(text, _STANDS)

    return column.read(status, np.int8)


def cancellations_in(column: Column) -> np.ndarray:
    """A column of flags, or of the times of cancelling."""
    denial = re.compile(r"false|f|no|n|[0 :.-]+", re.IGNORECASE).fullmatch
    return column.read(lambda c: _UNSAID if is_missing(c) or denial(str(c)) else _VOID, np.int8)


class EventRules:
    """Applies the rules to one source's chunks, in order."""

    def __init__(self, users_are_text: bool) -> None:
        # A cookie can't join users that are integers, but it still ties its events together.
        self._visitor_role = "user" if users_are_text else "session"
        self._open_order: dict[str, Any] = {}  # The first line of the last chunk's last order.
        self._types: set[str] = set()

    def apply(self, values: Values, columns: dict[str, Column]) -> dict[str, np.ndarray]:
        """Completes the values. Returns, by reason, masks of the rows that hold no event."""
        # In recsim's own layout a gap is a mistake. An export has rows about other things too.
        is_export = columns["item"].name != "item"
        no_item = values["item"].codes < 0
        if columns["item"].problems is not None:
            no_item &= ~columns["item"].problems.astype(bool)
        if "order" in columns:
            self._fill_order_lines(values, ~no_item & is_export & ("time" in columns))
        if "visitor" in values:
            values[self._visitor_role] = _either(values[self._visitor_role], values["visitor"])
        if "line_total" in values:
            units = np.where(np.abs(values["quantity"]) > 0, np.abs(values["quantity"]), 1)
            values["price"] = values["line_total"] / units
        self._settle_types(values, columns)
        types, quantity, price = values["type"], values["quantity"], values["price"]
        trade, purchase = _is(types, *TRADES), _is(types, "purchase")
        void = (values.get("status", 0) == _VOID) | (values.get("cancelled", 0) == _VOID)
        passed = {
            NO_ITEM: no_item if is_export else no_item & ~_is(types, *KNOWN_TYPES),
            "a cancelled or failed order": purchase & void,
            "a quantity of 0": trade & (quantity == 0),
            "a price below 0": ~_is(types, "refund") & (price < 0),
        }
        _refuse(columns["item"], no_item, "is empty, and an id is needed here.")
        owners = [role for role in ("user", "order", "session") if role in columns]
        nobody = np.all([values[role].codes < 0 for role in ("user", "order", "session")], axis=0)
        _refuse(
            columns[owners[0]], nobody, "is no id. An event needs a user, an order or a session."
        )
        values["quantity"] = np.where(quantity == 0, np.nan, np.abs(quantity))
        values["price"] = np.abs(price)
        if "title" in values:  # Stock corrections have notes such as "damaged" in its place.
            values["title"][_is(types, "refund") | (price == 0)] = np.nan
        if "status" in values or "refunded" in values:
            whole = np.where(np.isnan(quantity), 1, quantity)
            part = np.nan_to_num(np.abs(values.get("refunded", 0)))
            returned = np.where(
                values.get("status", 0) == _REFUNDED, whole, np.minimum(part, whole)
            )
            values["returned"] = np.where(purchase, returned, 0)
        return passed

    def _fill_order_lines(self, values: Values, may_lack_order: np.ndarray) -> None:
        """Exports often give an order's own fields only on its first line."""
        raw = {role: _raw(values[role]) for role in _OF_THE_ORDER if role in values}
        order, rows = raw["order"], np.arange(len(raw["order"]))
        bare = may_lack_order & (order < 0) & (raw["user"] < 0) & (raw["time"] == NO_TIME)
        bare &= (values["session"].codes < 0) & (values["type"].codes < 0)
        if bare.any():
            order = order[np.maximum.accumulate(np.where(bare, 0, rows))]
        goes_on = np.r_[False, order[1:] == order[:-1]] & (order >= 0)
        first = np.maximum.accumulate(np.where(goes_on, 0, rows))
        earlier, resumed = self._open_order, np.zeros(len(rows), bool)
        if earlier:
            same = raw["order"] == values["order"].categories.get_indexer([earlier["order"]])[0]
            resumed = np.logical_and.accumulate(bare | (same & (raw["order"] >= 0)))
        for role, cells in raw.items():
            gaps = cells == _OF_THE_ORDER[role]
            if (own := np.flatnonzero(gaps & goes_on)).size:
                values[role] = values[role].copy()
                values[role][own] = values[role][first[own]]
            if (gaps & resumed).any() and pd.notna(cell := earlier.get(role)):
                column = values[role]
                new = isinstance(column, pd.Categorical) and cell not in column.categories
                values[role] = column.add_categories([cell]) if new else column.copy()
                values[role][gaps & resumed] = cell
        last = {role: values[role][-1] for role in raw}
        self._open_order = last if pd.notna(last["order"]) else {}

    def _settle_types(self, values: Values, columns: dict[str, Column]) -> None:
        given, quantity = values["type"], values["quantity"]
        bought = (values["order"].codes >= 0) | ~np.isnan(quantity) | ~np.isnan(values["price"])
        cases = product([*given.categories, None], (False, True), (False, True))
        places, names = pd.factorize(np.array([event_type(*case) for case in cases], object))
        codes = places.astype(np.int32).reshape(-1, 2, 2)
        settled = codes[given.codes, bought.view(np.int8), (quantity < 0).view(np.int8)]
        self._types.update(given.categories)
        if len(self._types) > MAX_TYPES:
            raise LimitError(
                f'Column "{columns["type"].name}" has more than the limit of {MAX_TYPES:,} types. '
                'If it holds something else, leave it out with columns={"type": None}.'
            )
        values["type"] = pd.Categorical.from_codes(settled, pd.Index(names, dtype=object))


def with_refunds(batch: pd.DataFrame) -> pd.DataFrame:
    """A refunded line is a purchase and its refund: an earlier import may hold the purchase."""
    returned = batch.pop("returned").to_numpy()
    rows = np.repeat(np.arange(len(batch)), 1 + (returned > 0))
    again = np.r_[False, rows[1:] == rows[:-1]][: len(rows)]
    batch = batch.iloc[rows].reset_index(drop=True)
    batch.loc[again, "type"] = "refund"
    batch.loc[again & batch["quantity"].notna(), "quantity"] = pd.Series(returned[rows])
    return batch


def _raw(values: Any) -> np.ndarray:
    return values.codes if isinstance(values, pd.Categorical) else values


def _is(types: pd.Categorical, *names: str) -> np.ndarray:
    return types.categories.isin(names)[types.codes]


def _either(first: pd.Categorical, second: pd.Categorical) -> pd.Categorical:
    rows = np.arange(len(first))
    return union_categoricals([first, second])[np.where(first.codes < 0, rows + len(rows), rows)]


def _refuse(column: Column, rows: np.ndarray, problem: str) -> None:
    if column.problems is not None:
        rows = rows & ~column.problems.astype(bool)
    if rows.any():
        column.refuse(rows, Problem(problem))
