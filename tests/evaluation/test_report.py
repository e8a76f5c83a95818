import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser

import pandas as pd
import pytest

import recsim
from recsim.errors import FileError, MissingExtraError, NotBuiltError
from recsim.evaluation.report import write_report
from tests.evaluation.samples import shopping, tastes

pytest.importorskip("jinja2")
pytestmark = pytest.mark.slow

MARKUP = [
    "<script>document.title='broken'</script>",
    '"><img src=x onerror=document.title=1>',
    "</table><h1>{{ 7*7 }} &amp; $\\frac{$ 天幕",
]
START = 1_700_000_000


class Page(HTMLParser):
    """A page's elements, and the text of each of its sections."""

    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self.text, self._section = html, [], {}, ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "section":
            self._section = dict(attributes)["id"]

    def handle_data(self, data):
        self.text[self._section] = re.sub(r"\s+", " ", f"{self.text.get(self._section, '')} {data}")

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def visits(*queries):
    """Ten users each search for all of the queries in turn."""
    rows = [
        (query, f"u{user:03}", START + 86_400 * user + 20 * step)
        for user in range(10)
        for step, query in enumerate(queries)
    ]
    return pd.DataFrame(rows, columns=["query", "user", "time"])


def titled(titles):
    return pd.DataFrame({"item": [f"i{at:03}" for at in range(len(titles))], "title": titles})


@pytest.fixture
def store(sqlite_store):
    return sqlite_store


@pytest.fixture
def report(store, tmp_path):
    return lambda **options: Page(
        write_report(store, tmp_path / "report.html", **options).read_text("utf-8")
    )


def warnings_on(page):
    return re.findall(r"<h3>Warning: (.*?)</h3>", page.html)


def test_a_shops_page_gives_the_verdict_first_in_its_own_words_and_loads_nothing(store, report):
    store.add_events(events := shopping(items=120))
    store.add_items(titled([f"Thing {at}" for at in range(120)]))
    recsim.rebuild(store)
    page, result = report(), recsim.evaluate(store, n=10)
    assert [*page.text][1:] == ["summary", "rivals", "variety", "learned", "examples", "metrics"]
    gain = result.metrics["ndcg"] / result.baseline["ndcg"] - 1
    assert f"what customers bought {abs(gain):.0%}" in page.text["summary"]
    assert "each customer's own most frequent products" in page.text["summary"]
    assert f"{len(events):,} events" in page.text[""]
    assert "a customer's next purchase" in page.text["learned"]
    assert re.search(r"Thing \d+ They bought it \d times before", page.text["examples"])
    assert re.search(r"new to them Thing \d+ Because they \w+ Thing \d+", page.text["examples"])
    assert f"{result.metrics['ndcg']:.4f}" in page.text["metrics"]
    assert not re.search(r"\b(users?|ratings?|u\d{3})\b", " ".join(page.text.values()))
    assert not re.search("https?:|href|src=", page.html)


def test_a_page_on_ratings_shows_the_lists_and_reasons_that_are_served(store, report):
    store.add_ratings(ratings := tastes())
    recsim.rebuild(store)
    page, model = report(accuracy=False), recsim.fit(ratings)

    def card(user):
        listed = [entry.id for entry in model.recommend(user, 5)]
        causes = [model.explain(user, item)[0].id for item in listed]
        reasons = [f"Because they liked item {cause}" if cause else "Popular" for cause in causes]
        return " ".join(f"item {item} {why}" for item, why in zip(listed, reasons, strict=True))

    assert sum(card(user) in page.text["examples"] for user in ratings.user.unique()) == 3
    assert "1,800 ratings" in page.text[""]
    assert "customer" not in page.html


def test_a_ranking_that_loses_to_a_simple_rival_says_so_first(store, report):
    store.add_events(shopping())
    recsim.rebuild(store, {"items": {"measure": "jaccard"}})
    page = report()
    assert page.text["summary"].startswith(" Recommendations do worse")
    assert "no warnings" not in page.html
    assert "fixed formula “jaccard”" in page.text["learned"]


def test_lists_that_are_all_alike_get_warnings(store, report):
    hits = [(f"fan{user}", f"hit{item}") for user in range(5) for item in range(10)]
    store.add_ratings(hits + [(f"u{user}", f"own{user}") for user in range(1_000)])
    recsim.rebuild(store)
    assert warnings_on(page := report(accuracy=False)) == [
        "A few items get most of the recommendations",
        "One item is in &gt;99% of the lists",
        "The lists are hardly personal",
    ]
    assert "go to 10 of the 1,010 items" in page.text["summary"]


def test_churn_is_measured_on_users_who_did_nothing(store, report):
    store.add_ratings(tastes(items=150))
    recsim.rebuild(store)
    store.add_items(pd.DataFrame({"item": ["a, which moves every position"]}))
    recsim.rebuild(store)
    same = report(accuracy=False)
    assert "100% stayed the same since the last build, for users who did" in same.text["variety"]
    assert "There are no warnings" in same.text["summary"]
    recsim.rebuild(store, {"items": {"measure": "jaccard", "k": 2}})
    other = report(accuracy=False)
    assert "The lists have changed a lot since the last build" in warnings_on(other)
    assert "items.measure default jaccard" in other.text["metrics"]


def test_an_old_build_and_lost_data_get_warnings(store, report, tmp_path):
    store.add_ratings(tastes())
    recsim.rebuild(store)
    for user in range(30):
        store.forget_user(f"u{user:03}")
    recsim.rebuild(store)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("UPDATE recsim_builds SET created = created - 3 * 86400 * 1000000")
    found = warnings_on(report(accuracy=False))
    assert {"The build is 3 days old", "The data has shrunk since the last build"} <= set(found)


