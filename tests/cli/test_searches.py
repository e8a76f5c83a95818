import pandas as pd

from tests.queries.logs import searched


def test_completions_and_blocked_words(cli):
    rows = searched("tent", users=4) + searched("tent casino")
    pd.DataFrame(rows).to_csv("searches.csv", index=False)
    for command in "migrate", "import searches searches.csv", "rebuild":
        cli(command)

    def completed():
        return [entry["id"] for entry in cli("complete ten --json").json]

    assert completed() == ["tent", "tent casino"]
    assert cli("block-word casino --json").json == {"blocked": ["casino"]}
    assert completed() == ["tent"]
    cli("block-word casino --undo")
    assert completed() == ["tent", "tent casino"]
