"""Similarity for every kind of object."""

import lazy_loader

# A rebuild needs one module from here, and none of the libraries behind the public names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
