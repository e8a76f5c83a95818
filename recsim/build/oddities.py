"""Signs that the data is not what its owner takes it for."""

from collections.abc import Iterator

import numpy as np

from recsim.build.population import Population
from recsim.config import Config
from recsim.data.catalogue import Catalogue
from recsim.data.cells import shown
from recsim.data.vocabulary import UNKNOWN

_LEAST_SHARED_ROWS, _SHARED_RATIO = 200, 5


def oddities(
    everyone: Population,
    rows: np.ndarray,
    used: np.ndarray,
    catalogue: Catalogue | None,
    config: Config,
) -> Iterator[str]:
    """A sentence or two on each. `rows` counts each user's, and `used` marks the items in any."""
    users, items = everyone.users, everyone.items
    rows[[at for at in users.positions(config.events.guests()) if at != UNKNOWN]] = 0
    if len(rows) > 3 and rows.max() >= max(
        _LEAST_SHARED_ROWS, _SHARED_RATIO * np.partition(rows, -3)[-3]
    ):
        key = shown(users.key(int(rows.argmax())))
        yield (
            f"The user {key} has {rows.max():,} rows, far more than others do. If that id stands "
            "for guests, it links strangers' items. To part them, set "
            f"anonymous_users = [{key}] under [events]."
        )
    if catalogue and catalogue.keys and used.any():
        used = np.append(used, False)  # For UNKNOWN.
        if not used[items.positions(catalogue.keys)].any():
            matches = {
                name: np.count_nonzero(used[items.positions(map(str, cells.known()))])
                for name, cells in catalogue.columns.items()
            }
            best = max(matches, key=matches.__getitem__, default=None)
            fix = "Check that both use the same ids."
            if best is not None and matches[best]:
                name = shown(best)
                fix = f'Its column {name} would match: import it with columns={{"item": {name}}}.'
            yield f"None of the catalogue's item ids occurs in the ratings or events. {fix}"
