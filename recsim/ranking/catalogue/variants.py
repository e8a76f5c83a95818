"""Lists rank products. This picks the variant that stands for each."""

from typing import NamedTuple

import numpy as np

from recsim.data.vocabulary import UNKNOWN
from recsim.runtime.compiled import kernel, read_only

_NO_BOOSTS = read_only(np.empty(0, np.float32))


class Offer(NamedTuple):
    """What may be listed, by product. Without variants, each item is a product."""

    eligible: np.ndarray
    boosts: np.ndarray | None
    variants: np.ndarray | None = None  # int32; UNKNOWN where none is eligible


def offer_of(
    products: np.ndarray, choosers: np.ndarray, eligible: np.ndarray, boosts: np.ndarray | None
) -> Offer:
    """Of a product's eligible variants, the most boosted one, and then the most chosen."""
    factors = _NO_BOOSTS if boosts is None else read_only(boosts)
    variants = _best_variants(products, choosers, eligible, factors)
    by_product = None if boosts is None else boosts[variants]
    return Offer(read_only(variants != UNKNOWN), by_product, variants)


@kernel
def _best_variants(
    products: np.ndarray, choosers: np.ndarray, eligible: np.ndarray, boosts: np.ndarray
) -> np.ndarray:
    best = np.full(len(products), UNKNOWN, np.int32)
    for item in range(len(products)):
        if not eligible[item]:
            continue
        rival = best[products[item]]
        if rival == UNKNOWN:
            is_better = True
        elif len(boosts) and boosts[item] != boosts[rival]:
            is_better = boosts[item] > boosts[rival]
        else:  # An item that came after the build has no count, and comes after all that have.
            is_better = item < len(choosers) and choosers[item] > choosers[rival]
        if is_better:
            best[products[item]] = item
    return best
