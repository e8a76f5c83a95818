import pytest

from tests.files.rows import ratings, refusal, searches, seconds

ODD = "who,what,how much\nann,X1,4\nbob,X2,2\n"
ROWS = [("ann", "X1", 4, None), ("bob", "X2", 2, None)]


@pytest.mark.parametrize(
    "options",
    [
        {"columns": {"user": "who", "item": "What", "rating": "how much"}},
        {"columns": {"user": 1, "item": 2, "rating": 3}, "header": True},
        {"columns": ["user", "item", "rating"], "header": True},
    ],
)
def test_unusual_names_take_a_mapping(saved, options):
    assert "columns=" in refusal(ratings, saved(ODD))
    assert ratings(saved(ODD), **options) == ROWS


def test_a_column_that_may_be_the_rating_or_the_time_is_not_dropped_silently(saved):
    path = saved("user,item,note sur 5\nann,X1,4\nbob,X2,2\n")
    assert 'columns={"rating": "note sur 5"}' in refusal(ratings, path)
    assert ratings(path, columns={"rating": "note sur 5"}) == ROWS
    assert ratings(path, columns={"rating": None})[0] == ("ann", "X1", None, None)
    assert "may be the time" in refusal(ratings, saved("user,item,seen\nann,X,2024-01-31\n"))


def test_prices_and_row_numbers_are_not_taken_for_ratings(saved):
    assert ratings(saved("order_id,user,item,price\n1,a,X,9.5\n")) == [("a", "X", None, None)]


def test_two_names_for_one_role_take_a_choice(saved):
    path = saved("user,sku,product_id\nann,X,1\n")
    assert 'both "sku" and "product_id"' in refusal(ratings, path)
    assert ratings(path, columns={"item": "sku"})[0][1] == "X"


def test_without_a_header_a_third_column_of_dates_is_the_time(saved):
    assert ratings(saved("ann,X,2024-01-31\n")) == [("ann", "X", None, seconds(2024, 1, 31))]
    assert ratings(saved("ann,X,1700000000,4\n")) == [("ann", "X", 4, 1_700_000_000)]


def test_a_first_row_of_data_is_not_lost_as_a_header(saved):
    assert [row[0] for row in ratings(saved("ann,tent\nbob,movie\ncy,book\n"))] == [
        "ann",
        "bob",
        "cy",
    ]


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("item,rating\nX,4\n", {}, "no user column"),
        ("1,2,3,4,5\n", {}, "5 columns and no header"),
        ("a,X,4\nuser,item,rating\nb,Y,3\n", {}, "Move the header to the top"),
        (ODD, {"columns": {"user": "who", "item": "thing"}}, 'no column "thing"'),
        (ODD, {"columns": {"buyer": "who"}}, 'ratings have no "buyer"'),
        (ODD, {"encodng": "latin-1"}, 'Did you mean "encoding"'),
        (ODD, {"encoding": "klingon"}, "encoding='klingon'"),
        (ODD, {"timezone": "Mars/Olympus"}, "timezone="),
        (ODD, {"ids": "int"}, '"integer"'),
        (ODD, {"date_order": "dym"}, "'dmy'"),
    ],
)
def test_a_refusal_says_what_to_do(saved, content, options, said):
    assert said in refusal(ratings, saved(content), **options)


def test_raw_and_aggregated_search_logs(saved):
    raw = "Search Term,clicked_sku,user_id,session_id,timestamp,hits\n1984,,ann,7,20,0\n"
    assert searches(saved(raw)) == [
        {"query": "1984", "item": None, "user": "ann", "session": "7"}
        | {"time": 20, "results": 0, "count": 1}
    ]
    assert searches(saved("query,item,count\nTent  Pegs,X,12\n")) == [
        {"query": "Tent  Pegs", "item": "X", "user": None, "session": None}
        | {"time": None, "results": -1, "count": 12}
    ]


def test_an_item_that_was_shown_but_not_clicked_counts_no_click(saved):
    rows = searches(saved("query,item,clicked\ntent,X,1\ntent,Y,0\n"))
    assert [(row["item"], row["count"]) for row in rows] == [("X", 1), ("Y", 0)]


@pytest.mark.parametrize(
    ("row", "said"),
    [(",1", "a query is needed"), ("tent,1.5", "whole number"), (f"{'q' * 1001},1", "limit")],
)
def test_bad_searches(saved, row, said):
    assert said in refusal(searches, saved(f"query,count\n{row}\n"))


@pytest.mark.parametrize("flags", [("true", "false"), ("1", "0"), ("Y", "N")])
def test_a_click_flag_is_not_taken_for_an_item(saved, flags):
    path = saved("query,clicked\ntent,{}\nmug,{}\n".format(*flags))
    assert 'columns={"item": None, "count": None}' in refusal(searches, path)
    rows = searches(path, columns={"item": None, "count": None})
    assert [(row["item"], row["count"]) for row in rows] == [(None, 1)] * 2
    assert tuple(row["item"] for row in searches(path, columns={"item": "clicked"})) == flags


def test_two_columns_of_one_name_are_chosen_by_place(saved):
    path = saved("user,item,item\nann,X,Y\n")
    assert 'columns={"item": 2}' in refusal(ratings, path)
    assert ratings(path, columns={"item": 2}) == [("ann", "X", None, None)]
