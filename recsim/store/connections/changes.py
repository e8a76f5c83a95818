"""Tells this process at once, and without SQL, that a Store changed what may be served."""

import sqlalchemy as sa

_count = 0
_made_live: str | None = None
# The application's transactions that hold such a change. SQLAlchemy has no event after a commit.
_awaited: dict[sa.Transaction, str | None] = {}


def count() -> int:
    """Grows right after each such commit."""
    if _awaited:
        for transaction, live_token in _awaited.copy().items():
            if not transaction.is_active:
                announce(live_token)
                _awaited.pop(transaction, None)
    return _count


def made_live() -> str | None:
    """The token of the build that this process last published or rolled back to."""
    return _made_live


def announce(live_token: str | None = None) -> None:
    global _count, _made_live
    _made_live = live_token or _made_live
    _count += 1


def announce_after(transaction: sa.Transaction, live_token: str | None) -> None:
    count()  # Lets go of the finished ones.
    _awaited[transaction] = live_token or _awaited.get(transaction)
