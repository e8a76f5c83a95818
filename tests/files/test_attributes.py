import numpy as np
import pandas as pd
import pytest

from recsim.files import read_items
from recsim.files.formats import text
from tests.files.rows import items, records, refusal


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
        (["31.01.2025", "01.02.2025", ""], ["2025-01-31", "2025-02-01", None]),
        (["Jan 31, 2025 2:30 PM", "1 Feb 2025"], ["2025-01-31T14:30:00", "2025-02-01"]),
        (
            [f"{day}/01/2025" for day in range(20, 30)] + ["soon"],
            [f"2025-01-{day}" for day in range(20, 30)] + ["soon"],
        ),
        (["1.2.10", "13.1.10"], ["1.2.10", "13.1.10"]),
        (["20250131"], [20250131]),
        (["a, b", "a", "c, a"], [["a", "b"], ["a"], ["c", "a"]]),
        (["Lee, Ann", "Lee, Bo", "Cy"], ["Lee, Ann", "Lee, Bo", "Cy"]),
        (["Acme, Inc.", "Acme", "Acme, Ltd"], ["Acme, Inc.", "Acme", "Acme, Ltd"]),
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


def test_commas_part_the_values_of_a_column_that_is_named_as_a_list(saved):
    path = saved('item,Categories\n1,"Camping, Sale"\n2,Camping\n3,"Pots\\, pans,Lights"\n')
    assert [row["Categories"] for row in items(path)] == [
        ["Camping", "Sale"],
        ["Camping"],
        ["Pots, pans", "Lights"],
    ]


def test_an_unclear_date_takes_an_option(saved):
    path = saved("item,added,release_date\n1,01.02.2025,20250131\n")
    assert "date_order=" in refusal(items, path)
    assert items(path, date_order="dmy") == [
        {"item": "1", "added": "2025-02-01", "release_date": "2025-01-31"}
    ]


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        ("item,price\ntent,100\nmug,47.5\nTotal,147.5\n", ["tent", "mug"]),
        ("item,title,price\ntent,Tent,100\nGrand total:,,100\n", ["tent"]),
        ("item,price\nTotal,4\nmug,3\n", ["Total", "mug"]),
        ("item,title\nmug,Mug\nTotal,Total cereal\n", ["mug", "Total"]),
    ],
)
def test_a_row_of_totals_is_no_item(saved, content, kept):
    reader = read_items(saved(content))
    assert [row["item"] for row in records(reader)] == kept
    assert reader.passed_over == ({} if "Total" in kept else {"a row of totals": 1})


def test_a_spreadsheets_day_numbers_in_a_date_column_take_an_option(saved):
    path = saved("item,added,stock\n1,45322,45322\n")
    assert "time_unit=" in refusal(items, path)
    assert items(path, time_unit="excel") == [{"item": "1", "added": "2024-01-31", "stock": 45322}]
