"""The stated limits, each set well above what real data brings."""

from numbers import Integral

from recsim.errors import InputError, LimitError

MAX_ID_BYTES = 512
MAX_QUERY_CHARACTERS = 1_000
MAX_N = 100_000
MAX_K = 100_000
MAX_EVENT_TYPES = 1_000
RECENT_EVENTS = 1_000  # Of one user: what a request reads, and what the ranking weighs.


def check_count(name: str, value: int, limit: int, *, least: int = 0) -> int:
    """The argument as a plain int, if it is a whole number within its range."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise InputError(f"{name}={value!r} is not a whole number.")
        value = int(value)
    if value < least:
        raise InputError(f"{name}={value} is too small. Use {least} or more.")
    if value > limit:
        raise LimitError(f"{name}={value} is past the limit of {limit:,}. Ask for fewer.")
    return value
