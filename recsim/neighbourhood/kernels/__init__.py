"""The compiled core of the neighbour search."""