def test_a_shared_account_is_warned_of_and_never_named(store, report):
    store.add_ratings(tastes())
    store.add_ratings([("walk-in", f"i{item:03}", 5) for item in range(300)])
    assert "walk-in" in recsim.rebuild(store).info["notes"][0]
    before = report()
    assert "One account may stand for many guests" in warnings_on(before)
    recsim.rebuild(store, {"events": {"anonymous_users": ["walk-in"]}}, force=True)
    assert "walk-in" not in before.html + report().html


def test_withdrawn_things_and_users_are_nowhere(store, report):
    store.add_ratings(tastes())
    store.add_ratings([(f"fan{at}", item, 5) for at in range(90) for item in ("i000", "i001")])
    store.add_items(titled(["Recalled heater", "Erased lamp", "Plain mug"]))
    store.add_searches(visits("tent", "rude word", "stove"))
    recsim.rebuild(store)
    secrets = ["Recalled heater", "Erased lamp", "rude word"]
    before = report(accuracy=False)
    assert all(secret in before.html for secret in secrets)
    store.hide_item("i000")
    store.forget_item("i001")
    store.block_query("rude word")
    store.forget_user("u007")
    page = report()
    assert not any(secret in page.html for secret in [*secrets, "i000", "i001"])
    assert "239 users" in page.text["variety"]
    assert not re.search(r"u\d{3}", " ".join(page.text.values()))


def test_the_applications_sql_is_not_shown(store, report, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        tastes().to_sql("orders", database, index=False)
    recsim.rebuild(store, {"store": {"ratings": "orders"}})
    recsim.rebuild(store, {"store": {"ratings": "SELECT * FROM orders WHERE user <> 'u007'"}})
    page = report(accuracy=False)
    assert "store.ratings" in page.text["metrics"]
    assert "u007" not in page.html


def test_a_url_is_no_store(tmp_path):
    with pytest.raises(recsim.InputError, match=r"needs a store"):
        write_report("sqlite:///shop.db", tmp_path / "report.html")


def test_held_back_queries_are_only_counted(store, report):
    store.add_searches(visits("tent", "ann@example.com", "stove"))
    store.log_search("my rare illness", user="u001", results=3)
    recsim.rebuild(store)
    page = report()
    assert "2 of 4 queries were held back" in page.text["summary"]
    assert not re.search("example.com|illness", page.html)


def test_accuracy_is_never_measured_on_other_ratings_than_the_builds(store, report, tmp_path):
    store.add_ratings(tastes(seed=1))
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        tastes().to_sql("reviews", connection, index=False)
    recsim.rebuild(recsim.Store(store._database.engine, ratings="reviews"))
    assert "application's own ratings" in report().text["summary"]
    recsim.rebuild(store, {"store": {"ratings": "reviews"}})
    assert f"{recsim.evaluate(tastes(), n=10).metrics['ndcg']:.4f}" in report().text["metrics"]


def test_catalogue_alone_gets_a_page(store, report):
    store.add_items(titled(["Red mug", "Blue mug", "Tent"]))
    recsim.rebuild(store)
    assert "Blue mug Similar title" in report().text["examples"]


@pytest.mark.parametrize(
    "rows", [[("a", "X")], [("a", "X"), ("a", "Y"), ("b", "X")], [("a", "X", -1), ("b", "Y", -1)]]
)
def test_tiny_data_gets_a_page_that_says_so(store, report, rows):
    store.add_ratings(rows)
    recsim.rebuild(store)
    page = report()
    assert "Too little data" in page.text["summary"]
    assert "varied enough" not in page.text["summary"]


def test_searches_alone_get_a_page(store, report):
    store.add_searches(visits("tent", "stove"))
    recsim.rebuild(store)
    page = report()
    assert "Related searches" in page.text["summary"]
    assert re.search(r"tent Number \d by popularity stove", page.text["examples"])


def test_everything_hidden_gets_a_page(store, report):
    store.add_ratings([("a", "X"), ("a", "Y")])
    recsim.rebuild(store)
    store.hide_item("X", "Y")
    assert not re.search("item [XY]", report().html)


def test_failure_leaves_the_last_report(store, report, tmp_path):
    (tmp_path / "report.html").write_text("yesterday's")
    with pytest.raises(NotBuiltError, match="rebuild"):
        report()
    assert (tmp_path / "report.html").read_text() == "yesterday's"
    with pytest.raises(FileError, match="Can't write"):
        write_report(store, tmp_path / "no such folder/report.html")


def test_missing_extra_is_named(report, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(MissingExtraError, match=r"\[report\]"):
        report()


def test_markup_in_titles_and_queries_stays_text_in_a_browser(store, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    store.add_ratings(tastes())
    store.add_items(titled(MARKUP * 20))
    store.add_searches(visits("tent", "&lt;b&gt; stove", "<img src=x onerror=alert(1)"))
    build = recsim.rebuild(store)
    path = write_report(store, tmp_path / "report.html")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout)

    assert f"<title>recsim: build {build.id}</title>" in page.html
    assert (len(page.all("script")), len(page.all("h1")), len(page.all("img"))) == (0, 1, 0)
    assert not any(name.startswith("on") for _, names in page.elements for name in names)
    assert all(title in page.text["examples"] for title in MARKUP)
    assert all(query in page.text["examples"] for query in ("&lt;b&gt; stove", "alert(1)"))
