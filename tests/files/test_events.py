from itertools import accumulate

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim import InputError, LimitError
from recsim.data.cells import checked_event
from recsim.data.hashes import hashes_of
from recsim.files import ReadOptions, read_events, read_ratings
from recsim.files.collect import collect_events
from recsim.files.formats import memory
from tests.files.rows import events, ratings, records, refusal

LINES = "item_id,order_id,created_at,product_id,weight,sku,qty_ordered,customer_id\n"
LINES += "1,5,2024-01-31,30,4.0,T,2,8\n"


def test_tuples_follow_the_documented_order():
    rows = [("ann", "T", "buy", 20, "o", "s", 2, 9.5), ("ann", "M")]
    assert [tuple(row.values()) for row in records(read_events(rows))] == [
        ("ann", "T", "purchase", 20, "o", "s", 2, 9.5),
        ("ann", "M", "view", None, None, None, None, None),
    ]
    assert events([("ann", "T", 1_700_000_000)], "type", "time") == [("view", 1_700_000_000)]
    assert "Say which is which" in refusal(events, [("ann", "T", 4)])


@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, "view", "AddToCart", "order", "returned", "Share"]),
            st.sampled_from([None, 0, 2, -1, "1,5"]),
            st.sampled_from([None, 0, 9.5, -3, "$4"]),
            st.sampled_from([None, "o"]),
        ),
        min_size=1,
    )
)
def test_a_row_follows_the_rules_of_a_single_event(rows):
    expected = []
    for type_, quantity, price, order in rows:
        try:
            expected.append(checked_event(type_, quantity, price, order is not None))
        except InputError:
            continue
    reader = read_events([("ann", "T", t, None, o, None, q, p) for t, q, p, o in rows])
    read = [row for b in reader for row in zip(b["type"], b["quantity"], b["price"], strict=True)]
    np.testing.assert_equal(read, expected)
    assert sum(reader.passed_over.values()) == len(rows) - len(expected)


def test_three_mugs_less_one_are_a_purchase_and_a_refund(saved):
    path = saved("customer_id,product_id,quantity\nann,mug,3\nann,mug,-1\n")
    assert events(path, "type", "quantity") == [("purchase", 3), ("refund", 1)]
    assert "add_events" in (message := refusal(ratings, path))
    assert 'columns={"rating": "quantity"}' in message
    assert ratings(path, columns={"rating": "quantity"})[1][2] == -1


@pytest.mark.parametrize("quantity", ["-2", "(2)", "2-", "\u22122", "-2,0"])
def test_each_way_to_write_a_refund(saved, quantity):
    path = saved(f"user;item;qty\n17850,0;T;{quantity}\n")
    assert events(path, "user", "type", "quantity") == [("17850", "refund", 2)]


def test_a_refunded_order_is_a_purchase_and_its_refund(saved):
    path = saved("order,sku,qty,status\n1,T,2,Refunded\n2,T,2,partially_refunded\n")
    assert events(path, "order", "type", "quantity") == [
        ("1", "purchase", 2),
        ("1", "refund", 2),
        ("2", "purchase", 2),
    ]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (",T,view,,1", "needs a user, an order or a session"),
        ("NULL,T,view,,1", "needs a user, an order or a session"),
        ("bo,,view,,1", 'column "item": "" is empty'),
        ("bo,T,buy,,two", 'column "quantity": "two" is not a number'),
        ("bo,T,view,,yes", "is not a number"),
    ],
)
def test_a_bad_row_is_refused_or_else_skipped(saved, line, said):
    path = saved(f"user,item,type,order,quantity\nann,T,buy,o,1\n{line}\n")
    assert "line 3" in (message := refusal(events, path))
    assert said in message
    assert events(path, skip_bad_rows=True) == [("ann", "T", "purchase")]


def test_ids_of_rows_that_were_left_out_are_not_kept(saved):
    (batch,) = read_events(saved("user_id,sku,qty\nann,T,1\nbo,M,0\nTotal,,1\n"))
    assert [batch[name].cat.categories.tolist() for name in ("user", "item", "type")] == [
        ["ann"],
        ["T"],
        ["purchase"],
    ]


@pytest.mark.parametrize("order", ["#1", ""])
def test_an_orders_fields_may_be_on_its_first_line_only(saved, order):
    header = "Name,Email,Created at,Lineitem quantity,Lineitem sku\n"
    path = saved(f"{header}#1,a@x.io,20,1,T\n{order},,,2,M\n#2,,30,1,M\n{order and '#2'},,,1,T\n")
    assert events(path, "user", "item", "time", "order") == [
        ("a@x.io", "T", 20, "#1"),
        ("a@x.io", "M", 20, "#1"),
        (None, "M", 30, "#2"),
        (None, "T", 30, "#2"),
    ]


@given(st.lists(st.tuples(*[st.booleans()] * 4), min_size=1, max_size=8), st.integers(1, 4))
def test_an_order_may_run_on_into_the_next_batch(lines, batch_rows):
    rows, expected = [], []
    numbers = accumulate(opens or at == 0 for at, (opens, *_) in enumerate(lines))
    for number, (_, repeats, guest, cancelled) in zip(numbers, lines, strict=True):
        if not rows or number != rows[-1]["number"]:
            first = {"order_id": int(number), "email": None if guest else f"u{number}", "date": 20}
            first["status"] = "cancelled" if cancelled else "paid"
            rows.append(first | {"sku": "T", "number": number})
        else:
            rows.append(
                {"order_id": int(number) if repeats else None, "sku": "T", "number": number}
            )
        if first["status"] == "paid":
            expected.append((first["email"], str(first["order_id"]), 20))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "OBJECT_BATCH_ROWS", batch_rows)
        assert events(rows, "user", "order", "time") == expected


