"""docs/shop.py under gunicorn, on a throwaway PostgreSQL that holds online-retail. It needs wrk.

The server, the database and wrk share this machine's cores.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import pandas as pd

import recsim
from benchmarks.harness import THREADS, real_data, show
from recsim.store.histories import HistoryReader
from recsim.store.store import storage_of
from support.public_sets import order_lines
from support.servers import Postgres

ROOT = Path(__file__).parents[1]
SECONDS, ROUNDS, CONNECTIONS = 2, 2, 8
PAGES = {
    "the history query alone": "/history/{user}",
    "recommendations": "/users/{user}/recommendations",
    "home page, three rows": "/users/{user}/home",
    "product page, two rows": "/items/{item}",
    "cart of two": "/cart?item={item}&item={other}",
}
# Goes round the paths in the file that wrk is given.
SCRIPT = """
local paths, at = {}, 0
function init(arguments)
  for path in io.lines(arguments[1]) do paths[#paths + 1] = wrk.format("GET", path) end
end
function request() at = at % #paths + 1; return paths[at] end
function done(summary, latency)
  local errors = summary.errors
  print("result", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
"""


def app() -> Any:
    """The shop, with a handler that only reads a history, as each personal list must."""
    import shop

    reader = HistoryReader(storage_of(shop.store))

    @shop.app.get("/history/{user}")
    def history(user: str) -> bool:
        return reader.read(user, ()).was_found

    return shop.app


def load(address: str, script: Path, paths: Path) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    command = [
        "wrk",
        "-t1",
        f"-c{CONNECTIONS}",
        f"-d{SECONDS}s",
        "-s",
        script,
        address,
        "--",
        paths,
    ]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rate, p99, errors = map(float, re.findall(r"^result\t(.*)", output, re.MULTILINE)[0].split())
    if errors:
        raise SystemExit(f"{errors:.0f} requests failed:\n{output}")
    return rate, p99


def measure(address: str, lines: pd.DataFrame, folder: Path) -> None:
    random = np.random.default_rng(0)
    users = random.choice(lines["user"].unique(), 5_000)
    items = random.choice(lines["item"][lines["item"].str.isalnum()], (len(users), 2))
    (script := folder / "paths.lua").write_text(SCRIPT)
    with httpx2.Client(base_url=address, timeout=120, trust_env=False) as client:
        for name, path in PAGES.items():
            paths = [
                path.format(user=user, item=item, other=other)
                for user, (item, other) in zip(users, items, strict=True)
            ]
            (folder / name).write_text("\n".join(paths))
            assert all(client.get(own).raise_for_status().json() for own in paths[:20])
    # The pages take turns, so that drift hits them alike.
    rounds = [[load(address, script, folder / name) for name in PAGES] for _ in range(ROUNDS)]
    figures = np.mean(rounds, axis=0)
    for name, (rate, p99) in zip(PAGES, figures, strict=True):
        detail = f"p99 {p99:.1f} ms; {rate / figures[0, 0]:.2f} of the query's rate"
        show(f"{name}, requests a second", rate, detail)


def main() -> None:
    lines = order_lines(real_data("online-retail").parent)
    with Postgres() as database, tempfile.TemporaryDirectory() as folder:
        with recsim.Store(url := database.new_database()) as store:
            store.migrate()
            store.add_events(lines)
            recsim.rebuild(store, {"users": False})
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = f"gunicorn benchmarks.web_shop:app() --preload -w {THREADS} --pythonpath docs"
            command += f" -k uvicorn_worker.UvicornWorker -b fd://{listener.fileno()}"
            server = subprocess.Popen(
                [sys.executable, "-m", *command.split(), "--log-level=warning"],
                cwd=ROOT,
                env=os.environ | {"RECSIM_DB": url, "RECSIM_CACHE": folder},
                pass_fds=[listener.fileno()],
            )
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            measure(address, lines, Path(folder))
        finally:
            server.terminate()
            server.wait(60)


if __name__ == "__main__":
    main()
