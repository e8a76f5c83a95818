"""The worked example, under gunicorn, while builds are published."""

import os
import runpy
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

import recsim

CONFIGS = [{"items": {"measure": "cosine"}}, {"items": {"measure": "jaccard", "k": 20}}]
USERS = [f"user-{number}" for number in range(1, 21)]


@pytest.fixture
def shop(tmp_path):
    data = recsim.demo.shop()
    store = recsim.Store(url := f"sqlite:///{tmp_path}/shop.db")
    store.migrate()
    store.add_ratings(data.ratings)
    store.add_items(data.items)
    store.add_searches(data.searches)
    recsim.rebuild(store, CONFIGS[0])
    with served(url) as client:
        yield store, data, client


@contextmanager
def served(url):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = "gunicorn shop:app --preload -w 2 -k uvicorn_worker.UvicornWorker"
        server = subprocess.Popen(
            [sys.executable, "-m", *command.split(), "-b", f"fd://{listener.fileno()}"],
            cwd=Path(__file__).parents[1] / "docs",
            env=os.environ | {"RECSIM_DB": url},
            pass_fds=[listener.fileno()],
        )
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    # A new connection for each request, so that both workers get some.
    limits = httpx2.Limits(max_keepalive_connections=0)
    try:
        with httpx2.Client(base_url=address, timeout=120, limits=limits, trust_env=False) as client:
            client.get("/health").raise_for_status()
            yield client
    finally:
        server.terminate()
        server.wait(60)


@pytest.mark.slow
def test_no_request_fails_and_no_answer_mixes_two_builds(shop):
    store, data, client = shop
    models = [recsim.fit(data.ratings, config, items=data.items) for config in CONFIGS]
    answers = {
        user: [[entry._asdict() for entry in model.recommend(user)] for model in models]
        for user in USERS
    }
    assert all(first != second for first, second in answers.values())
    done = threading.Event()

    def browse():
        builds_seen = set()
        while not done.is_set():
            for user in USERS:
                answer = client.get(f"/users/{user}/recommendations").raise_for_status().json()
                builds_seen.add(answers[user].index(answer))
        return builds_seen

    with ThreadPoolExecutor(4) as pool:
        browsers = [pool.submit(browse) for _ in range(4)]
        try:
            for turn in range(1, 5):
                last = recsim.rebuild(store, CONFIGS[turn % 2])
                time.sleep(1)
        finally:
            done.set()
    assert [browser.result() for browser in browsers] == [{0, 1}] * 4
    assert [client.get("/health").json() for _ in range(10)] == [
        {"build": last.id, "problem": None}
    ] * 10

    item = answers["user-1"][0][0]["id"]
    client.post("/users/newcomer/ratings", json={"item": item}).raise_for_status()
    for_newcomer = client.get("/users/newcomer/recommendations").json()
    assert for_newcomer == [entry._asdict() for entry in models[0].recommend(history=[item])]
    assert client.get(f"/items/{item}/similar?n=3").json()[2]["source"] == "items"
    assert client.get("/searches/related?q=tent").raise_for_status().json()


@pytest.mark.slow
def test_a_visitor_goes_through_every_page(tmp_path, monkeypatch):
    data = recsim.demo.shop()
    with recsim.Store(url := f"sqlite:///{tmp_path}/shop.db") as store:
        store.migrate()
        store.add_events(data.events)
        store.add_items(data.items)
        store.add_searches(data.searches)
        recsim.rebuild(store)
    monkeypatch.setenv("RECSIM_DB", url)
    backend = runpy.run_path(str(Path(__file__).parents[1] / "docs/shop.py"))
    category = dict(zip(data.items["item"], data.items["category"], strict=True))

    def get(path):
        return client.get(path).raise_for_status().json()

    def post(path, **body):
        client.post(path, json=body).raise_for_status()

    def rows(page):
        items = {name: [entry["id"] for entry in row] for name, row in page.items()}
        shown = [item for row in items.values() for item in row]
        assert len(shown) == len(set(shown))
        return items

    with backend["store"], backend["rec"], served(url) as client:
        assert list(get("/home")) == list(get("/users/cookie/home")) == ["trending"]
        assert category[rows(get("/home?viewed=sku-1"))["for you"][0]] == "camping"
        post("/users/cookie/events", item="sku-25")
        post("/users/ann/login", visitor="cookie")
        assert category[rows(get("/users/ann/home"))["for you"][0]] == "coffee"
        assert get("/items/sku-1")["bought together"][0]["id"] == "sku-4"  # A tent, and its pegs.
        assert list(rows(get("/items/sku-1"))) == ["bought together", "similar"]
        assert get("/cart?item=sku-1&item=sku-7&max_price=10")[0]["id"] == "sku-4"
        found = get("/users/ann/search?q=tent&hit=new&hit=sku-28")
        assert [entry["id"] for entry in found["results"]] == ["sku-28", "new"]
        assert "tent pegs" in found["related"]
        assert list(rows(get("/because?viewed=sku-1&viewed=sku-2"))) == ["sku-2", "sku-1"]
        post("/users/ann/orders", order="A-1", quantities={"sku-25": 2})
        assert [entry.id for entry in backend["rec"].buy_again("ann")] == ["sku-25"]
        mails = dict(backend["weekly_emails"]([*USERS, "stranger"]))
        assert list(mails) == USERS
        assert any("running low" in rows(page) for page in mails.values())
