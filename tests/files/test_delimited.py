import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim import LimitError
from recsim.files import ReadOptions, read_ratings
from recsim.files.formats import delimited, text
from tests.files.rows import items, ratings, refusal, searches

PLAIN = "user,item,rating,time\nann,007,4.5,20\nbob,7,3,30\n"
ROWS = [("ann", "007", 4.5, 20), ("bob", "7", 3, 30)]
BODY = PLAIN.partition("\n")[2]
SAVED_AS = {
    "plain": PLAIN,
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "double colons, no header": BODY.replace(",", "::"),
    "no header": BODY,
    "spaces, no header": BODY.replace(",", " "),
    "spaces that line up": "user  item rating time\n  ann   007    4.5   20\n  bob     7  3  30 \n",
    "byte order mark": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "doubled CR": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.rstrip(),
    "empty rows": "\n" + PLAIN.replace("\n", "\n,,,\n \n"),
    "empty quoted row": PLAIN + '"","","",""\n',
    "titles": "Ratings, March\nby the shop,,,\n\n" + PLAIN,
    "title, no header": "Ratings\n\n" + BODY,
    "Excel's hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "padding": PLAIN.replace(",", " , "),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "two files joined": PLAIN.replace("bob", "\ufeffuser,item,rating,time\nbob"),
    "all quoted": '"ann";"007";"4.5";"20"\n"bob";"7";"3";"30"',
    "Excel's text formula": PLAIN.replace("007", '="007"'),
    "quoted decimal comma": PLAIN.replace("4.5", '"4,5"'),
    "other names and order": "Timestamp,STARS,sku,Customer ID\n20,4.5,007,ann\n30,3,7,bob\n",
    "extra columns": ",userId,movieId,rating,ts,note\n0,ann,007,4.5,20,\n1,bob,7,3,30,hi\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(saved, form):
    assert ratings(saved(SAVED_AS[form])) == ROWS


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "NA", "1e3"],
        ["7", "7.0", "1e3", "1000"],
        ["True", "False", "TRUE"],
        ["inf", "Infinity", "nan"],
        ["null", "None", "N/A", "#N/A"],
        ["12", "+12", "-12", "-0"],
        ["12", "12 "],
        ["9007199254740993", "99999999999999999999"],
        ["abc", "ABC", "ábc"],
    ],
)
def test_ids_are_kept_exactly(saved, ids):
    path = saved("user,item\n" + "".join(f'"{id_}","{id_}"\n' for id_ in ids))
    assert [row[:2] for row in ratings(path)] == [(id_, id_) for id_ in ids]


def test_ids_that_end_in_point_zero_are_integers_only_where_they_must_be_floats(saved):
    path = saved("user,item\na,10.0\nb,7.0\n")
    assert [row[1] for row in ratings(path)] == ["10.0", "7.0"]
    assert [row[1] for row in ratings(path, ids={"item": "integer"})] == ["10", "7"]
    path = saved("user,item\na,10.0\nb,\n")
    assert [row[1] for row in ratings(path, skip_bad_rows=True)] == ["10"]
    path = saved("query,item\ntent,10.0\nmug,\n")
    assert [row["item"] for row in searches(path)] == ["10", None]
    assert [row["item"] for row in searches(path, ids="text")] == ["10.0", None]


def test_quotes_and_byte_order_mark(saved):
    path = saved('\ufeffuser,item,rating\na,"crème, 2L",4\n')
    assert ratings(path) == [("a", "crème, 2L", 4, None)]


def test_a_quote_inside_quotes_is_doubled_or_follows_a_backslash(saved):
    path = saved('user,item\na,"12"", red"\nb,"12\\" red"\nc,12" red\nd,"C:\\"\n')
    assert [row[1] for row in ratings(path)] == ['12", red', '12" red', '12" red', "C:\\"]


def test_an_error_names_the_file_line_column_and_value(saved):
    path = saved("user;item;rating\r\na;X;4\r\n\r\nb;X;four\r\n", "ratings.csv")
    assert refusal(ratings, path) == (
        'ratings.csv, line 4, column "rating": "four" is not a number. Nothing was imported.'
    )


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("b,X,4,5", "has 4 cells where 3 are expected"),
        ("b,X", "has 2 cells where 3 are expected"),
        ('b,"X,4', "never closed"),
        (",X,4", 'column "user": "" is empty'),
        ("b,X,inf", 'column "rating"'),
        ("b,X,1e999", "not a finite number"),
        ("b,X\0,4", r'"X\x00" holds a NUL'),
        ("b,9.78074E+12,4", "a spreadsheet has rounded"),
        (f"b,{'é' * 257},4", "limit of 512 bytes"),
    ],
)
def test_a_bad_row_is_refused_or_else_skipped_and_listed(saved, line, said):
    path = saved(f"user,item,rating\na,X,4\n{line}\nc,Y,2\n")
    message = refusal(ratings, path)
    assert "line 3" in message
    assert said in message
    reader = read_ratings(path, ReadOptions(skip_bad_rows=True))
    assert [user for batch in reader for user in batch.user] == ["a", "c"]
    assert [row.place for row in reader.skipped] == ["data.csv, line 3"]


