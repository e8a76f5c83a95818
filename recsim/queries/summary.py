"""What the rebuild says about the query log: counts, never a query."""

from typing import Any

import numpy as np

from recsim.config.queries import QuerySettings
from recsim.data.searches import ABSENT, SearchLog


def notes_on(summary: dict[str, Any], settings: QuerySettings, log: SearchLog) -> list[str]:
    held = summary["held_back"]
    reasons = {
        "few_users": f"searched by fewer than {settings.min_users} users (min_users)",
        "no_results": "that mostly found no results",
        "personal": "like an e-mail address or a phone or card number",
        "blocked": "on the block list",
    }
    notes = []
    if total := sum(held.values()):
        why = ", ".join(f"{count:,} {reasons[name]}" for name, count in held.items() if count)
        notes.append(f"{total:,} of {summary['queries']:,} queries were held back: {why}.")
    if held["few_users"] and (advice := _advice(settings, log)):
        notes.append(advice)
    return notes


def _advice(settings: QuerySettings, log: SearchLog) -> str | None:
    """How to get suggestions from a log that mostly lacks users."""
    nameless = log.user == ABSENT
    if settings.sessions_are_users:
        nameless &= log.session == ABSENT
    count = np.count_nonzero(nameless)
    if 2 * count <= len(log):
        return None
    ways = "set min_users = 0 under [queries] if the log holds nothing private"
    if (log.session[nameless] != ABSENT).any():
        ways = f"set sessions_are_users = true if a session stands for a person, or {ways}"
    return (
        f"{count:,} of {len(log):,} rows of the query log have no user, and count as one person. "
        f"To suggest their queries, {ways}."
    )
