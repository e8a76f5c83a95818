import gzip
import io
import json
import time
import uuid
import zipfile
from datetime import datetime

import pandas as pd
import psutil
import pyarrow as arrow
import pytest
from openpyxl import Workbook
from pyarrow import parquet

from recsim import InputError
from recsim.files import ReadOptions
from recsim.files.collect import collect_items, collect_ratings, collect_searches
from tests.files.rows import items, ratings, refusal, searches, seconds

CSV = b"user,item,rating\nann,007,4.5\n7,NA,\n"
JSON = [{"user": "ann", "item": "007", "rating": 4.5}, {"item": "NA", "user": 7}]
JSON_LINES = "\n\n".join(map(json.dumps, JSON)).encode()
ROWS = [("ann", "007", 4.5, None), ("7", "NA", None, None)]
TABLE = [["user", "item", "rating"], ["ann", "007", 4.5], [7, "NA"]]


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(formats=(), **sheets):
    book, file = Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in formats:
            sheet[cell].number_format = number_format
    book.save(file)
    return file.getvalue()


FILES = {
    "r.csv.gz": gzip.compress(CSV),
    "r.zip": zipped({"x/r.csv": CSV, "x/README.txt": "Hello", "__MACOSX/x/._r.csv": "?"}),
    "r.jsonl": JSON_LINES,
    "json-lines.txt": JSON_LINES,
    "r.jsonl.gz": gzip.compress(JSON_LINES),
    "r.json": json.dumps(JSON, indent=2),
    "r.xlsx": workbook(Data=[["March"], [], *TABLE], Notes=[["From the item list"]]),
    "xlsx.zip": zipped({"r.xlsx": workbook(Data=TABLE)}),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_rows(saved, name):
    assert ratings(saved(FILES[name], name)) == ROWS


REFUSED = {
    "cut.csv.gz": (gzip.compress(CSV)[:-12], "Can't read"),
    "cut.zip": (FILES["r.zip"][:60], "Can't read"),
    "two.zip": (zipped({"a.csv": CSV, "b.csv": CSV}), '"a.csv", "b.csv"'),
    "empty.csv": (b"\n", "is empty"),
    "old.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as"),
    "r.ods": (zipped({"mimetype": "spreadsheet"}), "Save it as"),
    "cut.jsonl": (JSON_LINES[:-3], "line 3"),
    "numbers.jsonl": (JSON_LINES + b"\n5", "line 4: 5 is not a mapping"),
    "cut.json": (json.dumps(JSON)[:-1], "not valid JSON"),
    "two.xlsx": (workbook(May=TABLE, June=TABLE), "sheet="),
    "word.xlsx": (
        workbook(A=[*TABLE, [], ["b", "X", "four"]]),
        'sheet "A", row 5, column "rating"',
    ),
    "error.xlsx": (workbook(A=[*TABLE, ["#REF!", "X", 4]]), 'row 4: "#REF!"'),
    "rounded.xlsx": (workbook(A=[*TABLE, ["b", 1.23456789012346e18, 4]]), "has rounded"),
    "formula.xlsx": (workbook(A=[*TABLE, ["b", "X", "=2+2"]]), 'row 4: "=2+2"'),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_damaged_or_unclear_file_is_refused(saved, name):
    content, said = REFUSED[name]
    message = refusal(ratings, saved(content, name))
    assert name in message
    assert said in message


def test_a_missing_file_is_named(tmp_path):
    assert "nothing.csv: No such file" in refusal(ratings, tmp_path / "nothing.csv")


def test_a_sheet_can_be_chosen(saved):
    assert ratings(saved(workbook(May=TABLE[:2], June=TABLE)), sheet="June") == ROWS


def test_a_sheet_gives_ids_as_shown_and_dates_as_dates(saved):
    rows = [["user", "item", "rating", "date"], [1, 7, None, datetime(2024, 1, 2, 3, 4, 5)]]
    path = saved(workbook([("B2", "00000"), ("C2", "0.0")], A=rows))
    assert ratings(path) == [("1", "00007", None, seconds(2024, 1, 2, 3, 4, 5))]


def test_parquet_keeps_long_ids_uuids_lists_and_times(tmp_path):
    user, path = uuid.uuid4(), tmp_path / "data.parquet"
    columns = {
        "query": arrow.array(["tent", "pegs"]).dictionary_encode(),
        "item": [2**60 + 1, None],
        "user": arrow.array([user.bytes] * 2, arrow.uuid()),
        "time": [datetime(2024, 1, 2), None],
    }
    parquet.write_table(arrow.table(columns), path)
    assert [tuple(row[name] for name in columns) for row in searches(path)] == [
        ("tent", str(2**60 + 1), str(user), seconds(2024, 1, 2)),
        ("pegs", None, str(user), None),
    ]
    pd.DataFrame({"item": [1, 2], "tags": [["a", "b"], None]}, index=[5, 3]).to_parquet(path)
    assert items(path) == [{"item": "1", "tags": ["a", "b"]}, {"item": "2", "tags": None}]
    path.write_bytes(path.read_bytes()[:-20])
    assert "as Parquet" in refusal(items, path)


@pytest.mark.parametrize(
    ("file", "encoding", "peer"),
    [
        ("ml-latest-small/ratings.csv", None, {"header": 0}),
        ("movietweetings-100k/ratings.dat", None, {"sep": "::", "engine": "python"}),
        ("book-crossing-slice/BX-Book-Ratings.csv", "latin-1", {"sep": ";", "escapechar": "\\"}),
    ],
)
def test_public_ratings_import_as_they_are(real_data, file, encoding, peer):
    table = pd.read_csv(real_data / file, dtype=str, encoding=encoding, **{"header": None} | peer)
    read = collect_ratings(real_data / file, ReadOptions(encoding=encoding))
    pairs = read.users.keys(read.user_of_entries()), read.items.keys(read.indices)
    assert set(zip(*pairs, read.values.tolist(), strict=True)) == {
        (user, item, float(rating)) for user, item, rating, *_ in table.to_numpy().tolist()
    }


def test_public_catalogues_and_queries_import_as_they_are(real_data):
    films = collect_items(real_data / "ml-latest-small/movies.csv")
    assert len(films.keys) == 9_742
    assert (films.columns["title"][0], films.columns["genres"][2]) == (
        "Toy Story (1995)",
        ["Comedy", "Romance"],
    )
    path = real_data / "movietweetings-100k/movies.dat"
    tweeted = collect_items(path)
    assert len(tweeted.keys) == path.read_bytes().count(b"\n")
    assert (tweeted.keys[0], tweeted.columns["column3"][0]) == ("0002844", ["Crime", "Drama"])
    log = collect_searches(real_data / "homedepot/train.csv.zip", ReadOptions(encoding="latin-1"))
    assert (len(log), log.spellings[0], log.item_keys[0]) == (74_067, "angle bracket", "100001")


@pytest.mark.parametrize("name", ["export.txt", "export.csv", "export"])
@pytest.mark.parametrize("text", [json.dumps(JSON), JSON_LINES.decode().replace("{", "{ ")])
def test_json_under_another_name_is_not_split_at_its_commas(saved, name, text):
    assert ratings(saved(text, name)) == ROWS


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_is_read_in_pieces_however_long_its_line(saved, monkeypatch, indent):
    monkeypatch.setattr("recsim.files.formats.text.BLOCK_CHARACTERS", 50)
    monkeypatch.setattr("recsim.files.formats.text.MAX_LINE_CHARACTERS", 100)
    rows = [{"user": f"u{at}", "item": "], [", "rating": at} for at in range(30)]
    assert ratings(saved(json.dumps(rows, indent=indent))) == [(*r.values(), None) for r in rows]
    rows[20]["rating"] = "four"
    assert "row 21" in refusal(ratings, saved(json.dumps(rows, indent=indent)))


def test_a_name_may_begin_with_a_tilde(saved, monkeypatch):
    monkeypatch.chdir(saved(CSV, "~ratings.csv").parent)
    assert ratings("~ratings.csv") == ROWS


@pytest.mark.parametrize("ids", [[5, 7, 9], [5, 9, 7]])
def test_parquet_ids_may_be_a_named_index(tmp_path, ids):
    index = pd.RangeIndex(5, 11, 2) if ids == sorted(ids) else pd.Index(ids)
    pd.DataFrame({"title": "Tent"}, index.rename("item_id")).to_parquet(path := tmp_path / "x")
    assert [row["item"] for row in items(path)] == list(map(str, ids))


def test_excels_spelling_of_a_line_break_is_a_line_break(saved):
    rows = [["item", "title"], [1, "Red_x000D_\ntent"], [2, "Blue_x000D_tent"]]
    assert [row["title"] for row in items(saved(workbook(A=rows)))] == ["Red\ntent", "Blue\ntent"]


def test_an_error_that_is_kept_holds_no_file_open(saved):
    path = saved(CSV + b"bob,X,four\n")
    with pytest.raises(InputError) as caught:
        ratings(path)
    deadline = time.monotonic() + 10
    while str(path) in (file.path for file in psutil.Process().open_files()):
        assert time.monotonic() < deadline
    assert "line 4" in str(caught.value)
