import pandas as pd
import pytest

import recsim


@pytest.mark.slow
def test_each_command_prints_the_librarys_list(cli):
    assert "To buy again, for user-17" in cli("demo").out
    with recsim.Store("sqlite:///recsim.db") as store, recsim.Recommender(store) as rec:
        cheap, cart = {"price": {"max": 30}}, ["sku-1", "sku-7"]
        expected = {
            "bought-together sku-1 sku-7 --where price<=30": rec.bought_together(cart, where=cheap),
            "bought-together sku-1 sku-7 --why sku-10": rec.explain_together(cart, "sku-10"),
            "buy-again user-17": rec.buy_again("user-17"),
            "trending -n 3 --pin sku-9": rec.trending(3, pin="sku-9"),
            "rerank user-17 sku-1 sku-7": rec.rerank("user-17", cart),
            "users-for-item sku-1 --new": rec.users_for_item("sku-1", include_seen=False),
        }
        exports = {
            "bought-together": pd.concat(rec.bought_together_all(2)),
            "buy-again": pd.concat(rec.buy_again_all(2)),
        }
    for line, entries in expected.items():
        assert entries
        rows = cli(f"{line} --json").json
        assert [(row["id"], row["score"], row["source"]) for row in rows] == entries
    for name, frame in exports.items():
        assert cli(f"export out.csv --lists {name} -n 2 --titles").code == 0
        written = pd.read_csv("out.csv")
        assert written.pop("title").notna().all()
        pd.testing.assert_frame_equal(written, frame, check_dtype=False)
        assert cli(f"export --table out --lists {name} -n 2 --json").json["rows"] == len(frame)
