"""The ranking sources, a module each. `method=` names one."""

from typing import Literal

from recsim.errors import InputError, nearest_hint
from recsim.sources import als, content, items, users

# In the order in which they are fitted.
SOURCES = {part.name: part for part in (content.PART, items.PART, users.PART, als.PART)}

Method = Literal["items", "users", "content", "als"]


def checked_method(method: object) -> str:
    if not isinstance(method, str) or method not in SOURCES:
        raise InputError(f"There is no method {method!r}. {nearest_hint(method, SOURCES)}")
    return method
