"""Exports with the headers of real systems, and made-up rows."""

import json

import pandas as pd
import pytest

from recsim.files import ReadOptions, read_events
from recsim.files.collect import collect_events
from tests.files.rows import events, ratings, refusal, seconds

NOON = seconds(2024, 1, 31, 12)
ALL = "user", "item", "type", "time", "order", "session", "quantity", "price"
PRODUCT = (
    "Product ID: {}, Product Qty: 2, Product SKU: , Product Name: Tent, big, Product Weight: 1, "
)
PRODUCT += (
    "Product Variation Details: Size: S, Product Unit Price: 9.50, Product Total Price: 19.00"
)

TEXT = {
    "Shopify": (
        "Name,Email,Financial Status,Paid at,Total,Created at,Lineitem quantity,Lineitem name,"
        "Lineitem price,Lineitem sku,Billing Name,Cancelled at,Device ID,Id\n"
        "#1,a@x.io,paid,2024-02-01 07:00:00 -0500,23,2024-01-31 07:00:00 -0500,2,Tent,9.5,T,,,,7\n"
        "#1,,,,,,1,Mug,4,M,,,,\n"
        "#1,,,,,,1,Tip,1,,,,,\n"
        "#2,b@x.io,paid,,4,2024-01-31 07:00:00 -0500,1,Mug,4,M,Bo,2024-02-01 07:00:00 -0500,,8\n"
        "#2,b@x.io,,,,2024-01-31 07:00:00 -0500,1,Tent,9.5,T,,,,\n"
        "#3,,paid,,4,2024-01-31 07:00:00 -0500,1,Mug,4,M,,,till-1,9\n",
        [
            ("a@x.io", "T", "purchase", NOON, "#1", None, 2, 9.5),
            ("a@x.io", "M", "purchase", NOON, "#1", None, 1, 4),
            (None, "M", "purchase", NOON, "#3", None, 1, 4),
        ],
    ),
    "WooCommerce": (
        "Order Number,Order Status,Order Date,Email (Billing),Item #,SKU,Item Name,"
        "Quantity (- Refund),Item Cost\n"
        "5,Completed,2024-01-31 12:00,a@x.io,1,T,Tent,2,9.5\n"
        "5,Completed,2024-01-31 12:00,a@x.io,2,M,Mug,0,4\n"
        "6,wc-failed,2024-01-31 12:00,b@x.io,1,M,Mug,1,4\n",
        [("a@x.io", "T", "purchase", NOON, "5", None, 2, 9.5)],
    ),
    "Magento": (
        "increment_id,created_at,customer_id,store_id,sku,weight,qty_ordered,qty_refunded,price\n"
        "0005,2024-01-31 12:00:00,NULL,1,T,4.0000,3.0000,1.0000,9.5000\n",
        [
            (None, "T", "purchase", NOON, "0005", None, 3, 9.5),
            (None, "T", "refund", NOON, "0005", None, 1, 9.5),
        ],
    ),
    "BigCommerce": (
        "Order ID,Customer ID,Customer,Customer Email,Order Date,Order Status,Product Details\n"
        f'5,8,Ann,a@x.io,31/01/2024,Shipped,"{PRODUCT.format(1)}|{PRODUCT.format(2)}"\n'
        f'6,9,Bo,b@x.io,31/01/2024,Declined,"{PRODUCT.format(1)}"\n',
        [("8", item, "purchase", seconds(2024, 1, 31), "5", None, 2, 9.5) for item in "12"],
    ),
    "PrestaShop": (
        "id_order_detail;id_order;id_shop;id_customer;product_id;product_name;product_quantity;"
        "product_price;unit_price_tax_incl;current_state;date_add\n"
        "1;5;1;8;3;Tent;2;8.000000;9.500000;5;2024-01-31 12:00:00\n"
        "2;6;1;8;3;Tent;2;8.000000;9.500000;6;2024-01-31 12:00:00\n",
        [("8", "3", "purchase", NOON, "5", None, 2, 9.5)],
    ),
    "Amazon, all orders": (
        "amazon-order-id\tpurchase-date\torder-status\tproduct-name\tsku\tasin\t"
        "quantity\titem-price\n"
        "1-1\t2024-01-31T12:00:00+00:00\tShipped\tTent\tT\tB01\t2\t19.00\n"
        "1-2\t2024-01-31T12:00:00+00:00\tCancelled\tTent\tT\tB01\t0\t\n",
        [(None, "T", "purchase", NOON, "1-1", None, 2, 9.5)],
    ),
    "Amazon, order report": (
        "order-id\torder-item-id\tpurchase-date\tbuyer-email\tsku\tquantity-purchased\titem-price\n"
        "1-1\t77\tJan 31, 2024 4:00:00 AM PST\ta@x.io\tT\t2\t19.00\n",
        [("a@x.io", "T", "purchase", NOON, "1-1", None, 2, 9.5)],
    ),
    "a till, with the date apart from the time": (
        "Date,Time,SKU,Qty,Price,Transaction ID\n"
        "2024-01-31,12:00:00,T,-1,-$9.50,t1\nTotal,,,-1,,\n",
        [(None, "T", "refund", NOON, "t1", None, 1, 9.5)],
    ),
    "Google Analytics, unnested": (
        "event_date,event_timestamp,event_name,user_id,user_pseudo_id,ga_session_id,item_id,"
        "transaction_id\n"
        f"20240131,{NOON:.0f}000000,session_start,,1.5,9,,\n"
        f"20240131,{NOON:.0f}000000,view_item,,1.5,9,T,(not set)\n"
        f"20240131,{NOON:.0f}000000,view_item,,1.5,9,(not set),(not set)\n"
        f"20240131,{NOON:.0f}000000,purchase,ann,1.5,9,T,5\n",
        [
            ("1.5", "T", "view", NOON, None, "9", None, None),
            ("ann", "T", "purchase", NOON, "5", "9", None, None),
        ],
    ),
    "Snowplow": (
        "collector_tstamp,event,user_id,domain_userid,domain_sessionid,ti_orderid,ti_sku,ti_price,"
        "ti_quantity\n2024-01-31 12:00:00.000,page_view,,d,s,,,,\n"
        "2024-01-31 12:00:00.000,transaction_item,,d,s,5,T,9.5,2\n",
        [("d", "T", "purchase", NOON, "5", "s", 2, 9.5)],
    ),
    "Amazon Personalize": (
        f"USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n8,T,{NOON:.0f},Watch,0.5\n",
        [("8", "T", "watch", NOON, None, None, None, None)],
    ),
    "Retailrocket": (
        f"timestamp,visitorid,event,itemid,transactionid\n{NOON:.0f}000,8,addtocart,3,\n"
        f"{NOON:.0f}000,8,transaction,3,5.0\n",
        [
            ("8", "3", "cart", NOON, None, None, None, None),
            ("8", "3", "purchase", NOON, "5", None, None, None),
        ],
    ),
    "REES46": (
        "event_time,event_type,product_id,category_id,brand,price,user_id,user_session\n"
        "2024-01-31 12:00:00 UTC,view,3,2053013552226107603,acme,9.5,8,s\n",
        [("8", "3", "view", NOON, None, "s", None, 9.5)],
    ),
    "Instacart": (
        "order_id,product_id,add_to_cart_order,reordered,user_id,order_number\n5,3,1,0,8,1\n",
        [("8", "3", "purchase", None, "5", None, None, None)],
    ),
    "H&M": (
        "t_dat,customer_id,article_id,price,sales_channel_id\n2024-01-31,0a,0663,0.05,2\n",
        [("0a", "0663", "purchase", seconds(2024, 1, 31), None, None, None, 0.05)],
    ),
    "Diginetica": (
        "sessionId;userId;itemId;timeframe;eventdate\n1;NA;3;526;2024-01-31\n2;8;3;9;2024-01-31\n",
        [
            (user, "3", "view", seconds(2024, 1, 31), None, session, None, None)
            for user, session in [(None, "1"), ("8", "2")]
        ],
    ),
}

