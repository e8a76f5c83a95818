import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest

import recsim
from tests.cases import F
from tests.store.helpers import rebuild_lock

ITEMS = "item,title,brand\nA,Apple,x\nB,[red]Bread\x1b[2J,x\nC,=Cheese(),y\nD,Dates,y\nE,Eggs,y\n"


@pytest.fixture
def built(cli):
    Path("f.csv").write_text("user,item\n" + "".join(f"{user},{item}\n" for user, item in F))
    Path("items.csv").write_text(ITEMS)
    Path("c.toml").write_text('[items]\nmeasure = "cosine"\n[users]\nmeasure = "cosine"\n')
    assert cli("import ratings f.csv").out == "Ratings: 12 added, 0 updated, 0 unchanged.\n"
    assert cli("import items items.csv --json").json["added"] == 5
    assert cli("rebuild --config c.toml --json").json["counts"]["ratings"] == 12


def scores(run):
    return {entry["id"]: round(entry["score"], 4) for entry in run.json}


def test_questions_get_the_librarys_answers(cli, built):
    assert cli("recommend u1 -n 1 --json").json == [
        {"id": "C", "title": "=Cheese()", "score": pytest.approx(0.9107, 1e-3), "source": "items"}
    ]
    assert scores(cli("recommend --history B --no-fallback --json")) == {"A": 0.866, "C": 0.3333}
    assert scores(cli("recommend u3 -n 1 --deny B --json")) == {"D": 0.5774}
    assert list(scores(cli("recommend u1 --where brand=y --allow D --allow B --json"))) == ["D"]
    assert scores(cli("similar items A -n 2 --json")) == {"B": 0.866, "C": 0.5774}
    assert scores(cli("similar users u1 -n 1 --json")) == {"u4": 1}
    assert scores(cli("explain u3 B --json")) == {"A": 0.866, "C": 0.3333}


def test_a_title_stays_text_in_the_terminal(cli, built):
    table = cli("similar items A").out
    assert "Like Apple" in table
    assert r"[red]Bread\x1b[2J" in table


def test_predict_gives_a_rating_within_the_scale(cli):
    Path("r.csv").write_text("user,item,rating\na,X,5\na,Y,4\nb,X,4\nb,Z,2\n")
    cli("import ratings r.csv"), cli("rebuild")
    assert 2 <= cli("predict b Y --json").json["rating"] <= 5


def test_a_bad_row_is_named_and_nothing_is_imported_unless_it_is_skipped(cli):
    Path("r.csv").write_bytes(b"user;item;rating\r\na;X;4\r\n\r\nb;X;four\r\n")
    refused = cli("import ratings r.csv")
    assert refused.code == 2
    assert 'r.csv, line 4, column "rating"' in refused.err
    skipping = cli("import ratings r.csv --skip-bad-rows")
    assert skipping.out == "Ratings: 1 added, 0 updated, 0 unchanged, 1 skipped.\n"
    assert "line 4" in skipping.err
    assert cli("import ratings r.csv --skip-bad-rows --json").json["skipped"][0]["value"] == "four"


def test_import_passes_on_how_to_read_the_file(cli):
    Path("r.txt").write_text("who|what|when\nZoë|7|01/02/2024\n", encoding="cp1252")
    how = "--column user=who --column item=2 --column time=when --encoding cp1252 --date-order dmy"
    assert cli(f"import ratings r.txt {how} --ids item=integer").code == 0
    with recsim.Store("sqlite:///recsim.db") as store:
        (row,) = store.ratings().itertuples()
    assert (row.user, row.item, f"{row.time:%Y-%m-%d}") == ("Zoë", 7, "2024-02-01")


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"user,item\nZo\xeb,tent\n", 'with --encoding, such as "cp1252"'),
        (b"user,item,time\nann,tent,01/02/2024\n", 'with --date-order "dmy"'),
        (b"user,thing,rating\nann,tent,4\n", 'with --column item="its name"'),
        (b"s,d,y\n1,2,3\n2,3,4\n", "pass --no-header"),
    ],
)
def test_advice_names_the_commands_own_option(cli, content, advice):
    Path("r.csv").write_bytes(content)
    assert advice in cli("import ratings r.csv").err


