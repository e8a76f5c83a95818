"""From a URL to an Engine, and back to text without the password."""

import inspect
import re
from typing import Any

import sqlalchemy as sa

from recsim.errors import InputError, MissingExtraError
from recsim.store import dialects

_EXAMPLE = "sqlite:///shop.db or postgresql://user:password@host/shop, or an Engine"
# A second @ is in order only among the options, as in host/shop?name=a@b.
_AT_SIGN_IN_PASSWORD = re.compile(r"[^/]*//[^:/]*:[^@]*@(?![^@/?]*/[^@?]*\?[^@]*=)[^@]*@")
# Options of asyncio drivers that change neither where they connect, nor how safely.
_TUNING = re.compile(r"timeout|cache|statement_name|check_same_thread")


def engine_for(given: Any) -> sa.Engine:
    """The application's Engine itself, or a new one."""
    if not isinstance(engine := getattr(given, "sync_engine", given), sa.Engine):
        return _open(given)
    _refuse_split_password(engine.url)
    if not engine.dialect.is_async:
        return engine
    # Its connections belong to an event loop, so recsim makes its own to the same place.
    if dialects.of(engine).in_memory(engine.url):
        raise InputError("An AsyncEngine's database in memory can't be shared. Use a file.")
    creator: Any = engine.pool._creator
    options = inspect.getclosurevars(creator).nonlocals.get("cparams", {"creator": None})
    in_url = engine.dialect.create_connect_args(engine.url)[1].keys() | {"context"}
    if beyond := [name for name in options.keys() - in_url if not _TUNING.search(name)]:
        raise InputError(
            f"recsim makes its own connections from an AsyncEngine's URL, and would miss its "
            f"{', '.join(sorted(beyond))}. Give the store a URL that says the same, or an Engine."
        )
    own = _open(engine.url)
    if names := engine.get_execution_options().get("schema_translate_map"):
        own.update_execution_options(schema_translate_map=names)
    return own


def describe(url: sa.URL) -> str:
    """The URL without its password, nor its options, which can hold one too."""
    return url.set(query={}).render_as_string(hide_password=True)


def _open(given: str | sa.URL) -> sa.Engine:
    _refuse_split_password(given)
    try:
        url = sa.make_url(given)
    except sa.exc.ArgumentError, ValueError:  # Its message could show the password.
        raise InputError(f"That is not a database URL. Give one like {_EXAMPLE}.") from None
    dialect = dialects.named(url.get_backend_name())
    try:
        if "+" in url.drivername and url.get_dialect().is_async:
            options = {name: value for name, value in url.query.items() if not _TUNING.search(name)}
            if url.get_driver_name() == "asyncpg" and "ssl" in options:
                options["sslmode"] = options.pop("ssl")
            url = url.set(drivername=url.get_backend_name(), query=options)
        engine = dialect.create_engine(url.difference_update_query(["schema"]))
    except MissingExtraError:
        raise
    except (ImportError, sa.exc.ArgumentError, ValueError) as error:
        raise InputError(f"Can't open {describe(url)}: {error}") from None
    if schema := url.query.get("schema"):
        engine.update_execution_options(schema_translate_map={None: schema})

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: sa.Dialect, _: object, arguments: Any, options: Any) -> Any:
        try:
            return dialect.connect(*arguments, **options)
        except (TypeError, RuntimeError) as error:  # An unknown option, or a missing package.
            raise InputError(f"Can't open {describe(url)}: {error}") from None

    return engine


def _refuse_split_password(url: str | sa.URL) -> None:
    """The password's tail would be taken for the host, and shown as that."""
    if (isinstance(url, str) and _AT_SIGN_IN_PASSWORD.match(url)) or (
        isinstance(url, sa.URL) and "@" in (url.host or "")
    ):
        raise InputError("The database URL has an @ in its password. Write it as %40.")
