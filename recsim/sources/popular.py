"""The items that most users like, which fill a list that is too short."""

from typing import NamedTuple

import numpy as np

from recsim.neighbourhood.time_evidence import count_likes
from recsim.sources.protocol import Content, Core, Part, Training


class Popularity(NamedTuple):
    likes: np.ndarray  # int32: the users who like each item
    order: np.ndarray  # int32: all items, most liked first
    shares: np.ndarray  # float32: the share of users who like each, in that order


def fit(data: Training) -> Content:
    likes = count_likes(data.ratings, data.liked).astype(np.int32)
    order = np.argsort(-likes, kind="stable").astype(np.int32)
    shares = likes[order] / max(1, len(data.ratings.users))
    return {"likes": likes, "order": order, "shares": shares.astype(np.float32)}


def read(content: Content, core: Core) -> Popularity:
    return Popularity(content["likes"], content["order"], content["shares"])


PART = Part("popular", fit, read)
