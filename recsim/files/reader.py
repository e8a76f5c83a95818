"""One pass over a source."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsim.data.ids import IdKind
from recsim.data.spelling import Ambiguity, Problem
from recsim.errors import InputError, LimitError
from recsim.files.options import ReadOptions
from recsim.files.subjects import ITEMS, Subject
from recsim.files.table import BATCH_ROWS, BadRow, Chunk, joined

if TYPE_CHECKING:
    import pandas as pd

    from recsim.files.attributes import TextColumn

MAX_SKIPPED_ROWS = 1_000_000
_MOST_FILE_ROWS = 4 * BATCH_ROWS  # Unchecked, a file's rows take far more room than checked.


class Reader:
    """Iterate for checked batches, in source order. The attributes are final after the last."""

    def __init__(
        self,
        source: Any,
        subject: Subject,
        options: ReadOptions | None,
        user_kind: IdKind | None,
        item_kind: IdKind | None,
    ) -> None:
        self._source = source
        self._subject = subject
        self._options = options or ReadOptions()
        self._from_file = isinstance(source, str | os.PathLike)
        self._required_kinds = {
            "user": user_kind or self._options.id_kind("user"),
            "item": item_kind or self._options.id_kind("item"),
        }
        self.user_kind: IdKind | None = None
        self.item_kind: IdKind | None = None
        self.skipped: list[BadRow] = []

    def __iter__(self) -> Iterator["pd.DataFrame"]:
        return self._batches(BATCH_ROWS)

    def in_large_batches(self) -> Iterator["pd.DataFrame"]:
        """For a caller that keeps everything: a DataFrame then has each id checked only once."""
        return self._batches(sys.maxsize)

    def _batches(self, batch_rows: int) -> Iterator["pd.DataFrame"]:
        from recsim.files.checks import Checker, bad_rows, good_rows

        self.skipped = []
        chunks = self._chunks(batch_rows)
        text_columns: dict[str, TextColumn] = {}
        if self._subject is ITEMS and self._from_file:
            chunks, text_columns = self._surveyed(chunks)
        checker = Checker(
            self._subject, self._options, self._required_kinds, self._from_file, text_columns
        )
        for chunk in chunks:
            results = checker.check(chunk)
            for row, problem in bad_rows(chunk, results):
                self._skip_or_refuse(row, problem)
            self.user_kind, self.item_kind = checker.kind_of("user"), checker.kind_of("item")
            if len(batch := good_rows(results)):
                yield batch

    def _chunks(self, batch_rows: int) -> Iterator[Chunk]:
        import pandas as pd

        from recsim.files.files import file_chunks
        from recsim.files.memory import frame_chunks, row_chunks

        source = self._source
        if self._from_file:
            chunks = file_chunks(Path(source), self._subject, self._options)
            return joined(chunks, min(batch_rows, _MOST_FILE_ROWS))
        if isinstance(source, pd.DataFrame):
            return frame_chunks(source, self._subject, self._options, batch_rows)
        not_rows = isinstance(source, Mapping | bytes) or hasattr(source, "read")
        if not_rows or not isinstance(source, Iterable):
            raise InputError(
                f"Can't read {self._subject.name} from a {type(source).__name__}. "
                "Give a path, a pandas DataFrame, or rows as tuples or dicts."
            )
        return row_chunks(source, self._subject, self._options)

    def _surveyed(self, chunks: Iterator[Chunk]) -> tuple[Iterator[Chunk], dict[str, "TextColumn"]]:
        """A text column is numbers only if all of it is, so a long file is read twice."""
        from recsim.files.attributes import survey

        held = list(islice(chunks, 2))
        if not held or not held[0].untyped:
            return chain(held, chunks), {}
        if len(held) == 1 or not Path(self._source).is_file():  # A pipe can be read only once.
            held += chunks
            return iter(held), survey(held, self._options.decimal)
        return self._chunks(BATCH_ROWS), survey(chain(held, chunks), self._options.decimal)

    def _skip_or_refuse(self, row: BadRow, problem: Problem) -> None:
        if not self._options.skip_bad_rows or isinstance(problem, Ambiguity):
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
