"""What the notebooks run on: MovieLens where RECSIM_DATA is set, or else the synthetic shop.

MovieLens (ml-latest-small) is by GroupLens Research: Harper and Konstan, "The MovieLens Datasets:
History and Context", 2015.
"""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import recsim


class Sample(NamedTuple):
    name: str
    ratings: pd.DataFrame  # user, item, rating, time
    items: pd.DataFrame  # item, title, category and more
    searches: pd.DataFrame  # query, item, user, time and more

    def titled(self, entries: list[recsim.Scored]) -> pd.DataFrame:
        """A list of items as a table, by title."""
        table = pd.DataFrame(entries, columns=["item", "score", "source"])
        titles = dict(zip(self.items["item"], self.items["title"], strict=True))
        # A reason without an id is the item's own popularity, or the history's hidden items.
        names = [titles.get(entry.id, f"({entry.source})") for entry in entries]
        return table.set_index(pd.Index(names, name="title"))


def load() -> Sample:
    if not os.environ.get("RECSIM_DATA"):
        shop = recsim.demo.shop()
        ratings = shop.ratings.rename(columns={"stars": "rating"})
        return Sample("the synthetic shop", ratings, shop.items, shop.searches)

    def read(name: str) -> pd.DataFrame:
        path = Path(os.environ["RECSIM_DATA"], "ml-latest-small", name)
        names = {"userId": "user", "movieId": "item", "timestamp": "time", "tag": "query"}
        return pd.read_csv(path).rename(columns=names)

    films = read("movies.csv")
    genres = films.genres.str.split("|")
    # MovieLens has no query log. A tag stands in for a search, and its film for the click.
    return Sample(
        "MovieLens",
        read("ratings.csv"),
        films.assign(genres=genres, category=genres.str[0]),
        read("tags.csv"),
    )
