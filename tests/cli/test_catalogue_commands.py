import pandas as pd
import pytest

import recsim

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(cli, tmp_path):
    (tmp_path / "feed.csv").write_text("item,brand,price\nA,Acme,5\nB,Acme,9\nC,Bolt,7\nD,Cog,20\n")
    cli("import items feed.csv")
    with recsim.Store("sqlite:///recsim.db") as store:
        store.add_ratings([("a", "A"), ("b", "A"), ("b", "B"), ("c", "C"), ("d", "A"), ("d", "B")])
        recsim.rebuild(store)
        yield store


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("--where brand!=acme --where price<=10", "C"),
        ("--where price>=7 --where price<=9", "BC"),
        ("--max-per brand=1 --pin D", "DAC"),
        ("--boost brand=bolt:100 -n 2", "CA"),
    ],
)
def test_a_list_takes_the_rules(cli, shop, options, wanted):
    assert [row["id"] for row in cli(f"recommend {options} --json").json] == list(wanted)


@pytest.mark.parametrize(
    "line",
    [
        "recommend --boost brand=acme",
        "recommend --max-per brand=few",
        "recommend --where brand=a --where brand!=b",
        "import ratings feed.csv --replace",
        "import items feed.csv --force",
        "update-item A price",
    ],
)
def test_a_mistaken_option_is_an_error(cli, shop, line):
    assert cli(line).code == 2


def test_a_feed_and_an_update_change_the_catalogue(cli, shop, tmp_path):
    (tmp_path / "short.csv").write_text("item,brand,price\nA,Acme,5\n")
    assert "--force" in cli("import items short.csv --replace").err
    assert "3 withdrawn" in cli("import items short.csv --replace --force").out
    cli("update-item A price=6.5 brand= code=007")
    assert shop.items().to_dict("records") == [
        {"item": "A", "brand": None, "price": 6.5, "code": "007"}
    ]


def test_an_export_takes_users_and_caps(cli, shop):
    cli("export lists.csv --user c --max-per brand=1")
    rows = pd.read_csv("lists.csv")
    assert rows.user.tolist() == ["c", "c"]
    assert sorted(rows.item) in (["A", "D"], ["B", "D"])