def test_two_stray_quotes_do_not_swallow_the_rows_between(saved):
    assert "line 2" in refusal(ratings, saved('user,item\na,"X\nb,Y\nc,Z"\n'))
    log = saved('user\tquery\ttime\na\t"tent\t1\nb\tstove\t2\nc\tpegs 12"\t3\n')
    assert "stray quote" in refusal(searches, log)
    assert items(saved('item,title,x\n1,"Tent, big\nand red",2\n'))[0]["title"].endswith(
        "\nand red"
    )


def test_line_numbers_count_the_lines_inside_quotes(saved):
    path = saved('user,item,rating,review\na,X,4,"good\n\nfilm"\n\nb,X,four,\n')
    assert "line 6" in refusal(ratings, path)


def test_an_ambiguous_number_takes_an_option_and_is_never_skipped(saved):
    path = saved("user;item;plays\na;X;1.234\n")
    assert "decimal=" in refusal(ratings, path, skip_bad_rows=True)
    assert ratings(path, decimal=",")[0][2] == 1234
    assert ratings(path, decimal=".")[0][2] == 1.234
    assert ratings(saved("user;item;plays\na;X;1.234\nb;X;2,5\n"))[0][2] == 1234


def test_text_is_decoded_as_utf_8_or_as_told(saved):
    path = saved("user,item\na,X\nb,crème\n".encode("cp1252"))
    assert "line 3 is not UTF-8" in (message := refusal(ratings, path))
    assert "encoding=" in message
    assert ratings(path, encoding="cp1252")[1][1] == "crème"
    assert ratings(saved(PLAIN.encode("utf-16")), encoding="utf-16") == ROWS


def test_another_separator_must_be_named(saved):
    path = saved(PLAIN.replace(",", "~"))
    assert "separator=" in refusal(ratings, path)
    assert ratings(path, separator="~") == ROWS


def test_spaces_part_the_cells_only_where_nothing_else_could(saved):
    assert ratings(saved("1 10 3,5\n2 11 4\n")) == [("1", "10", 3.5, None), ("2", "11", 4, None)]
    assert ratings(saved("Ann Lee,Red tent 2\n")) == [("Ann Lee", "Red tent 2", None, None)]
    assert items(saved("item\nRed tent\n")) == [{"item": "Red tent"}]


def test_an_endless_line_is_refused(saved):
    with pytest.raises(LimitError, match="line 2"):
        ratings(saved("user,item\n" + "x" * 4_000_001))


IDS = st.one_of(
    st.text('ab01.e-,;"| \té', min_size=1, max_size=4).filter(str.strip),
    st.integers(0, 10**19).map(str),
)


@given(
    st.lists(st.tuples(IDS, IDS, st.integers(-10, 10), st.text('a,"\n', max_size=5)), max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([40, 10**6]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator, block_bytes):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [("user", "item", "rating", "review"), *rows]
    )
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_bytes(file.getvalue().encode())
    with patch.object(text, "BLOCK_CHARACTERS", block_bytes):
        assert ratings(path, ids="text") == [(*row[:3], None) for row in rows]


CELLS = ["1", "20", "007", "4.5", "1e3", "a", "True", "", " 1", "1\xa0", '"1"', '""', '"a,b"', 'a"']


@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=4, max_size=4), min_size=1, max_size=3))
def test_the_quick_way_agrees_with_the_strict_way(tmp_path_factory, lines):
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_bytes("\n".join(["user,item,rating,time", *map(",".join, lines)]).encode())
    quick = ratings(path, skip_bad_rows=True)
    with patch.object(delimited.Splitter, "columns", return_value=None):
        assert quick == ratings(path, skip_bad_rows=True)


def test_a_long_file_comes_in_bounded_batches_with_true_line_numbers(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 500)
    monkeypatch.setattr("recsim.files.reader.BATCH_ROWS", 300)
    lines = [f"{at},{at % 7},3" for at in range(2_000)]
    lines[1_500] = "x,y"
    path = saved("\n".join(["user,item,rating", *lines]))
    reader = read_ratings(path, ReadOptions(skip_bad_rows=True))
    batches = list(reader)
    assert max(map(len, batches)) < 400
    users = [user for batch in batches for user in batch.user]
    assert users == [str(at) for at in range(2_000) if at != 1_500]
    assert [row.place for row in reader.skipped] == ["data.csv, line 1502"]


@pytest.mark.parametrize("separator", ",;|\t")
def test_double_colons_inside_ids_are_no_separator(saved, separator):
    path = saved("ann,shop::X,4\nbob,shop::Y,3\n".replace(",", separator))
    assert ratings(path) == [("ann", "shop::X", 4, None), ("bob", "shop::Y", 3, None)]


def test_a_dumps_null_is_no_click_and_no_user(saved):
    path = saved("query,item,user\ntent,NULL,\\N\nNULL,NA,null\n")
    rows = [(row["query"], row["item"], row["user"]) for row in searches(path)]
    assert rows == [("tent", None, None), ("NULL", "NA", "null")]
    assert searches(path, ids="text")[0]["item"] == "NULL"
    assert ratings(saved("user,item\nNULL,NULL\n")) == [("NULL", "NULL", None, None)]
