"""Throwaway database servers on loopback, for root and for ordinary users."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from glob import glob
from itertools import count
from pathlib import Path

import psutil
import sqlalchemy as sa

PASSWORD = "throwaway-secret"
_START_SECONDS = 120


class Server:
    """Keeps its data in a new folder, inside `folder` if one is given, until `close`.

    Unless `durable`, it never waits for the disk: its data survives a kill, but not a power cut.
    """

    programs = ()
    stop_signal = signal.SIGTERM

    def __init__(self, folder=None, *, durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="recsim-server-", dir=folder))
        self.data = self.folder / "data"
        self.durable = durable
        self.port = free_port()
        self._process = None
        self._numbers = count(1)
        self._account = {}
        if os.geteuid() == 0:  # Neither server runs as root.
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        self._admin = sa.create_engine(
            self.url(self.admin_database), poolclass=sa.NullPool, isolation_level="AUTOCOMMIT"
        )

    @classmethod
    def is_installed(cls):
        return all(map(cls._find, cls.programs))

    def start(self):
        if not self.data.exists() and self._launch(self._creation()).wait():
            raise RuntimeError(f"Could not create the server's data:\n{self.log()}")
        self._process = self._launch(self._command())
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(sa.exc.OperationalError):
                return self.run("SELECT 1")
            time.sleep(0.05)
        raise RuntimeError(f"The server did not start:\n{self.log()}")

    def stop(self):
        """An orderly shutdown, which cuts open connections."""
        self._process.send_signal(self.stop_signal)
        self._process.wait(_START_SECONDS)

    def kill(self):
        if self._process is None or self._process.poll() is not None:
            return
        main = psutil.Process(self._process.pid)
        main.suspend()  # So that it starts no more children.
        family = [main, *main.children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        while any(map(_is_alive, family)):
            time.sleep(0.01)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        if self._process is not None and self._process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                self.stop()  # Killed, PostgreSQL would leave its shared memory behind.
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        self.run(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def run(self, statement):
        with self._admin.connect() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    @classmethod
    def _find(cls, program):
        """Debian keeps these programs off an ordinary user's PATH."""
        folders = [os.environ.get("PATH", ""), *sorted(glob("/usr/lib/postgresql/*/bin"))[::-1]]
        return shutil.which(program, path=os.pathsep.join([*folders, "/usr/sbin"]))

    def _launch(self, command):
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self._find(command[0]), *command[1:]],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                **self._account,
            )

    def _file(self, name, text):
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o644)
        return path


class Postgres(Server):
    programs = ("initdb", "postgres")
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client.
    admin_database = "postgres"

    def url(self, database):
        return f"postgresql+psycopg://recsim:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def drop_database(self, url):
        self.run(f"DROP DATABASE {sa.make_url(url).database} WITH (FORCE)")

    def _creation(self):
        password = self._file("password", PASSWORD)
        options = "--username=recsim --auth=password --encoding=UTF8 --locale=C --no-sync"
        return ["initdb", f"--pgdata={self.data}", f"--pwfile={password}", *options.split()]

    def _command(self):
        options = [f"--port={self.port}", "--listen_addresses=127.0.0.1"]
        options += ["--unix_socket_directories=", f"--fsync={self.durable}"]
        return ["postgres", "-D", self.data, *options]


class MariaDB(Server):
    programs = ("mariadb-install-db", "mariadbd")
    admin_database = "mysql"

    def url(self, database):
        return f"mysql+pymysql://recsim:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def drop_database(self, url):
        name = sa.make_url(url).database
        for (number,) in self.run(
            f"SELECT id FROM information_schema.processlist WHERE db='{name}'"
        ):
            with suppress(sa.exc.OperationalError):  # It has just left.
                self.run(f"KILL {number}")
        self.run(f"DROP DATABASE {name}")

    def _creation(self):
        return ["mariadb-install-db", *self._options(), "--skip-test-db", "--skip-name-resolve"]

    def _command(self):
        grant = f"GRANT ALL ON *.* TO recsim@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
        return [
            "mariadbd",
            *self._options(),
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            f"--init-file={self._file('init.sql', grant)}",
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            "--character-set-server=utf8mb4",
        ]

    def _options(self):
        hasty = ["--debug-no-sync", "--innodb-flush-method=nosync", "--innodb-file-per-table=0"]
        return ["--no-defaults", f"--datadir={self.data}", *([] if self.durable else hasty)]


class MySQL(MariaDB):
    """Debian has none, and calls MariaDB mysqld. RECSIM_MYSQL names a real one's program."""

    programs = ("mysqld",)

    @classmethod
    def _find(cls, program):
        return shutil.which(os.environ.get("RECSIM_MYSQL", ""))

    def _creation(self):
        return ["mysqld", *self._options(), "--initialize-insecure"]

    def _command(self):
        grant = f"CREATE USER IF NOT EXISTS recsim IDENTIFIED BY '{PASSWORD}';\n"
        grant += "GRANT ALL ON *.* TO recsim WITH GRANT OPTION;\n"
        options = f"--port={self.port} --socket={self.folder}/socket --bind-address=127.0.0.1"
        options += f" --init-file={self._file('init.sql', grant)} --mysqlx=0 --skip-name-resolve"
        return ["mysqld", *self._options(), *options.split()]

    def _options(self):
        hasty = "--innodb-flush-method=nosync --innodb-file-per-table=0 --innodb-doublewrite=0"
        hasty += " --innodb-flush-log-at-trx-commit=2 --performance-schema=0"
        options = ["--no-defaults", f"--datadir={self.data}", "--skip-log-bin"]
        return options + ([] if self.durable else hasty.split())


class PgBouncer(Server):
    """In transaction mode, before a running PostgreSQL. Its few connections take turns."""

    programs = ("pgbouncer",)
    admin_database = "postgres"
    url = Postgres.url

    def __init__(self, postgres, connections=3):
        super().__init__()
        self.data.mkdir()
        self._postgres, self._connections = postgres, connections

    def _command(self):
        users = self._file("users", f'"recsim" "{PASSWORD}"\n')
        settings = f"""
[databases]
* = host=127.0.0.1 port={self._postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = plain
auth_file = {users}
pool_mode = transaction
default_pool_size = {self._connections}
server_round_robin = 1
"""
        return ["pgbouncer", self._file("pgbouncer.ini", settings)]


SERVERS = {"postgresql": Postgres, "mariadb": MariaDB, "mysql": MySQL}


def missing(server):
    """None if it is installed, or else whether RECSIM_REQUIRE_SERVERS makes that a failure."""
    if not server.is_installed():
        required = os.environ.get("RECSIM_REQUIRE_SERVERS") == "1"
        # MySQL can't be installed everywhere, so it is required only where it is named.
        return required and (server is not MySQL or "RECSIM_MYSQL" in os.environ)
    return None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
