"""A build that answers from its own arrays, with no database."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from recsim.build import archive
from recsim.build.contents import BuildContents
from recsim.build.fitting import fit_build
from recsim.config import ConfigSource, load_config
from recsim.data.histories import History
from recsim.errors import InputError
from recsim.files import DataSource
from recsim.ranking.batches import Audience
from recsim.ranking.exclusions import Exclusions
from recsim.ranking.shop_lists import ShopQuestions
from recsim.ranking.view import BuildView
from recsim.ranking.warming import warm_up
from recsim.runtime.files import replacing
from recsim.runtime.workers import Workers


class Model(ShopQuestions):
    """What `fit` returns. Immutable, and safe to share between threads."""

    _reads_live_histories = False

    def __init__(self, parts: BuildContents, exclusions: Exclusions | None = None) -> None:
        self._only_view = BuildView(parts, exclusions or Exclusions())

    def __repr__(self) -> str:
        return f"<recsim.Model: {len(self.parts.users):,} users, {len(self.parts.items):,} items>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. It replaces an older one in one step, even while that is loaded."""
        with replacing(_checked_path(path)) as temporary, temporary.open("wb") as file:
            file.writelines(archive.pack(self.parts.sections))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read a saved model into memory, and compile what its answers need.

        >>> recsim.fit(ratings).save("shop.recsim")
        >>> recsim.Model.load("shop.recsim")
        <recsim.Model: 3 users, 3 items>
        """
        try:  # Mapped, a file that is copied over would kill the process.
            parts = BuildContents.unpack(Path(_checked_path(path)).read_bytes(), str(path))
        except OSError as error:
            raise InputError(f"Can't read {path}: {error.strerror}.") from error
        warm_up(parts)
        return cls(parts)

    def _view(self) -> BuildView:
        return self._only_view

    def _history(
        self, view: BuildView, user_key: str, asked_about: Collection[str] = ()
    ) -> History:
        return view.stored_history(user_key)

    def _audience(self, view: BuildView, workers: Workers) -> tuple[Audience, np.ndarray]:
        rows = np.setdiff1d(np.arange(len(view.parts.users)), list(view.erased_users), True)
        return Audience.as_built(view), rows


def fit(
    ratings: DataSource | None,
    config: ConfigSource = None,
    items: DataSource | None = None,
    searches: DataSource | None = None,
    *,
    events: DataSource | None = None,
    dask: Any = None,
) -> Model:
    """Build a model with no database. Each source is a path, a DataFrame, rows or None.

    >>> recsim.fit([("ann", "tent", 5), ("bob", "tent", 4)])
    <recsim.Model: 2 users, 1 items>
    """
    from recsim.files.collect import (
        collect_events,
        collect_items,
        collect_ratings,
        collect_searches,
    )

    config = load_config(config)
    parts = fit_build(
        collect_ratings(ratings),
        config,
        None if items is None else collect_items(items),
        None if searches is None else collect_searches(searches),
        workers=Workers(config.threads, dask),
        events=None if events is None else collect_events(events),
    )
    warm_up(parts)
    return Model(parts)


def _checked_path(path: object) -> str | os.PathLike[str]:
    """`open` would take a number or True for a file descriptor, and close it."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f'path={path!r} is not a path. Give one such as "shop.recsim".')
    return path
