"""A small synthetic shop, for examples and tests. Its brands and its people are invented."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, groupby
from random import Random
from typing import Any, NamedTuple

import pandas as pd

# A category's brands, and its products with their usual prices.
# Products that stand side by side go together, and the first ones sell best.
_CATEGORIES = {
    "camping": (
        ("Fernvale", "Tarnwick", "Oakmere"),
        {"tent": 160, "tent pegs": 9, "sleeping bag": 80, "sleeping mat": 45, "head torch": 25,
         "camping stove": 40, "gas canister": 7, "backpack": 90},
    ),
    "coffee": (
        ("Brewlark", "Morrowcup", "Cremondi"),
        {"coffee beans": 14, "coffee grinder": 70, "espresso machine": 320, "milk jug": 15,
         "travel mug": 20, "french press": 30, "kettle": 50, "paper filters": 6},
    ),
    "running": (
        ("Stridewyn", "Pacerra", "Tarnwick"),
        {"running shoes": 110, "running socks": 12, "running shorts": 30, "rain jacket": 95,
         "sports watch": 180, "water bottle": 14, "energy gels": 18, "foam roller": 22},
    ),
    "baking": (
        ("Crumbwell", "Ovenlark", "Morrowcup"),
        {"cake tin": 16, "mixing bowl": 18, "stand mixer": 260, "kitchen scales": 24,
         "bread flour": 5, "proving basket": 17, "rolling pin": 13, "cookie cutters": 8},
    ),
    "gardening": (
        ("Loamsby", "Sprigwell", "Oakmere"),
        {"plant pots": 15, "potting soil": 9, "tomato seeds": 4, "watering can": 19,
         "garden hose": 35, "garden gloves": 11, "pruning shears": 27, "trowel": 12},
    ),
    "cycling": (
        ("Spokeriver", "Velmarro", "Pacerra"),
        {"bike helmet": 60, "bike lights": 28, "bike lock": 38, "pannier": 55, "bike pump": 24,
         "inner tube": 6, "tyre levers": 5, "chain oil": 8},
    ),
}  # fmt: skip
# Each brand of a category makes one line: its name, its tag and its share of the usual price.
_LINES = (("Everyday", "budget", 0.7), ("Classic", "mid-range", 1.0), ("Pro", "premium", 1.7))
_SUPPLIES = {
    "gas canister", "coffee beans", "paper filters", "energy gels", "bread flour", "potting soil",
    "tomato seeds", "inner tube", "chain oil",
}  # fmt: skip
_EVENT_COLUMNS = ["user", "item", "type", "time", "order", "session", "quantity", "price"]
_USERS = 600
_OPENING = datetime(2025, 1, 1, tzinfo=UTC)  # Fixed, so that importing again changes nothing.
_CLOSING = _OPENING + timedelta(days=180)


class Shop(NamedTuple):
    ratings: pd.DataFrame  # user, item, stars, time
    items: pd.DataFrame  # item, title, brand, category, tags, price
    searches: pd.DataFrame  # query, item, user, session, time, results

    @property
    def events(self) -> pd.DataFrame:
        """Columns user, item, type, time, order, session, quantity and price.

        They are the views, carts and orders that led to the ratings, some refunds, repeat orders of
        supplies, and the orders of guests.
        """
        return _events(self.ratings, self.items)


class _Item(NamedTuple):
    item: str
    title: str
    brand: str
    category: str
    tags: list[str]
    price: float


# Each category's products, each with its item in every line.
_Shelves = dict[str, dict[str, list[_Item]]]


def shop(seed: int = 0) -> Shop:
    """600 users, each with a hobby or two and a favourite price range.

    Items "sku-1" to "sku-144" have ratings. Of the rest, six are new and three are second listings.
    """
    random = Random(seed)
    shelves = _shelves()
    ratings: list[tuple[Any, ...]] = []
    searches: list[tuple[Any, ...]] = []
    for number in range(1, _USERS + 1):
        user, line = f"user-{number}", random.randrange(len(_LINES))
        hobbies = random.sample(list(shelves), 2)
        rated = set()
        for visit, day in enumerate(sorted(random.sample(range(180), random.randint(3, 6))), 1):
            category = random.choices([*hobbies, random.choice(list(shelves))], (14, 5, 1))[0]
            time = _OPENING + timedelta(days=day, seconds=random.randrange(8 * 3600, 22 * 3600))
            for product in _errand(list(shelves[category]), random):
                chosen = line if random.random() < 0.75 else random.randrange(len(_LINES))
                item, session = shelves[category][product][chosen], f"visit-{number}-{visit}"
                for query, click, results in _searches_for(product, item, random):
                    time += timedelta(seconds=random.randint(10, 200))
                    searches.append((query, click, user, session, time, results))
                if item.item not in rated:
                    rated.add(item.item)
                    # The right price range pleases, and so does one's main hobby.
                    mood = 2.9 + 1.2 * (chosen == line) + 0.5 * (category == hobbies[0])
                    stars = min(5, max(1, round(random.gauss(mood, 0.7))))
                    ratings.append((user, item.item, stars, time))
    return Shop(
        pd.DataFrame(ratings, columns=["user", "item", "stars", "time"]),
        pd.DataFrame(_catalogue(shelves)),
        pd.DataFrame(searches, columns=["query", "item", "user", "session", "time", "results"]),
    )


def _events(ratings: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    random = Random(len(ratings))
    rows: list[tuple[Any, ...]] = []
    item_of = {row[0]: _Item(*row) for row in items.itertuples(index=False)}
    rivals: dict[str, list[_Item]] = {}
    for item in map(item_of.__getitem__, sorted(set(ratings["item"]))):
        rivals.setdefault(item.tags[0], []).append(item)
    numbers = count(10_001)

    def visit(user: str | None, time: datetime, basket: list[tuple[_Item, int]]) -> None:
        """The basket has each item with the stars that it will get."""
        number = next(numbers)
        order, session, is_paid = f"A-{number}", f"web-{number}", user or random.random() < 0.7
        for item, _ in basket:
            compared = random.sample(rivals[item.tags[0]], random.randrange(3))
            for seen, type_ in [
                *((rival, "view") for rival in compared),
                (item, "view"),
                (item, "cart"),
            ]:
                time += timedelta(seconds=random.randint(10, 120))
                rows.append((user, seen.item, type_, time, None, session, None, None))
        time += timedelta(seconds=random.randint(60, 300))
        for item, stars in basket if is_paid else ():
            line = random.choice((1, 1, 2, 3)) if item.tags[0] in _SUPPLIES else 1, item.price
            rows.append((user, item.item, "purchase", time, order, session, *line))
            if stars <= 2 and random.random() < 0.6:
                rows.append(
                    (user, item.item, "refund", time + timedelta(days=6), order, None, *line)
                )

    rated = ratings.itertuples(index=False, name=None)
    for (user, _), of_the_day in groupby(rated, lambda row: (row[0], row[3].date())):
        _, bought, stars, times = zip(*of_the_day, strict=True)
        basket = list(zip(map(item_of.__getitem__, bought), stars, strict=True))
        visit(user, time := times[0].to_pydatetime() - timedelta(hours=1), basket)
        if random.random() < 0.15:  # Somebody else wants the same, and doesn't log in.
            visit(None, time + timedelta(hours=random.randint(1, 200)), basket)
        supplies = [
            (item, stars) for item, stars in basket if item.tags[0] in _SUPPLIES and stars > 3
        ]
        while supplies and (time := time + timedelta(days=random.randint(20, 40))) < _CLOSING:
            visit(user, time, supplies)
    events = pd.DataFrame(rows, columns=_EVENT_COLUMNS)
    return events.sort_values("time", kind="stable", ignore_index=True)


def _shelves() -> _Shelves:
    shelves: _Shelves = {category: {} for category in _CATEGORIES}
    number = 0
    for category, (brands, prices) in _CATEGORIES.items():
        for product, usual in prices.items():
            shelf = shelves[category][product] = []
            for brand, (line, tag, share) in zip(brands, _LINES, strict=True):
                number += 1
                title, price = f"{brand} {line} {product.title()}", round(usual * share) + 0.95
                shelf.append(_Item(f"sku-{number}", title, brand, category, [product, tag], price))
    return shelves


def _catalogue(shelves: _Shelves) -> list[_Item]:
    items = [item for products in shelves.values() for shelf in products.values() for item in shelf]
    best_sellers = [next(iter(products.values())) for products in shelves.values()]
    new = [
        pro._replace(title=f"{pro.title} Mark II", tags=[*pro.tags, "new"], price=pro.price + 5)
        for _, _, pro in best_sellers
    ]
    relisted = [item._replace(title=f"{item.title.upper()}.") for _, item, _ in best_sellers[:3]]
    unrated = enumerate(new + relisted, len(items) + 1)
    return items + [item._replace(item=f"sku-{number}") for number, item in unrated]


def _errand(products: list[str], random: Random) -> list[str]:
    """What one visit is for: a product, then those that go with it."""
    start = min(random.randrange(len(products)), random.randrange(len(products)))
    return products[start : start + random.randint(2, 4)]


def _searches_for(
    product: str, item: _Item, random: Random
) -> Iterator[tuple[str, str | None, int]]:
    """The query, click and number of results of each search on the way to an item."""
    if random.random() < 0.4:  # Found by browsing.
        return
    if random.random() < 0.05:
        at = random.randrange(len(product) - 1)
        slip = product[:at] + product[at + 1] + product[at] + product[at + 2 :]
        if slip != product:
            yield slip, None, 0
    wordings = (product, product.capitalize(), f"{item.brand.lower()} {product}")
    query = random.choices(wordings, (16, 2, 1))[0]
    results = 1 if query == wordings[2] else len(_LINES)
    yield query, item.item if random.random() < 0.85 else None, results
