from pathlib import Path

import pytest

import recsim
from recsim.config import load_config
from tests.evaluation.samples import shopping, tastes


@pytest.fixture
def ratings(cli):
    ratings = tastes()
    ratings.to_csv("ratings.csv", index=False)
    return ratings


def test_evaluate_scores_a_file_as_the_library_does_and_makes_no_database(cli, ratings):
    expected = recsim.evaluate(ratings, n=5, split="time", method="users")
    found = cli("evaluate ratings.csv -n 5 --split time --method users --json").json
    assert found == expected.to_dict()
    assert not Path("recsim.db").exists()


def test_evaluate_scores_the_database_with_a_config_and_a_test_file(cli, ratings):
    ratings[::4].to_csv("test.csv", index=False)
    Path("jaccard.toml").write_text('items = {measure = "jaccard"}')
    cli("import ratings ratings.csv")
    expected = recsim.evaluate(ratings, {"items": {"measure": "jaccard"}}, ratings[::4])
    assert cli("evaluate --test test.csv --config jaccard.toml").out == f"{expected}\n"


@pytest.mark.slow
def test_evaluate_scores_an_event_file_and_makes_no_database(cli):
    shopping().to_csv("events.csv", index=False)
    found = cli("evaluate --events events.csv --json").json
    assert found == recsim.evaluate(events=shopping()).to_dict()
    assert found["split"] == "order"
    assert not Path("recsim.db").exists()


@pytest.mark.parametrize("source", ["", "ratings.csv"])
def test_tune_writes_a_config_that_rebuild_takes(cli, ratings, source):
    cli("import ratings ratings.csv")
    Path("mine.toml").write_text("users = false")
    printed = cli(f"tune {source} --budget 0.3 --config mine.toml --json").json
    assert printed == load_config("tuned.toml").given()
    assert printed["users"] is False
    assert cli("rebuild --config tuned.toml --json").json["settings"] == printed


def test_failed_tune_leaves_the_last_config(cli):
    Path("tuned.toml").write_text("users = false")
    assert cli("tune missing.csv").code == 2
    assert Path("tuned.toml").read_text() == "users = false"


@pytest.mark.slow
def test_report_is_written_once_there_is_a_build(cli, ratings):
    pytest.importorskip("jinja2")
    cli("import ratings ratings.csv")
    assert cli("report").code == 6
    cli("rebuild")
    assert cli("report -o page.html --no-accuracy --json").json == {"to": "page.html"}
    assert "Accuracy was not measured" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate missing.csv", "missing.csv"),
        ("evaluate ratings.csv --split newset", 'Did you mean "newest"'),
        ("tune ratings.csv --budget 600 -o nowhere/tuned.toml", "Can't write"),
        ("tune ratings.csv --budget -1", "budget"),
    ],
)
def test_mistake_gets_a_message(cli, ratings, line, message):
    run = cli(line)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
