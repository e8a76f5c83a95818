"""Postage and other charges, which an order lists as if they were products."""

import re

import numpy as np

from recsim.data.events import PURCHASE
from recsim.sources.protocol import Content, Core, Part, Training

_MOST_SOLD = 2_000  # A charge is on many orders, so only so many items' titles are read.
# The whole title must be one: "Shipping box" and "Special Delivery Teddy" are products.
_FEE = re.compile(
    r"((standard|express|next day|free|flat rate|international|online|web|dotcom) )?"
    r"(postage|shipping|delivery|carriage|freight|handling)"
    r"( (and|&) (packing|packaging|handling))?( (fee|charge|cost)s?)?"
    r"|(bank|card|payment|service|transaction) (fee|charge)s?|discount|manual|adjustment"
)


def fit(data: Training) -> Content | None:
    titles, activity = data.columns.get("title"), data.activity
    if titles is None or activity is None:
        return None
    size = len(data.core.items)
    sold = activity.total(lambda own: np.bincount(own.items[own.kinds == PURCHASE], None, size))
    most = np.argsort(-sold, kind="stable")[: min(_MOST_SOLD, np.count_nonzero(sold))].tolist()
    fees = [at for at in most if _FEE.fullmatch(" ".join(str(titles[at]).casefold().split()))]
    return {"items": np.array(fees, np.int32)} if fees else None


def read(content: Content, core: Core) -> np.ndarray:
    return content["items"]


PART = Part("fees", fit, read)
