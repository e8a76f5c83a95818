"""What sells now, or without times what most users like, which fill a list that is too short."""

from typing import NamedTuple

import numpy as np

from recsim.neighbourhood.time_evidence import count_likes
from recsim.sources.protocol import Content, Core, Part, Training


class Popularity(NamedTuple):
    likes: np.ndarray  # int32: the users who like each item
    order: np.ndarray  # int32: all items, most popular first
    shares: np.ndarray  # float32: each one's share of recent demand or of the users, in that order


def fit(data: Training) -> Content:
    likes = count_likes(data.with_guests).astype(np.int32)
    if (shares := data.fitted["items"].get("demand")) is None:
        shares = (likes / max(1, len(data.lots))).astype(np.float32)
    order = np.lexsort((-likes, -shares)).astype(np.int32)
    return {"likes": likes, "order": order, "shares": shares[order]}


def read(content: Content, core: Core) -> Popularity:
    return Popularity(content["likes"], content["order"], content["shares"])


PART = Part("popular", fit, read)