def test_each_kind_of_failure_has_its_exit_code(cli):
    assert cli("status").code == 5
    assert not Path("recsim.db").exists()
    assert cli("import ratings missing.csv").code == 2
    assert cli("migrate").code == 0
    assert cli("rebuild").code == 3
    assert cli("recommend ann").code == cli("status").code == 6
    with recsim.Store("sqlite:///recsim.db") as store, rebuild_lock(store):
        assert cli("rebuild").code == 4
    assert cli("rebuild --force").code == 0
    assert cli("status --max-age 26h").code == 0
    assert cli("status --max-age 0").code == 7
    assert cli("status --max-age soon").code == cli("recommend ann -n -1").code == 2


def test_the_database_comes_from_the_option_or_the_environment(cli, monkeypatch):
    monkeypatch.setenv("RECSIM_DB", "sqlite:///env.db")
    cli("migrate"), cli("migrate --db other.db")
    assert {path.name for path in Path().glob("*.db")} == {"env.db", "other.db"}


def test_offline_sql_makes_a_database_that_works(cli):
    script = cli("migrate --sql").out
    with closing(sqlite3.connect("by-hand.db")) as connection:
        connection.executescript(script)
    assert cli("hide A --db by-hand.db").code == 0


def test_status_and_rollback_follow_the_live_build(cli, built):
    cli("rebuild")
    assert cli("status --json").json["settings"] == {}
    assert cli("rollback").out.startswith("Build 1 is live: 12 ratings, 6 users, 5 items.")
    assert '"measure": "cosine"' in cli("status").out


def test_hiding_and_forgetting_need_no_rebuild(cli, built):
    cli("hide B")
    assert list(scores(cli("similar items A -n 1 --json"))) == ["C"]
    cli("hide B --undo")
    assert list(scores(cli("similar items A -n 1 --json"))) == ["B"]
    cli("forget u4")
    assert "u4" not in scores(cli("similar users u1 --json"))
    assert cli("import ratings f.csv").out.endswith("10 unchanged, 2 left out as erased.\n")
    assert cli("forget --purge").code == 0
    assert cli("status --json").json["kept_builds"] == [2]


def test_exports_equal_the_single_answers(cli, built):
    assert cli("export all.csv -n 1 --titles --json").json["rows"] == 6
    exported = pd.read_csv("all.csv").set_index("user")
    assert exported.item.to_dict() == {
        user: cli(f"recommend {user} -n 1 --json").json[0]["id"] for user in exported.index
    }
    assert exported.title["u1"] == "'=Cheese()"
    cli("export --table neighbours --lists items -n 1")
    with closing(sqlite3.connect("recsim.db")) as connection:
        assert dict(connection.execute("SELECT item, neighbour FROM neighbours"))["A"] == "B"


@pytest.mark.slow
def test_the_demo_runs_twice_and_shows_related_searches(cli):
    first, second = cli("demo"), cli("demo")
    assert (first.code, second.code) == (0, 0)
    assert first.out == second.out
    suggestion = cli("related tent --json").json[0]["id"]
    assert suggestion in first.out
    assert cli("related tent --items --json").json[0]["source"] == "queries"
    cli(f"block '{suggestion}'")
    assert suggestion not in scores(cli("related tent --json"))
    assert cli("prune --keep-days 1 --json").json["deleted"] > 0


def test_the_demo_leaves_a_real_database_alone(cli, built):
    assert "already in use" in cli("demo").err
    assert cli("rebuild --json").json["counts"]["ratings"] == 12


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.slow
def test_progress_is_bars_on_a_terminal_and_lines_in_a_log(cli, built):
    assert "\x1b" not in (log := cli("rebuild").err)
    assert "item neighbours: " in log
    screen, terminal = os.openpty()
    rebuild = subprocess.Popen(
        [sys.executable, "-m", "recsim", "rebuild"],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"},
    )
    os.close(terminal)
    drawn = b""
    with suppress(OSError):
        while piece := os.read(screen, 4096):
            drawn += piece
    os.close(screen)
    assert rebuild.wait() == 0
    assert "━" in drawn.decode()


def test_the_main_job_on_real_ratings(cli, real_data):
    films = real_data / "ml-latest-small"
    assert cli(f"import ratings '{films}/ratings.csv' --json").json["added"] == 100_836
    cli(f"import items '{films}/movies.csv'"), cli("rebuild")
    assert "Toy Story 2" in cli("similar items 1 -n 30").out
    assert [entry["source"] for entry in cli("recommend 42 --json").json] == ["items"] * 10