GOOGLE = {"event_timestamp": int(NOON) * 10**6, "user_id": None, "user_pseudo_id": "c"} | {
    "event_params": [{"key": "ga_session_id", "value": {"string_value": None, "int_value": 9}}],
    "device": {"category": "mobile"},
}
NESTED = {
    "Google Analytics": [
        GOOGLE
        | {"event_name": "session_start", "ecommerce": {"transaction_id": None}, "items": []},
        GOOGLE
        | {"event_name": "purchase", "ecommerce": {"transaction_id": "5"}}
        | {"items": [{"item_id": item, "quantity": 2, "price": 9.5} for item in "TM"]},
    ],
    "Segment": [
        {"type": "page", "anonymousId": "c", "properties": {"path": "/"}},
        {"type": "track", "event": "Order Completed", "userId": None, "anonymousId": "c"}
        | {"timestamp": "2024-01-31T12:00:00.000Z", "context": {"ip": "", "page": {"path": "/"}}}
        | {
            "properties": {"order_id": "5", "session_id": 9, "total": 38}
            | {
                "products": [
                    {"id": item, "name": "A", "quantity": 2, "price": 9.5} for item in "TM"
                ]
            }
        },
    ],
    "Mixpanel": [
        {"event": "Purchase"}
        | {
            "properties": {"time": NOON, "distinct_id": "c", "$device_id": "d", "session_id": 9}
            | {"Order ID": 5, "Product ID": item, "Quantity": 2, "Price": 9.5}
        }
        for item in "TM"
    ],
    "Amplitude": [
        {"event_type": "purchase", "event_time": "2024-01-31 12:00:00.000000", "user_id": None}
        | {"device_id": "c", "amplitude_id": 1, "session_id": 9, "user_properties": {"plan": "a"}}
        | {"event_properties": {"$productId": item, "$quantity": 2, "$price": 9.5, "order_id": 5}}
        for item in "TM"
    ],
}
TWO_LINES = [("c", item, "purchase", NOON, "5", "9", 2, 9.5) for item in "TM"]


