"""Tells this process at once, and without SQL, that a Store changed what may be served."""

from collections import deque

import sqlalchemy as sa

_count = 0
_made_live: deque[str] = deque(maxlen=32)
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


def made_live(token: str) -> bool:
    """Whether this process lately made that build or experiment live."""
    return token in _made_live.copy()


def announce(live_token: str | None = None) -> None:
    global _count
    if live_token:
        _made_live.append(live_token)
    _count += 1


def announce_after(transaction: sa.Transaction, live_token: str | None) -> None:
    count()  # Lets go of the finished ones.
    _awaited[transaction] = live_token or _awaited.get(transaction)
