"""recsim: a recommender engine to embed in a backend.

Names load on first use, so that importing recsim, and `recsim --help`, cost next to nothing.
"""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from recsim.errors import (
    BuildRefusedError,
    ConfigError,
    DamagedBuildError,
    DatabaseError,
    FileError,
    InputError,
    LimitError,
    MissingExtraError,
    NotBuiltError,
    RebuildRunningError,
    RecsimError,
    SchemaError,
)

if TYPE_CHECKING:
    from recsim import clustering, demo, similarity
    from recsim.config import Config
    from recsim.data.scored import Scored
    from recsim.evaluation.result import Evaluation
    from recsim.evaluation.run import evaluate
    from recsim.job import purge, rebuild
    from recsim.model.fitting import fit
    from recsim.model.model import Model
    from recsim.neighbourhood.search import neighbours
    from recsim.recommender import Recommender
    from recsim.store.builds import Build
    from recsim.store.store import Store

_HOMES = {
    "Build": "store.builds",
    "Config": "config",
    "Evaluation": "evaluation.result",
    "Model": "model.model",
    "Recommender": "recommender",
    "Scored": "data.scored",
    "Store": "store.store",
    "evaluate": "evaluation.run",
    "fit": "model.fitting",
    "neighbours": "neighbourhood.search",
    "purge": "job",
    "rebuild": "job",
}
_MODULES = ("clustering", "demo", "similarity")

__all__ = [
    "Build",
    "BuildRefusedError",
    "Config",
    "ConfigError",
    "DamagedBuildError",
    "DatabaseError",
    "Evaluation",
    "FileError",
    "InputError",
    "LimitError",
    "MissingExtraError",
    "Model",
    "NotBuiltError",
    "RebuildRunningError",
    "RecsimError",
    "Recommender",
    "SchemaError",
    "Scored",
    "Store",
    "clustering",
    "demo",
    "evaluate",
    "fit",
    "neighbours",
    "purge",
    "rebuild",
    "similarity",
]

# Without a handler, Python would print the library's warnings for an application that logs nothing.
logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