@pytest.mark.parametrize("system", TEXT)
def test_an_export_reads_as_it_was_saved(saved, system):
    content, rows = TEXT[system]
    assert events(saved(content), *ALL) == rows


@pytest.mark.parametrize("system", sorted(TEXT.keys() - {"Instacart", "H&M", "Diginetica"}))
def test_an_export_is_not_taken_for_ratings(saved, system):
    assert "add_events" in refusal(ratings, saved(TEXT[system][0]))


@pytest.mark.parametrize("system", NESTED)
def test_nested_events_become_a_row_for_each_item(saved, system):
    path = saved("\n".join(map(json.dumps, NESTED[system])), "events.jsonl")
    assert events(path, *ALL) == events(NESTED[system], *ALL) == TWO_LINES
    assert "add_events" in refusal(ratings, path)


def test_nested_events_may_come_as_a_frame_or_as_parquet(tmp_path):
    frame = pd.DataFrame(NESTED["Google Analytics"])
    frame.to_parquet(path := tmp_path / "events.parquet")
    for source in frame, path, pd.read_parquet(path):
        assert events(source, *ALL) == TWO_LINES


def test_a_reader_says_what_it_used_and_what_it_left_out(saved):
    reader = read_events(saved(TEXT["Shopify"][0]))
    (batch,) = reader
    assert batch["title"].tolist() == ["Tent", "Mug", "Mug"]
    assert reader.columns == {
        "user": "Email",
        "item": "Lineitem sku",
        "time": "Created at",
        "order": "Name",
        "quantity": "Lineitem quantity",
        "price": "Lineitem price",
        "title": "Lineitem name",
        "status": "Financial Status",
        "cancelled": "Cancelled at",
    }
    assert reader.ignored == ["Paid at", "Total", "Billing Name", "Device ID", "Id"]
    assert reader.passed_over == {"no item": 1, "a cancelled or failed order": 2}


@pytest.mark.slow
def test_public_order_lines_read_as_they_are(real_data):
    path = real_data / "online-retail/orders.csv.gz"
    table = pd.read_csv(path, dtype={"CustomerID": "Int64", "StockCode": str}).query(
        "UnitPrice >= 0"
    )
    log = collect_events(path)
    users = [*log.users.keys(), "<NA>"]
    assert [users[at] for at in log.user] == list(map(str, table["CustomerID"].tolist()))
    assert log.items.keys(log.item) == table["StockCode"].tolist()
    signs = (log.type == log.types.index("purchase")) * 2 - 1
    assert (log.quantity * signs).tolist() == table["Quantity"].tolist()
    assert len(set(log.order.tolist())) == table["InvoiceNo"].nunique()


@pytest.mark.parametrize(
    ("name", "rows", "roles"),
    [("deskdrop", 72_312, "user item type time session"), ("taobao", None, "user item type")],
)
@pytest.mark.slow
def test_public_event_logs_read_as_they_are(real_data, name, rows, roles):
    path = real_data / name / "events.csv.gz"
    reader = read_events(path, ReadOptions())
    assert sum(map(len, reader)) == (rows or len(pd.read_csv(path)))
    assert (list(reader.columns), reader.ignored) == (roles.split(), [])
    assert "add_events" in refusal(ratings, path)
