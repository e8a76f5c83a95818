"""From a URL to an Engine, and back to text without the password."""

import re
from typing import Any

import sqlalchemy as sa

from recsim.errors import InputError, MissingExtraError
from recsim.store import dialects

_EXAMPLE = "sqlite:///shop.db or postgresql://user:password@host/shop, or an Engine"
# A second @ is in order only among the options, as in host/shop?name=a@b.
_AT_SIGN_IN_PASSWORD = re.compile(r"[^/]*//[^:/]*:[^@]*@(?![^@/?]*/[^@?]*\?[^@]*=)[^@]*@")


def open_engine(url: str | sa.URL) -> sa.Engine:
    refuse_split_password(url)
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):  # Its message could show the password.
        raise InputError(f"That is not a database URL. Give one like {_EXAMPLE}.") from None
    try:
        engine = dialects.named(parsed.get_backend_name()).create_engine(parsed)
    except MissingExtraError:
        raise
    except (ImportError, sa.exc.ArgumentError, ValueError) as error:
        raise InputError(f"Can't open {describe(parsed)}: {error}") from None

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: sa.Dialect, _: object, arguments: Any, options: Any) -> Any:
        try:
            return dialect.connect(*arguments, **options)
        except TypeError as error:  # An option that the driver doesn't know.
            raise InputError(f"Can't open {describe(parsed)}: {error}") from None

    return engine


def refuse_split_password(url: str | sa.URL) -> None:
    """The password's tail would be taken for the host, and shown as that."""
    if (isinstance(url, str) and _AT_SIGN_IN_PASSWORD.match(url)) or (
        isinstance(url, sa.URL) and "@" in (url.host or "")
    ):
        raise InputError("The database URL has an @ in its password. Write it as %40.")


def describe(url: sa.URL) -> str:
    """The URL without its password, nor its options, which can hold one too."""
    return url.set(query={}).render_as_string(hide_password=True)
