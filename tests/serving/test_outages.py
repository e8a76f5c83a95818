"""Answers go on while the database is away or silent."""

import socket
import threading
from contextlib import suppress

import pytest
import sqlalchemy as sa

import recsim
from tests.cases import COSINE, F, ids, pairs
from tests.store.helpers import eventually, on


class Line:
    """A relay to the test's own database server, which can be cut or go silent."""

    def __init__(self, url):
        self._server = url.host, url.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.set(port=self._listener.getsockname()[1])
        self._sockets = []
        self._refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._refusing = True
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def go_silent(self):
        self._flowing.clear()

    def mend(self):
        self._refusing = False
        self._flowing.set()

    def close(self):
        self.mend()
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._refusing:
                    client.close()
                    continue
                ends = client, socket.create_connection(self._server)
                self._sockets += ends
                for direction in ends, ends[::-1]:
                    threading.Thread(target=self._relay, args=direction, daemon=True).start()

    def _relay(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                target.sendall(data)


@on("postgresql", "mariadb")
@pytest.mark.parametrize("fault", [Line.cut, Line.go_silent])
def test_answers_continue_from_the_build_and_recover(store, database_url, fault, caplog):
    store.add_ratings(F)
    recsim.rebuild(store, COSINE)
    store.rate("u9", "B")
    store.hide_item("E")
    line = Line(sa.make_url(database_url))
    remote = recsim.Store(line.url.render_as_string(hide_password=False))
    with recsim.Recommender(remote) as rec:
        assert pairs(rec.recommend("u9", 1)) == [("A", 0.8660)]

        fault(line)
        assert ids(rec.recommend("u1")) == ["C", "D"]
        assert rec.recommend("u9", 1)[0].source == "popular"
        assert not rec.status().database_ok
        assert "database" in rec.status().problem.lower()
        assert "build's copy" in caplog.text

        newer = recsim.rebuild(store, COSINE)
        line.mend()
        eventually(lambda: rec.status().database_ok and rec.status().build.id == newer.id)
        assert rec.recommend("u9", 1)[0].source == "items"
        assert rec.status().problem is None
        assert "The database is back" in caplog.text
    remote.close()
    line.close()
