"""Related searches: `python -m benchmarks.searches [next_query items build serve examples]`."""

import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import recsim
from benchmarks.harness import best_of, in_own_process, real_data, show
from support.public_searches import best_buy, home_depot, letters, next_queries
from support.search_log import planted_log

ROWS, TOPICS = 5_000_000, 6_100  # About 300,000 distinct queries.
CALLS, FOLDS = 3_000, 5
# Chosen after the settings. The last five of each are misspelt.
BEST_BUY_EXAMPLES = """
    dragon age, nhl 12, splinter cell, deus ex, street fighter, ncaa football, sonic, crysis 2,
    medal of honor, ufc, dead rising, fable, grand theft auto, ace combat, your shape,
    homefrnt, minecraf, bulletstrom, duke nukum, left 4 ded
"""
HOME_DEPOT_EXAMPLES = """
    miter saw, screen door, attic fan, rain barrel, wood stove, porch paint, range hood,
    snow blower, roofing nails, doorbell, door mat, well pump, work bench, garden cart,
    under cabinet lighting, hedge trimer, carbon monoxyde detector, bathtub fauset,
    laminat flooring, storge shed
"""

Suggest = Callable[[str], list[str]]


def best_buy_clicks() -> pd.DataFrame:
    return best_buy(real_data("bestbuy-searches"))


def home_depot_model() -> recsim.Model:
    searches, items = home_depot(real_data("homedepot"))
    return recsim.fit(None, {"content": False, "queries": {"min_users": 0}}, items, searches)


def related(train: pd.DataFrame) -> Suggest:
    model = recsim.fit(None, searches=train)
    return lambda query: [entry.id for entry in model.related_queries(query, 10)]


def rival(train: pd.DataFrame, *, by_words: bool) -> Suggest:
    """Most popular, or Jaccard overlap of words x log popularity, among queries of three users."""
    by_key = train.assign(text=train["query"].str.lower()).groupby(train["query"].map(letters))
    known = by_key.agg(text=("text", lambda texts: texts.mode()[0]), users=("user", "nunique"))
    known = known[known["users"] >= 3]
    bags, popularity = [set(text.split()) for text in known["text"]], np.log1p(known["users"])

    def suggest(query: str) -> list[str]:
        typed = set(query.lower().split())
        overlap = [len(typed & bag) / len(typed | bag) for bag in bags] if by_words else 1
        scores = (popularity * overlap).drop(letters(query), errors="ignore")
        return scores[scores > 0].nlargest(10).index.tolist()

    return suggest


