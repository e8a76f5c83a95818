"""One pass over a source."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple

from recsim.data.cells import shown
from recsim.data.ids import IdKind
from recsim.data.spelling import Ambiguity, Problem
from recsim.errors import InputError, LimitError
from recsim.files.columns.layout import Layout, Reading
from recsim.files.columns.subjects import COUNTS, EVENTS, Subject, plain
from recsim.files.options import DataSource, ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from recsim.files.chunks import Chunk
    from recsim.files.columns.checks import Checker

BATCH_ROWS = 1_000_000
MAX_SKIPPED_ROWS = 1_000_000


class BadRow(NamedTuple):
    """A row that can't be used. `column` is None where the fault is in the row as a whole."""

    place: str
    column: str | None
    value: Any
    problem: str

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {shown(self.column)}"
        return f"{self.place}{column}: {shown(self.value)} {self.problem}"


class Reader:
    """Iterate for checked batches, in source order. The attributes are final after the last."""

    def __init__(
        self,
        subject: Subject,
        source: DataSource,
        options: ReadOptions | None = None,
        *,
        user_kind: IdKind | None = None,
        item_kind: IdKind | None = None,
    ) -> None:
        self._source, self._reading = (
            source,
            Reading(subject, options or ReadOptions(), imported=True),
        )
        self._fixed_kinds = {"user": user_kind, "item": item_kind}
        self.user_kind: IdKind | None = None
        self.item_kind: IdKind | None = None
        self.skipped: list[BadRow] = []
        self.columns: dict[str, str] = {}  # By role, the column that was used for it.
        self.attributes: list[str] = []  # The names of a catalogue's other columns.
        self.ignored: list[str] = []  # The columns that were left out.
        self.passed_over: dict[str, int] = {}  # By reason, how many rows held nothing to import.

    @property
    def holds_counts(self) -> bool:
        """Whether the ratings' column says by its name that they count something, as plays do."""
        return plain(self.columns.get("rating")) in COUNTS

    def __iter__(self) -> Iterator["pd.DataFrame"]:
        return self._batches(BATCH_ROWS)

    def in_large_batches(self) -> Iterator["pd.DataFrame"]:
        """For a caller that keeps everything: a DataFrame then has each id checked only once."""
        return self._batches(sys.maxsize)

    def _batches(self, rows: int) -> Iterator["pd.DataFrame"]:
        from recsim.files.columns.checks import Checker
        from recsim.files.formats.memory import memory_chunks
        from recsim.files.formats.nested import unpacked
        from recsim.files.formats.opening import file_chunks

        self.skipped = []
        source, reading = self._source, self._reading
        from_file = isinstance(source, str | os.PathLike)
        read: Any = file_chunks if from_file else memory_chunks
        # Unchecked, a file's rows take far more room than checked.
        rows = min(rows, 4 * BATCH_ROWS) if from_file else rows
        with closing(read(source, reading, rows)) as chunks:  # An error must not keep a file open.
            plain_rows = map(unpacked, chunks) if reading.subject is EVENTS else chunks
            yield from self._checked(plain_rows, Checker(reading, self._fixed_kinds, from_file))

    def _checked(self, chunks: Iterator["Chunk"], checker: "Checker") -> Iterator["pd.DataFrame"]:
        from recsim.files.columns.events import NO_ITEM

        self.passed_over, found = checker.passed_over, False
        for chunk in chunks:
            self._note_columns(chunk.layout)
            batches, faults = checker.check(chunk)
            for number, column, value, problem in faults:
                row = BadRow(f"{chunk.place} {number}", column, value, str(problem))
                self._skip_or_refuse(row, problem)
            self.user_kind, self.item_kind = checker.kind_of("user"), checker.kind_of("item")
            for batch in filter(len, batches):
                found = True
                yield batch
        if not found and NO_ITEM in self.passed_over:
            raise InputError(
                f"No row has an item in column {shown(self.columns['item'])}. If another column "
                'holds the items, say so with columns={"item": "its name"}. Nothing was imported.'
            )

    def _note_columns(self, layout: Layout) -> None:
        subject, used = self._reading.subject, set(layout.roles.values())
        roles = subject.roles | subject.qualifiers
        self.columns |= {r: layout.names[layout.roles[r]] for r in roles if r in layout.roles}
        others = [name for name in layout.roles if name not in roles]
        self.attributes = list(dict.fromkeys(self.attributes + others))
        unused = [name for at, name in enumerate(layout.names) if name and at not in used]
        self.ignored = list(dict.fromkeys(self.ignored + unused))

    def _skip_or_refuse(self, row: BadRow, problem: Problem) -> None:
        if not self._reading.options.skip_bad_rows or isinstance(problem, Ambiguity):
            error = LimitError if problem.past_limit else InputError
            raise error(f"{row} Nothing was imported.")
        if self.skipped and self.skipped[-1].place == row.place:
            return
        if len(self.skipped) == MAX_SKIPPED_ROWS:
            raise LimitError(
                f"More than the limit of {MAX_SKIPPED_ROWS:,} rows are bad. "
                f"The first is {self.skipped[0]} Nothing was imported."
            )
        self.skipped.append(row)
