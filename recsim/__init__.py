"""recsim: a recommender engine to embed in a backend.

Names load on first use, so that importing recsim, and `recsim --help`, cost next to nothing.
"""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from recsim.errors import (
    BuildRefusedError,
    ClusterError,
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
    from recsim.evaluation.report import write_report
    from recsim.evaluation.result import Evaluation
    from recsim.evaluation.run import evaluate
    from recsim.evaluation.tuning import tune
    from recsim.job import purge, rebuild
    from recsim.model.fitting import fit
    from recsim.model.model import Model
    from recsim.model.segments import segments
    from recsim.neighbourhood.search import neighbours
    from recsim.recommender import Recommender, Status
    from recsim.store.builds import Build
    from recsim.store.export import include_object
    from recsim.store.importing import ImportReport
    from recsim.store.store import Store

_HOMES = {
    "Build": "store.builds",
    "Config": "config",
    "Evaluation": "evaluation.result",
    "ImportReport": "store.importing",
    "Model": "model.model",
    "Recommender": "recommender",
    "Scored": "data.scored",
    "Status": "recommender",
    "Store": "store.store",
    "evaluate": "evaluation.run",
    "fit": "model.fitting",
    "include_object": "store.export",
    "neighbours": "neighbourhood.search",
    "purge": "job",
    "rebuild": "job",
    "segments": "model.segments",
    "tune": "evaluation.tuning",
    "write_report": "evaluation.report",
}
_MODULES = ("clustering", "demo", "similarity")

__all__ = [
    "Build",
    "BuildRefusedError",
    "ClusterError",
    "Config",
    "ConfigError",
    "DamagedBuildError",
    "DatabaseError",
    "Evaluation",
    "FileError",
    "ImportReport",
    "InputError",
    "LimitError",
    "MissingExtraError",
    "Model",
    "NotBuiltError",
    "RebuildRunningError",
    "Recommender",
    "RecsimError",
    "SchemaError",
    "Scored",
    "Status",
    "Store",
    "clustering",
    "demo",
    "evaluate",
    "fit",
    "include_object",
    "neighbours",
    "purge",
    "rebuild",
    "segments",
    "similarity",
    "tune",
    "write_report",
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
