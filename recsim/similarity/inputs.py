"""From what callers pass to collections of one shape: the toolbox's one input check."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Set
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from recsim.errors import InputError, LimitError
from recsim.similarity.bags import memberships
from recsim.similarity.measure import Objects

MAX_DENSE_CELLS = 500_000_000  # 4 GB of float64.
_ROWS = (list, tuple, range, np.ndarray, pd.Series)


class Collection(NamedTuple):
    objects: Any  # A list, a 2-D array, a sparse matrix or a DataFrame.
    labels: pd.Index | None

    @property
    def size(self) -> int:
        return len(self.objects) if isinstance(self.objects, list) else self.objects.shape[0]


def collect(given: Any, objects: Objects, *, numbers_are_rows: bool = False) -> Collection:
    """A collection and its labels. A single object becomes a collection of one.

    A flat list of numbers is one vector, unless `numbers_are_rows`.
    """
    if isinstance(given, np.ndarray) and not given.ndim:
        given = given.item()
    if objects == "records":
        return _records(given, numbers_are_rows)
    if isinstance(given, pd.DataFrame):
        return Collection(given, given.index)
    if sparse.issparse(given):
        return Collection(given.reshape(1, -1) if given.ndim == 1 else given, None)
    if isinstance(given, np.ndarray) and given.ndim > 1:
        return Collection(np.asarray(given), None)
    if isinstance(given, str | bytes | Set) or not isinstance(given, Iterable):
        return Collection([given], None)
    if isinstance(given, Mapping):
        given = pd.Series(object_array(given.values()), index=list(given))
    cells = list(given)
    is_labelled = isinstance(given, pd.Series)
    numbers_are_objects = objects in ("times", "any", "strings", "texts")
    if cells and not numbers_are_objects and all(isinstance(c, Number | np.bool_) for c in cells):
        if numbers_are_rows:
            return Collection(np.array(cells)[:, None], None)
        if is_labelled:
            return collect(given.infer_objects().to_frame().T, objects)
        return Collection([cells], None)
    return Collection(cells, given.index if is_labelled else None)


def aligned(x: Any, y: Any) -> Any:
    """y with its columns in x's order, where both are DataFrames."""
    if not (isinstance(x, pd.DataFrame) and isinstance(y, pd.DataFrame)):
        return y
    if x.columns.equals(y.columns):
        return y
    if len(odd := x.columns.symmetric_difference(y.columns, sort=False)):
        raise InputError(f"Only one of x and y has the column {odd[0]!r}. Give both the same.")
    return y[x.columns]


def both(read: Callable[[Any], Any], x: Any, y: Any) -> tuple[Any, Any]:
    """x and y through one reader. A missing y is x itself."""
    left = read(x)
    return left, left if y is None else read(y)


def check_dense(shape: tuple[int, ...], what: str, advice: str) -> None:
    rows, columns = shape
    if rows * columns > MAX_DENSE_CELLS:
        raise LimitError(
            f"{what} would take {rows:,} x {columns:,} cells, past the limit of "
            f"{MAX_DENSE_CELLS:,}. {advice}"
        )


def object_array(objects: Iterable[Any]) -> np.ndarray:
    """A flat array of the objects, or of the rows of a table."""
    if isinstance(objects, pd.DataFrame):
        objects = objects.to_numpy()
    return np.fromiter(objects, object)


def number_rows(x: Any, y: Any, *, allow_nan: bool = False) -> tuple[Any, Any]:
    """Float rows of one width: both dense, or both CSR if either is sparse."""
    left, right = both(lambda rows: _number_rows(rows, allow_nan), x, y)
    if left.shape[1] != right.shape[1]:
        raise InputError(
            f"x has {left.shape[1]} columns and y has {right.shape[1]}. Give both the same."
        )
    if sparse.issparse(left) != sparse.issparse(right):
        return entries(left), entries(right)
    return left, right


