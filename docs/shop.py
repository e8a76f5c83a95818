"""A small shop backend around recsim.

    recsim demo
    gunicorn shop:app --pythonpath docs --preload -w 2 -k uvicorn_worker.UvicornWorker

A real shop takes the user from its own session, never from the address.
"""

import os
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


class Rating(BaseModel):
    item: str
    stars: float | None = None


def listed(entries: list[recsim.Scored]) -> list[dict[str, Any]]:
    return [entry._asdict() for entry in entries]


# Plain `def`, not `async def`: FastAPI then runs these in its thread pool.
@app.get("/users/{user}/recommendations")
def recommendations(user: str, n: Count = 10, brand: str | None = None) -> list[dict[str, Any]]:
    return listed(rec.recommend(user, n, where={"brand": brand} if brand else None))


@app.post("/users/{user}/ratings", status_code=204)
def rate(user: str, rating: Rating) -> None:
    store.rate(user, rating.item, rating.stars)


@app.get("/items/{item}/similar")
def similar(item: str, n: Count = 10) -> list[dict[str, Any]]:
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