def test_a_first_row_whose_type_is_order_is_no_header(saved):
    assert events(saved("ann,T,order\n")) == [("ann", "T", "purchase")]


def test_a_cookie_is_a_session_where_users_are_integers(saved):
    path = saved("user_id,anonymous_id,event,sku\n8,c,view,T\n,c,view,M\n")
    assert events(path, "user", "session") == [("8", None), ("c", None)]
    assert events(path, "user", "session", ids={"user": "integer"}) == [("8", "c"), (None, "c")]


@pytest.mark.parametrize("read", [events, ratings])
def test_rival_item_columns_take_a_choice(saved, read):
    assert '"item_id", "product_id" and "sku" could be the item' in refusal(read, saved(LINES))


def test_a_shipping_weight_is_no_rating(saved):
    chosen = {"item": "sku"}
    assert "add_events" in refusal(ratings, saved(LINES), columns=chosen)
    assert events(saved(LINES), "user", "item", "quantity", columns=chosen) == [("8", "T", 2)]


@pytest.mark.parametrize(
    "content",
    [
        "event_type,user_id,item_id,timestamp\npurchase,a,T,20\ndislike,a,M,30\n",
        "user,item,what\na,T,view\na,M,remove_from_cart\n",
        "a,T,view\na,M,purchase\n",
        "user,item,action\na,T,click\n",
        "order_id,user,item,status\n1,a,T,paid\n",
        "user,item,type,rating\na,T,view,\na,T,purchase,\n",
    ],
)
def test_an_event_log_is_not_read_as_ratings_unless_forced(saved, content):
    assert "add_events" in refusal(ratings, saved(content))
    assert ratings(saved(content), columns={"rating": None, "time": None})[0][:2] == ("a", "T")


@pytest.mark.parametrize(
    "content",
    [
        "user,item,time\na,T,20\n",
        "a,T,dislike\na,M,dislike\n",
        "user,item,vote\na,T,dislike\na,M,dislike\n",
        "user,item,type,rating\na,T,Movie,4\n",
        "order_id,user,item,quantity,stars\n1,a,T,2,4\n",
    ],
)
def test_ratings_and_plain_purchases_are_no_event_log(saved, content):
    assert ratings(saved(content))[0][:2] == ("a", "T")


@pytest.mark.parametrize(("name", "counts"), [("plays", True), ("weight", True), ("stars", False)])
def test_a_reader_knows_counts_by_their_name(name, counts):
    reader = read_ratings([{"user": "a", "item": "T", name: 4}])
    assert (len(records(reader)), reader.holds_counts) == (1, counts)


@pytest.mark.parametrize("read", [events, ratings])
@pytest.mark.parametrize("name", ["store_id", "tenant"])
def test_several_shops_are_not_merged_unasked(saved, read, name):
    one = f"{name},user,item\n" + "1,a,T\n" * 300
    assert len(read(saved(one))) == 300
    assert 'columns={"shop": None}' in refusal(read, saved(f"{one}2,a,T\n"), skip_bad_rows=True)
    assert len(read(saved(f"{one}2,a,T\n"), columns={"shop": None})) == 301


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("user,item,what\na,T,view\na,M,cart\n", '"what" may be the type'),
        ("order,item,stage\n1,T,sent\n2,M,sent\n3,T,Cancelled\n", '"stage" may be the status'),
        ("user,item,seen\na,T,2024-01-31\n", '"seen" may be the time'),
        ("user,item,amount\na,T,9.5\n", '"amount" may be the price'),
        ("user,item,rating\na,T,1\n", "add_ratings"),
        ("1,2024-01-31T10:51:09Z,214536502,0\n", "Say which is which"),
        ("item,type\nT,view\n", "no user, order or session column"),
        ("user_id,sku,event\na,,view\n", 'No row has an item in column "sku"'),
    ],
)
def test_a_column_that_would_change_the_meaning_is_not_dropped(saved, content, said):
    assert said in refusal(events, saved(content))


def test_a_column_of_endless_types_is_refused():
    with pytest.raises(LimitError, match="1,000 types"):
        events([("ann", "T", f"type {at}") for at in range(1_001)])


def test_a_log_in_memory():
    frame = pd.DataFrame(
        {"user": [10, None, 9], "item": ["T", "M", "T"], "type": ["share", None, "view"]}
        | {"order": [None, "o", None]}
    )
    log = collect_events(frame, ReadOptions())
    assert (log.users.ids(), log.user.tolist()) == ([9, 10], [1, -1, 0])
    assert log.items.keys(log.item) == ["T", "M", "T"]
    assert [log.types[at] for at in log.type] == ["share", "purchase", "view"]
    assert log.order.tolist() == [-1, *hashes_of(["o"]), -1]
    assert (log.time, log.session, log.quantity) == (None, None, None)
    assert len(collect_events(None)) == 0
