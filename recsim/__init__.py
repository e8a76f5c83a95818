"""recsim: a recommender engine to embed in a backend.

The names in __init__.pyi load on first use, so that importing recsim costs next to nothing.
"""

import logging

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Without a handler, Python would print the library's warnings for an application that logs nothing.
logging.getLogger(__name__).addHandler(logging.NullHandler())
