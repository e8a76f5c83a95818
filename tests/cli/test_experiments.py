from pathlib import Path

import recsim


def test_an_experiment_from_its_builds_to_its_results(cli):
    Path("orders.csv").write_text("user,item,price\nann,tent,9\nann,stove,2\nbob,tent,9\n")
    cli("import events orders.csv"), cli("rebuild")
    assert "Build 2 (b) is live" in cli("rebuild --name b").out
    assert cli("status --name b --json").json["kept_builds"] == [2]
    assert cli("experiment start trial default b popular").code == 0
    assert [row["users"] for row in cli("experiment results trial --json").json] == [0, 0, 0]
    with recsim.Store("sqlite:///recsim.db") as store:
        with recsim.Recommender(store) as rec:
            for user in range(90):
                rec.recommend(f"u{user}", placement="home")
        for user in range(0, 90, 3):
            store.track(f"u{user}", "tent", price=9)
    shown = cli("experiment results trial").out
    assert all(words in shown for words in ("(purchase)", "Revenue a user", "more users an arm"))
    assert (cli("drop b").code, cli("experiment stop trial").code, cli("drop b").code) == (2, 0, 0)
    assert cli("status --name b").code == 6