def next_query_scores(clicks: pd.DataFrame, fit: Callable[[pd.DataFrame], Suggest]) -> pd.DataFrame:
    """A row a step, foreseen from the other folds' users."""
    product = clicks.groupby(clicks["query"].map(letters))["item"].agg(lambda own: own.mode()[0])
    steps, rows = next_queries(clicks), []
    for fold in range(FOLDS):
        suggest = cache(fit(clicks[clicks["user"] // 2 % FOLDS != fold]))
        for step in steps[steps["user"] // 2 % FOLDS == fold].itertuples():
            found = list(map(letters, suggest(step.query)))
            products = product[found[:5]].nunique()
            rows.append((step.user, reciprocal_rank(step.next, found), products))
    return pd.DataFrame(rows, columns=["user", "rank", "products"])


def reciprocal_rank(wanted: object, found: list) -> float:
    return 1 / (found.index(wanted) + 1) if wanted in found else 0


def next_query() -> None:
    """Settings were chosen on the steps of even-numbered users, so the odd ones are the test."""
    clicks = best_buy_clicks()

    def scores(fit: Callable[[pd.DataFrame], Suggest]) -> pd.DataFrame:
        return next_query_scores(clicks, fit)

    def alone(train: pd.DataFrame) -> pd.DataFrame:
        return train.assign(user=range(len(train)))

    ours, overlap = scores(related), scores(lambda train: rival(train, by_words=True))
    popular = scores(lambda train: rival(train, by_words=False))
    tested = ours["user"] % 2 == 1
    for name, rows in ("test users", tested), ("with the tuning users", tested | True):
        ranks = ours["rank"][rows]
        detail = (
            f"standard error {ranks.sem():.3f}; word overlap {overlap['rank'][rows].mean():.3f}"
        )
        detail += f", most popular {popular['rank'][rows].mean():.3f}; {len(ranks)} steps"
        show(f"next query, {name}: MRR@10", ranks.mean(), detail, at_least=0.135)
    detail = f"word overlap {overlap['products'][tested].mean():.1f}"
    show("products among the top five", ours["products"][tested].mean(), detail, at_least=3.5)
    poorer_logs = {
        "a tenth of the clicks": lambda log: log.assign(item=log["item"][::10].astype(str)),
        "no clicks": lambda log: log.drop(columns="item"),
        "no visits": alone,
        "neither": lambda log: alone(log).drop(columns="item"),
    }
    for name, thinned in poorer_logs.items():
        ranks = scores(lambda train, thinned=thinned: related(thinned(train)))["rank"][tested]
        least = round(overlap["rank"][tested].mean(), 4)
        show(f"next query, with {name}: MRR@10", ranks.mean(), "word overlap's", at_least=least)


def items() -> None:
    """Settings were chosen on the older four fifths."""
    clicks = best_buy_clicks()
    train, test = clicks[: len(clicks) * 4 // 5], clicks[len(clicks) * 4 // 5 :]
    model, popular = recsim.fit(None, searches=train), train["item"].value_counts().index[:10]
    by_query = train.groupby(train["query"].str.lower())["item"]
    clicked = by_query.agg(lambda own: own.value_counts().index[:5].tolist())
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4))
    known = grams.fit_transform(clicked.index)

    def precisions(search: Callable[[str], list]) -> pd.Series:
        filled = cache(lambda query: list(dict.fromkeys([*search(query), *popular]))[:5])
        return pd.Series(
            map(reciprocal_rank, test["item"], map(filled, test["query"]), strict=True), test.index
        )

    ours = precisions(lambda query: [entry.id for entry in model.items_for_query(query, 5)])
    theirs = precisions(lambda query: clicked.iloc[(known @ grams.transform([query]).T).argmax()])
    show("items_for_query: MAP@5", ours.mean(), f"n-grams {theirs.mean():.3f}", at_least=0.75)
    unseen = ~test["query"].str.lower().isin(clicked.index)
    work, least = f"items_for_query, {unseen.sum()} unseen: MAP@5", round(theirs[unseen].mean(), 4)
    show(work, ours[unseen].mean(), "the nearest query by character n-grams", at_least=least)


def write_large_log(folder: str) -> None:
    """The same synthetic log twice: in a store, and as a plain table for pandas."""
    searches, items = planted_log(ROWS, TOPICS, seed=2)
    with recsim.Store(f"sqlite:///{folder}/store.db") as store:
        store.migrate()
        store.add_items(items)
        store.add_searches(searches)
    with closing(sqlite3.connect(f"{folder}/plain.db")) as connection:
        searches.to_sql("log", connection, index=False, chunksize=200_000)


def rebuild(folder: str) -> dict:
    return recsim.rebuild(recsim.Store(f"sqlite:///{folder}/store.db")).info["searches"]


def read_with_pandas(folder: str) -> int:
    return len(pd.read_sql("SELECT * FROM log", f"sqlite:///{folder}/plain.db"))


def build() -> None:
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(write_large_log, folder)
        in_own_process(rebuild, folder)  # Compiles.
        ours, peer = in_own_process(rebuild, folder), in_own_process(read_with_pandas, folder)
    size = f"{peer.result:,} rows, {ours.result['queries']:,} queries, {ours.result['kept']:,} kept"
    detail = f"{ours.seconds:.1f} s / {peer.seconds:.1f} s; {size}"
    show("rebuild / pandas.read_sql", ours.seconds / peer.seconds, detail, at_most=1.5)
    show("rebuild: peak MB", ours.peak_mb, f"pandas {peer.peak_mb:.0f}", at_most=2_000)


def serve() -> None:
    random = np.random.default_rng(0)

    def misspelt(query: str) -> str:
        at = random.integers(len(query))
        return f"{query[:at]}q{query[at + 1 :]}"

    models = {
        "Best Buy": recsim.fit(None, searches=best_buy_clicks()),
        "Home Depot": home_depot_model(),
    }
    for name, model in models.items():
        queries = model.parts.related.queries
        known = queries.keys(random.integers(len(queries), size=CALLS))
        begun = [query[: random.integers(len(query)) + 1] for query in known]
        for call, kind, inputs, most in [
            (model.related_queries, "known", known, 50),
            (model.related_queries, "misspelt", list(map(misspelt, known)), None),
            (model.complete_query, "a prefix", begun, 50),
            (model.complete_query, "misspelt", list(map(misspelt, begun)), None),
            (model.items_for_query, "known", known, None),
        ]:
            seconds = best_of(lambda call=call, inputs=inputs: list(map(call, inputs)))[1]
            show(f"{name}: {call.__name__}, {kind}, us", seconds / CALLS * 1e6, at_most=most)


def examples() -> None:
    for model, queries in [
        (recsim.fit(None, searches=best_buy_clicks()), BEST_BUY_EXAMPLES),
        (home_depot_model(), HOME_DEPOT_EXAMPLES),
    ]:
        for query in map(str.strip, queries.split(",")):
            print(f"{query:<20}", "; ".join(entry.id for entry in model.related_queries(query)))


def main() -> None:
    parts = {part.__name__: part for part in (next_query, items, build, serve, examples)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
