"""Optional dependencies."""

import importlib
from types import ModuleType

from recsim.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import a module that one of recsim's extras provides."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, from recsim's '{extra}' extra. "
            f'In your clone of recsim, run: pip install ".[{extra}]"'
        ) from error
