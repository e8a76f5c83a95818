"""The worked example, under gunicorn, while builds are published."""

import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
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
    limits = httpx.Limits(max_keepalive_connections=0)
    try:
        with httpx.Client(base_url=address, timeout=120, limits=limits, trust_env=False) as client:
            client.get("/health").raise_for_status()
            yield store, data, client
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
