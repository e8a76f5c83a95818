"""Connections on a cluster's workers, which see the same moment as the job's."""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from recsim.errors import DatabaseError, InputError, MissingExtraError, RecsimError
from recsim.runtime.cluster import Cluster, LostDataError
from recsim.runtime.progress import log
from recsim.store import dialects, schema
from recsim.store.connections.database import Database

# A job that is killed can't close them, and an open snapshot keeps the database from tidying up.
_IDLE_SECONDS = 120


class _WorkersReader:
    """One read transaction, which a worker's threads use in turn."""

    def __init__(self, token: str, url: sa.URL, place: object) -> None:
        self._token, self._turn, self._opened = token, threading.Lock(), ExitStack()
        self._database = database = Database(url)
        if database.dialect.place_of(database.engine) != place:
            raise DatabaseError("A worker has another file at that path, or none.")
        self._opened.callback(database.close)
        self._connection = self._opened.enter_context(database.reading())
        self._timer = self._start_timer()

    def run[Result](self, work: Callable[[sa.Connection], Result]) -> Result:
        with self._turn, self._database.explaining():
            self._timer.cancel()
            try:
                return work(self._connection)
            finally:
                self._timer = self._start_timer()

    def close(self) -> None:
        if _readers.pop(self._token, None):
            with self._turn, suppress(RecsimError):  # It has changed nothing.
                self._timer.cancel()
                self._opened.close()

    def _start_timer(self) -> threading.Timer:
        timer = threading.Timer(_IDLE_SECONDS, self.close)
        timer.daemon = True
        timer.start()
        return timer


_readers: dict[str, _WorkersReader] = {}  # In a worker's process.


class RemoteReaders:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._token = cluster, secrets.token_hex(16)

    def read(self, works: Sequence[Callable[[sa.Connection], Any]]) -> list[Any]:
        """The results stay on the cluster, as pieces."""
        return self._cluster.make([partial(_run, self._token, work) for work in works])

    def join(self, connection: sa.Connection) -> bool:
        """The connection must have read nothing yet."""
        dialect, url = dialects.of(connection), connection.engine.url
        if name := schema.schema_of(connection):
            url = url.update_query_dict({"schema": name})
        place = dialect.place_of(connection.engine)
        try:
            self._cluster.everywhere(partial(_open, self._token, url, place))
            return dialect.share_snapshot(connection, [self._execute])
        except (DatabaseError, InputError, MissingExtraError) as error:
            log.info("The workers can't read the database, so the job reads for them. %s", error)
            return False

    def close(self) -> None:
        with suppress(RecsimError):
            self._cluster.everywhere(partial(_close, self._token))

    def _execute(self, sql: str) -> None:
        self._cluster.everywhere(partial(_run, self._token, partial(dialects.execute, sql=sql)))


@contextmanager
def remote_readers(
    database: Database, connection: sa.Connection, cluster: Cluster
) -> Iterator[RemoteReaders | None]:
    """None if the workers can't reach the database, or it can't share a snapshot with them."""
    # An application's Engine may have options that its URL lacks, such as one that demands TLS.
    if database.is_own and database.dialect.can_share_snapshots(connection):
        with closing(RemoteReaders(cluster)) as readers:
            if readers.join(connection):
                yield readers
                return
    yield None


def _open(token: str, url: sa.URL, place: object) -> None:
    _readers[token] = _WorkersReader(token, url, place)


def _run[Result](token: str, work: Callable[[sa.Connection], Result]) -> Result:
    if (reader := _readers.get(token)) is None:
        raise LostDataError(
            "Dask workers keep dying, and their snapshot with them. See their logs."
        )
    return reader.run(work)


def _close(token: str) -> None:
    if reader := _readers.get(token):
        reader.close()
