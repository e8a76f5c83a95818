"""A build that answers from its own arrays, with no database."""

import mmap
import os

import numpy as np

from recsim.data.vocabulary import UNKNOWN
from recsim.errors import DamagedBuildError, InputError
from recsim.model import archive
from recsim.model.batches import Audience, rank_in_blocks
from recsim.model.edition import Edition, Exclusions
from recsim.model.histories import History
from recsim.model.lists import Rules
from recsim.model.parts import Parts
from recsim.model.questions import Questions
from recsim.model.warming import warm_up
from recsim.runtime.files import replacing
from recsim.runtime.workers import Workers


class Model(Questions):
    """What `fit` returns. Immutable, and safe to share between threads."""

    def __init__(self, parts: Parts, exclusions: Exclusions | None = None) -> None:
        self._only_edition = Edition(parts, exclusions or Exclusions())

    def __repr__(self) -> str:
        return f"<recsim.Model: {len(self.parts.users):,} users, {len(self.parts.items):,} items>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. It replaces an older one in one step, even while that is loaded."""
        with replacing(path) as temporary, temporary.open("wb") as file:
            file.writelines(archive.pack(self.parts))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Map a saved model into memory, and compile what its answers need."""
        try:
            parts = map_parts(path)
        except OSError as error:
            raise InputError(f"Can't read {path}: {error.strerror}.") from error
        warm_up(parts)
        return cls(parts)

    def top_positions(
        self, users: np.ndarray, n: int, method: str = "items", fallback: bool = True
    ) -> np.ndarray:
        """`recommend` in bulk, as positions: a row a user, padded with -1. User -1 is unknown."""
        edition = self._only_edition
        rules = Rules(edition, n, fallback=fallback)
        workers = Workers(edition.parts.settings.get("threads"))
        blocks = rank_in_blocks(rules, Audience.as_built(edition), users, method, workers)
        top = np.concatenate([lists.items for _, lists in blocks])
        return np.pad(top, ((0, 0), (0, n - top.shape[1])), constant_values=UNKNOWN)

    def _edition(self) -> Edition:
        return self._only_edition

    def _history(self, edition: Edition, user_key: str, name_unknown: bool = False) -> History:
        return edition.stored_history(user_key)

    def _audience(self, edition: Edition, workers: Workers) -> tuple[Audience, np.ndarray]:
        rows = np.setdiff1d(np.arange(len(edition.parts.users)), list(edition.erased_users), True)
        return Audience.as_built(edition), rows


def map_parts(path: str | os.PathLike[str]) -> Parts:
    """A saved build, in memory that every process which maps the file shares."""
    with open(path, "rb") as file:
        if not os.fstat(file.fileno()).st_size:
            raise DamagedBuildError(f"{path} is empty, not a recsim model.")
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return archive.unpack(Parts, mapped, str(path))
