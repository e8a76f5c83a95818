from pathlib import Path

import pytest

ORDERS = (
    "order_id,customer_id,sku,quantity,country\n1,ann,a:b,1,FR\n1,ann,stove,2,FR\n2,,a:b,0,FR\n"
)


@pytest.fixture
def imported(cli):
    Path("orders.csv").write_text(ORDERS)
    Path("cosine.toml").write_text('[items]\nmeasure = "cosine"')
    return cli("import events orders.csv")


def test_an_import_says_what_it_used_and_left_out(cli, imported):
    assert (imported.err + imported.out).splitlines()[-4:] == [
        "Columns: user = customer_id, item = sku, order = order_id, quantity = quantity.",
        "Left out: country.",
        "Rows passed over for a quantity of 0: 1.",
        "Events: 2 added, 0 updated, 0 unchanged.",
    ]
    assert cli("import events orders.csv --json").json["ignored"] == ["country"]
    assert "Read it with `recsim import events`." in cli("import ratings orders.csv").err


def test_events_are_tracked_merged_exported_and_pruned(cli, imported):
    assert "2 events" in cli("rebuild --config cosine.toml").out
    assert cli("track cookie a:b cart --time 2020-01-01 --session s").code == 0
    assert cli("merge cookie --into bob").code == 0
    assert [event["type"] for event in cli("export-user bob").json["events"]] == ["cart"]
    for asker in "bob", "--history a:b", "--history a:b:AddToCart":
        assert cli(f"recommend {asker} --no-fallback --json").json[0]["id"] == "stove"
    assert cli("prune --keep-days 30 --json").json == {"deleted": 0}
    assert cli("prune events --keep-days 30 --json").json == {"deleted": 1}
