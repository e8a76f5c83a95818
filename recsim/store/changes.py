"""Tells this process at once, and without SQL, that a Store changed what may be served."""

import sqlalchemy as sa

_count = 0
# The application's transactions that hold such a change. SQLAlchemy has no event after a commit.
_awaited: set[sa.Transaction] = set()


def count() -> int:
    """Grows right after each such commit."""
    if _awaited:
        for transaction in _awaited.copy():
            if not transaction.is_active:
                announce()
                _awaited.discard(transaction)
    return _count


def announce() -> None:
    global _count
    _count += 1


def announce_after(transaction: sa.Transaction) -> None:
    count()  # Lets go of the finished ones.
    _awaited.add(transaction)
