"""A shop's backend around recsim, with a handler for each page. shop-pages.md explains them.

    recsim demo
    gunicorn shop:app --pythonpath docs --preload -w 2 -k uvicorn_worker.UvicornWorker

A real shop takes the user from its own session, never from the address. That holds for the visitor
at login too, whose history the user takes over.
"""

import os
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import recsim

# Made at import: under --preload, compilation happens once, before the workers fork.
store = recsim.Store(os.environ.get("RECSIM_DB", "sqlite:///recsim.db"))
rec = recsim.Recommender(store)
app = FastAPI(title="Shop")

Count = Annotated[int, Query(ge=1, le=100)]
Items = Annotated[list[str], Query(max_length=200)]
Listed = list[dict[str, Any]]


class Rating(BaseModel):
    item: str
    stars: float | None = None


class Event(BaseModel):
    item: str
    type: str = "view"


class Order(BaseModel):
    order: str
    quantities: dict[str, int]


class Login(BaseModel):
    visitor: str


def listed(entries: list[recsim.Scored]) -> Listed:
    return [entry._asdict() for entry in entries]


class Page:
    """Rows of items, in which none comes twice."""

    def __init__(self, *shown: str) -> None:
        self.rows: dict[str, Listed] = {}
        self.shown = list(shown)

    def add(self, name: str, entries: list[recsim.Scored]) -> None:
        if entries:
            self.rows[name] = listed(entries)
            self.shown += [entry.id for entry in entries]


# Plain `def`, not `async def`: FastAPI then runs these in its thread pool.
@app.get("/users/{user}/home")
def home(user: str, n: Count = 6) -> dict[str, Listed]:
    """For a customer, or for a visitor whose cookie serves as the user."""
    page = Page()
    page.add("buy again", rec.buy_again(user, n, fallback=False))
    page.add("for you", rec.recommend(user, n, deny=page.shown, fallback=False, placement="home"))
    page.add("trending", rec.trending(n, deny=page.shown))
    return page.rows


@app.get("/home")
def visitors_home(viewed: Items = [], n: Count = 6) -> dict[str, Listed]:  # noqa: B006
    """For a visitor of whom the shop stores nothing. The browser sends what they have viewed."""
    page = Page()
    page.add("for you", rec.recommend(history=viewed, n=n, fallback=False))
    page.add("trending", rec.trending(n, deny=page.shown))
    return page.rows


@app.post("/users/{user}/login", status_code=204)
def log_in(user: str, login: Login) -> None:
    store.merge_users(login.visitor, into=user)


@app.get("/items/{item}")
def product(item: str, n: Count = 6) -> dict[str, Listed]:
    page = Page()
    page.add("bought together", rec.bought_together(item, n, fallback=False))
    page.add("similar", rec.similar_items(item, n, deny=page.shown))
    return page.rows


@app.get("/cart")
def cart(item: Items, n: Count = 4, max_price: float | None = None) -> Listed:
    where = None if max_price is None else {"price": {"max": max_price}}
    return listed(rec.bought_together(item, n, where=where))


@app.get("/users/{user}/search")
def search(user: str, q: str, hit: Items) -> dict[str, Any]:
    """The hits come from the shop's own search engine. A category page is done the same way."""
    return {"results": listed(rec.rerank(user, hit)), "related": related(q)}


@app.get("/because")
def because_you_viewed(viewed: Items, n: Count = 6) -> dict[str, Listed]:
    """A row for each of the last three items, the newest first."""
    page = Page(*viewed)
    for item in list(dict.fromkeys(reversed(viewed)))[:3]:
        page.add(item, rec.similar_items(item, n, deny=page.shown, fallback=False))
    return page.rows


def weekly_emails(subscribers: list[str]) -> Iterator[tuple[str, dict[str, Listed]]]:
    """For a scheduled job. Whoever has nothing personal to read gets no e-mail."""
    for user in subscribers:
        page = Page()
        page.add("running low", rec.buy_again(user, 3, fallback=False))
        page.add("new to you", rec.recommend(user, 6, fallback=False, include_seen=False))
        if page.rows:
            yield user, page.rows


@app.post("/users/{user}/events", status_code=204)
def track(user: str, event: Event) -> None:
    store.track(user, event.item, event.type)


@app.post("/users/{user}/orders", status_code=204)
def check_out(user: str, order: Order) -> None:
    for item, quantity in order.quantities.items():
        store.track(user, item, "purchase", order=order.order, quantity=quantity)


@app.post("/users/{user}/ratings", status_code=204)
def rate(user: str, rating: Rating) -> None:
    store.rate(user, rating.item, rating.stars)


@app.get("/users/{user}/recommendations")
def recommendations(user: str, n: Count = 10, brand: str | None = None) -> Listed:
    return listed(rec.recommend(user, n, where={"brand": brand} if brand else None))


@app.get("/items/{item}/similar")
def similar(item: str, n: Count = 10) -> Listed:
    return listed(rec.similar_items(item, n))


@app.get("/searches/related")
def related(q: str, n: Count = 5) -> list[str]:
    return [entry.id for entry in rec.related_queries(q, n)]


@app.get("/health")
def health() -> dict[str, Any]:
    status = rec.status()
    return {"build": status.build and status.build.id, "problem": status.problem}


@app.exception_handler(recsim.InputError)
def bad_input(request: Request, error: recsim.InputError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=422)