def member_rows(
    x: Any, y: Any, *, allow_nan: bool = True, ids_are_sets: bool = False
) -> tuple[Any, Any]:
    """Like `number_rows`, but sets are welcome too: they become sparse rows of ones."""
    sides = [x] if y is None else [x, y]
    sets = [cell for side in sides for cell in side] if all(type(s) is list for s in sides) else []
    for cell in sets:
        if not isinstance(cell, (*_ROWS, Set)):
            raise InputError(
                f"{reprlib.repr(cell)} is neither a row of numbers nor a set. "
                'For strings, use a measure such as "text" or "levenshtein".'
            )
    if not ((ids_are_sets and _are_ids(sets)) or any(map(_is_set, sets))):
        return number_rows(x, y, allow_nan=allow_nan)
    return unstacked(memberships(sets), len(x))


def _are_ids(cells: list[Any]) -> bool:
    """Whether these lists are no rows: ragged, or such that all places of all would be members."""
    lengths = set(map(len, cells))
    if len(lengths) != 1 or 0 in lengths:
        return bool(cells)
    return all(
        isinstance(cell, list | tuple | range)
        and all(isinstance(member, Integral) and member != 0 for member in cell)
        and len(set(cell)) == len(cell)
        for cell in cells
    )


def _is_set(cell: Any) -> bool:
    """A list of names can only be meant as one."""
    return isinstance(cell, Set) or isinstance(next(iter(cell), None), str)


def entries(rows: Any, *, keep_zeros: bool = False) -> sparse.csr_array:
    """Rows as CSR. Of dense ones, NaN is left out, and so is 0 unless it is kept."""
    if sparse.issparse(rows):
        return rows
    kept = ~np.isnan(rows) if keep_zeros else ~np.isnan(rows) & (rows != 0)
    matrix = sparse.csr_array(kept, dtype=rows.dtype)
    matrix.data = rows[kept]
    return matrix


def stacked(left: Any, right: Any) -> Any:
    """The rows of both, or of one where they are the same."""
    if left is right:
        return left
    if sparse.issparse(left):
        return sparse.vstack([left, right], format="csr")
    return np.concatenate([left, right])


def unstacked(rows: Any, size_of_x: int) -> tuple[Any, Any]:
    if rows.shape[0] == size_of_x:
        return rows, rows
    return rows[:size_of_x], rows[size_of_x:]


def _number_rows(rows: Any, allow_nan: bool) -> Any:
    if sparse.issparse(rows):
        rows = sparse.csr_array(rows, dtype=np.float32 if rows.dtype == "f4" else np.float64)
        if not rows.has_canonical_format:
            rows = rows.copy()  # The caller's matrix stays as it is.
            rows.sum_duplicates()
        values, allow_nan = rows.data, False
    else:
        rows = values = _dense_rows(rows)
    bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if bad.any():
        at = int(bad.argmax())
        row = at // rows.shape[1] if rows is values else rows.indptr.searchsorted(at, "right") - 1
        raise InputError(f"Row {row} holds {values.flat[at]}. Fill it in, or drop the row.")
    return rows


def _dense_rows(rows: Any) -> np.ndarray:
    try:
        if isinstance(rows, pd.DataFrame):
            rows = rows.to_numpy(np.float64, na_value=np.nan)
        is_single = isinstance(rows, np.ndarray) and rows.dtype == np.float32
        table = np.ascontiguousarray(rows, np.float32 if is_single else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"This measure compares rows of numbers, all of one length: {error}. "
            'Use "gower" for mixed columns; recsim.similarity.measures() lists the others.'
        ) from None
    if table.ndim != 2 or not table.shape[1]:
        raise InputError(f"Expected rows of one number or more, not the shape {table.shape}.")
    return table


def _records(given: Any, cells_are_rows: bool) -> Collection:
    if isinstance(given, pd.DataFrame):
        return Collection(given, given.index)
    if isinstance(given, pd.Series):
        one = pd.DataFrame([given.to_dict()], index=[given.name])
        return _records(given.to_frame() if cells_are_rows else one, cells_are_rows)
    if sparse.issparse(given) or isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"Records come as a DataFrame or a list of dicts, not {type(given)}.")
    rows = [given] if isinstance(given, Mapping) else list(given)
    if rows and not cells_are_rows and all(map(pd.api.types.is_scalar, rows)):
        rows = [rows]
    return Collection(pd.DataFrame(rows), None)
