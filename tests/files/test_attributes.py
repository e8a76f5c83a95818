import numpy as np
import pandas as pd
import pytest

from recsim.files.formats import text
from tests.files.rows import items, refusal


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "20", "", "n/a"], [1, 20, None, None]),
        (["4,5", "1.299,00"], [4.5, 1299.0]),
        (["$12.50", "$1,299.00"], [12.5, 1299.0]),
        (["$12", "12 €"], ["$12", "12 €"]),
        (["TRUE", "false"], [True, False]),
        (["yes", "no"], ["yes", "no"]),
        (["007", "7"], ["007", "7"]),
        (["38", "XL", "NA"], ["38", "XL", "NA"]),
        (["12345678901234567890"], ["12345678901234567890"]),
        (["Crime|Drama", "Crime", ""], [["Crime", "Drama"], ["Crime"], None]),
        (["Home | Garden"], ["Home | Garden"]),
        (['["a", "b"]', "['c']", "[]", "['tis"], [["a", "b"], ["c"], [], "['tis"]),
    ],
)
def test_a_column_of_a_text_file_takes_the_type_that_all_its_cells_have(saved, cells, values):
    path = saved("item\tx\n" + "".join(f"{at}\t{cell}\n" for at, cell in enumerate(cells)))
    read = [row["x"] for row in items(path)]
    assert (read, list(map(type, read))) == (values, list(map(type, values)))


def test_a_late_cell_decides_the_type_of_the_early_ones(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr("recsim.files.reader.BATCH_ROWS", 10)
    path = saved("item,size\n" + "".join(f"{at},38\n" for at in range(100)) + "last,XL\n")
    assert [row["size"] for row in items(path)] == ["38"] * 100 + ["XL"]


def test_a_title_is_always_text(saved):
    assert items(saved("id,name\n1,1984\n2,A|B\n3,\n")) == [
        {"item": "1", "title": "1984"},
        {"item": "2", "title": "A|B"},
        {"item": "3", "title": None},
    ]


def test_a_frames_cells_become_plain_values():
    frame = pd.DataFrame(
        {
            "item": [1],
            "price": np.float32([4.1]),
            "tags": [{"b", "a"}],
            "genres": ["Crime|Drama"],
            "added": pd.to_datetime(["2024-01-31"]),
        }
    )
    assert items(frame) == [
        {"item": "1", "price": 4.1, "tags": ["a", "b"]}
        | {"genres": ["Crime", "Drama"], "added": "2024-01-31"}
    ]


def test_nested_values_and_repeated_names_are_refused(saved):
    assert 'column "size"' in refusal(items, [{"item": 1, "size": {"width": 2}}])
    assert '"tag" is repeated' in refusal(items, saved("item,tag,tag\n1,a,b\n"))
