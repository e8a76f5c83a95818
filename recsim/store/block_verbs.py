"""The part of `Store` that keeps searches from being suggested."""

from collections.abc import Iterable
from functools import partial

from recsim.data.cells import checked_query
from recsim.data.ids import each_of
from recsim.data.query_text import WORD_MARK, normalise
from recsim.store.connections.database import Database
from recsim.store.tables import exclusions


class BlockVerbs:
    _database: Database

    def block_query(self, *queries: str | Iterable[str]) -> None:
        """Never suggest these queries, in any spelling, from now on.

        >>> store.block_query("free tents")
        """
        self._database.change(partial(exclusions.set_blocked, shown=False), _queries(queries))

    def unblock_query(self, *queries: str | Iterable[str]) -> None:
        """Let blocked queries be suggested again.

        >>> store.unblock_query("free tents")
        """
        self._database.change(partial(exclusions.set_blocked, shown=True), _queries(queries))

    def block_word(self, *words: str | Iterable[str]) -> None:
        """Never suggest a query that holds one of these words or phrases, from now on.

        >>> store.block_word("casino")
        """
        self._database.change(partial(exclusions.set_blocked, shown=False), _words(words))

    def unblock_word(self, *words: str | Iterable[str]) -> None:
        """Let queries with these words be suggested again.

        >>> store.unblock_word("casino")
        """
        self._database.change(partial(exclusions.set_blocked, shown=True), _words(words))


def _words(texts: Iterable[object]) -> list[str]:
    return [WORD_MARK + word for word in _queries(texts)]


def _queries(texts: Iterable[object]) -> list[str]:
    return sorted({normalise(checked_query(one)) for s in texts for one in each_of(s, "query")})
