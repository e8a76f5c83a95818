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
from tests.evaluation.samples import tastes

pytest.importorskip("jinja2")
pytest.importorskip("matplotlib")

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


@pytest.mark.slow
def test_first_build_shows_its_figures_and_loads_nothing(store, report):
    ratings = tastes()
    store.add_ratings(ratings)
    recsim.rebuild(store)
    page = report()
    result = recsim.evaluate(ratings)
    assert "the best simple rival" in page.text["summary"]
    assert f"{result.metrics['ndcg']:.4f}" in page.text["accuracy"]
    likes = ratings.item[ratings.rating >= 3].value_counts()
    assert f"{likes[:6].sum() / likes.sum():.0%} of likes go to the top" in page.text["long-tail"]
    assert f"{likes.index[0]} Number 1 by popularity" in page.text["neighbours"]
    assert "No earlier build" in page.text["change"]
    assert sum("style" in cell for cell in page.all("td")) == 40 * 39
    assert [image["src"][:5] for image in page.all("img")] == ["data:"] * 3
    assert not re.search("https?:|href", page.html)


def test_coverage_says_how_many_items_the_lists_could_hold(store, report):
    store.add_ratings([(item % 4, item) for item in range(200)])
    recsim.rebuild(store)
    assert "which have room for 20%" in report(accuracy=False).text["coverage"]


@pytest.mark.slow
def test_heatmap_puts_each_camp_together(store, report):
    store.add_ratings(tastes(users=300, items=30, each=6))
    recsim.rebuild(store)
    camps = [int(at) % 3 for at in re.findall(r"i(\d{3})", report(accuracy=False).text["heatmap"])]
    assert camps == sorted(camps, key=camps.index)
    assert len(camps) == 30


@pytest.mark.slow
def test_change_is_measured_against_the_build_before(store, report):
    store.add_ratings(tastes())
    recsim.rebuild(store)
    store.add_items(pd.DataFrame({"item": ["a, which moves every position"]}))
    recsim.rebuild(store)
    same = report(accuracy=False).text["change"]
    assert "100% of users' top 10" in same
    assert "items 60 61 +1" in same
    recsim.rebuild(store, {"items": {"measure": "jaccard"}})
    other = report(accuracy=False).text["change"]
    assert "100% of users' top 10" not in other
    assert "items.measure default jaccard" in other


@pytest.mark.slow
def test_withdrawn_things_and_users_are_nowhere(store, report):
    store.add_ratings(tastes())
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
    assert "149 users" in page.text["coverage"]
    assert not re.search(r"u\d{3}", " ".join(page.text.values()))


def test_the_applications_sql_is_not_shown(store, report, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        tastes().to_sql("orders", database, index=False)
    recsim.rebuild(store, {"store": {"ratings": "orders"}})
    recsim.rebuild(store, {"store": {"ratings": "SELECT * FROM orders WHERE user <> 'u007'"}})
    page = report(accuracy=False)
    assert "store.ratings" in page.text["change"]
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
    assert not re.search("example|illness", page.html)


@pytest.mark.slow
def test_accuracy_is_never_measured_on_other_ratings_than_the_builds(store, report, tmp_path):
    store.add_ratings(tastes(seed=1))
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        tastes().to_sql("reviews", connection, index=False)
    recsim.rebuild(recsim.Store(store._database.engine, ratings="reviews"))
    assert "application's own ratings" in report().text["accuracy"]
    recsim.rebuild(store, {"store": {"ratings": "reviews"}})
    assert f"{recsim.evaluate(tastes()).metrics['ndcg']:.4f}" in report().text["accuracy"]


def test_catalogue_alone_gets_a_page(store, report):
    store.add_items(titled(["Red mug", "Blue mug", "Tent"]))
    recsim.rebuild(store)
    assert "Blue mug content" in report().text["neighbours"]


@pytest.mark.parametrize(
    "rows", [[("a", "X")], [("a", "X"), ("a", "Y"), ("b", "X")], [("a", "X", -1), ("b", "Y", -1)]]
)
@pytest.mark.slow
def test_tiny_data_gets_a_page_that_says_so(store, report, rows):
    store.add_ratings(rows)
    recsim.rebuild(store)
    page = report()
    assert "Too little data" in page.text["accuracy"]
    assert "top tenth" not in page.text["long-tail"]


def test_searches_alone_get_a_page(store, report):
    store.add_searches(visits("tent", "stove"))
    recsim.rebuild(store)
    page = report()
    assert "no likes" in page.text["long-tail"]
    assert re.search(r"tent Number \d by popularity stove", page.text["searches"])


def test_everything_hidden_gets_a_page(store, report):
    store.add_ratings([("a", "X"), ("a", "Y")])
    recsim.rebuild(store)
    store.hide_item("X", "Y")
    assert "neighbours" not in report().text


def test_failure_leaves_the_last_report(store, report, tmp_path):
    (tmp_path / "report.html").write_text("yesterday's")
    with pytest.raises(NotBuiltError, match="rebuild"):
        report()
    assert (tmp_path / "report.html").read_text() == "yesterday's"
    with pytest.raises(FileError, match="Can't write"):
        write_report(store, tmp_path / "no such folder/report.html")


def test_missing_extra_is_named(report, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(MissingExtraError, match=r"\[report\]"):
        report()


@pytest.mark.slow
def test_markup_in_titles_and_queries_stays_text_in_a_browser(store, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    store.add_ratings(tastes())
    store.add_items(titled(MARKUP * 20))
    store.add_searches(visits("tent", "<b>stove</b>", "<img src=x onerror=alert(1)>"))
    build = recsim.rebuild(store)
    path = write_report(store, tmp_path / "report.html")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout)

    assert f"<title>recsim: build {build.id}</title>" in page.html
    assert (len(page.all("script")), len(page.all("h1")), len(page.all("img"))) == (0, 1, 3)
    assert not any(name.startswith("on") for _, names in page.elements for name in names)
    for section in ("neighbours", "heatmap"):
        assert all(title in page.text[section] for title in MARKUP)
    assert "<b>stove</b>" in page.text["searches"]
