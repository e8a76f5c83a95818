"""The columns of ratings, events, items and searches, and the names that people give them."""

import re
from typing import NamedTuple

# A role's names in order of preference. Names of one rank are equally good.
Ranks = tuple[frozenset[str], ...]

# Where analytics tools and shops nest an event's own fields, and its lines.
FIELD_GROUPS = ("properties", "event_properties", "event_params", "ecommerce")
LINE_LISTS = ("items", "products", "line_items")
_DECORATION = re.compile(rf"^(?:(?:{'|'.join(FIELD_GROUPS + LINE_LISTS)})\.)+|\([^()]*\)\s*$|[\W_]")


class Subject(NamedTuple):
    name: str
    roles: dict[str, Ranks]  # In the order of a row without names.
    required: tuple[str, ...]
    least_columns: int
    qualifiers: dict[str, Ranks]  # Found only by name. They change what a row means.


def plain(name: object) -> str:
    """userId, "User ID", "user-id (text)" and properties.user_id are one name."""
    return _DECORATION.sub("", str(name).casefold())


def _ranks(*names: str) -> Ranks:
    return tuple(frozenset(rank.split()) for rank in names)


def _in_order(names: str) -> Ranks:
    return _ranks(*names.split())


def _id_ranks(role: str, nouns: str, codes: str, last: str) -> Ranks:
    endings = ("id", "uid", "uuid", "key", "code", "no", "number")
    ids = " ".join(noun + end for noun in [role, *nouns.split()] for end in endings)
    return _ranks(f"{role} {role}id", f"{ids} {codes}", nouns, last)


_USER = _id_ranks(
    "user",
    "customer client member visitor account reviewer buyer shopper person profile reader",
    "uid custid",
    "username email login",
)
_ITEM_NOUNS = "product movie film book article song track video game anime recipe business artist"
_ITEM_CODES = "sku isbn asin iid stockcode"
_ITEM = _id_ranks("item", _ITEM_NOUNS, _ITEM_CODES, "ean upc gtin")
_TIME = _ranks(
    "time timestamp",
    "datetime ts unixtime unixtimestamp epoch eventtime ratedat searchedat querytime searchtime "
    "unixreviewtime timestampms",
    "date createdat created eventdate ratingdate reviewdate orderdate purchasedate invoicedate "
    "orderedat purchasedat searchdate",
    "updatedat day when",
)
_SHOP = _in_order("tenantid tenant shopid idshop storeid shop store storecode websiteid siteid")
# Names under which a ratings file holds how often, and not how good.
COUNTS = frozenset(
    ["count", "quantity", "qty", "plays", "playcount", "weight", "views", "clicks", "purchases"]
)

RATINGS = Subject(
    "ratings",
    {
        "user": _USER,
        "item": _ITEM,
        "rating": _ranks(
            "rating",
            "ratings stars star starrating score bookrating userrating reviewscore overall rate",
            "value vote thumb thumbs like liked feedback preference",
            " ".join(COUNTS),
        ),
        "time": _TIME,
    },
    required=("user", "item"),
    least_columns=2,
    qualifiers={"shop": _SHOP},
)

_VISITOR = (
    "anonymousid userpseudoid distinctid domainuserid visitorid fullvisitorid cookieid clientid "
    "deviceid amplitudeid networkuserid"
)
_ITEM_NAMES = "lineitemname itemname productname producttitle itemtitle tiname itemdescription"
EVENTS = Subject(
    "events",
    {
        "user": (
            _USER[0],
            (_USER[1] | {"idcustomer", "iduser", "householdkey"}) - {*_VISITOR.split()},
            *_in_order("customeremail buyeremail email billingemail emailaddress useremail"),
            _USER[2],
            *_in_order("username buyerusername login"),
        ),
        "item": (
            _ITEM[0].union(
                _ITEM[1],
                ["contentid", "idproduct", "itemproductid", "lineitemproductid"],
                ["itemsku", "lineitemsku", "productsku", "sellersku", "skuid", "tisku"],
            ),
            *_in_order("variantsku variantid productreference productdetails"),
            *_ITEM[2:],
            *_in_order(_ITEM_NAMES),
        ),
        "type": _in_order(
            "eventtype eventname event action actiontype behavior behaviour behaviortype "
            "behaviourtype interaction interactiontype activity activitytype transactiontype type"
        ),
        "time": _in_order(
            "time timestamp eventtime eventtimestamp derivedtstamp collectortstamp occurredat "
            "datetime ts unixtime unixtimestamp epoch timestampms orderdate orderedat purchasedate "
            "purchasedat orderpurchasetimestamp invoicedate transactiondate createdat datecreated "
            "createdtime created dateadd saledate tdat eventdate date clienteventtime receivedat "
            "paidat day when updatedat"
        ),
        "order": _in_order(
            "order orderid idorder amazonorderid tiorderid ordernumber orderno orderreference "
            "ordername incrementid invoiceno invoiceid invoicenumber invoice transactionid "
            "basketid receiptid purchaseid"
        ),
        "session": _in_order(
            "session sessionid usersession gasessionid domainsessionid sessionkey visitid visit sid"
        ),
        "quantity": _in_order(
            "quantity qty lineitemquantity itemquantity productquantity productqty qtyordered "
            "quantityordered quantitypurchased orderquantity tiquantity netquantity units"
        ),
        "price": _in_order(
            "price unitprice lineitemprice itemprice itemcost unitpricetaxincl productunitprice "
            "productprice tiprice priceeach saleprice"
        ),
    },
    required=("item",),
    least_columns=2,
    qualifiers={
        "title": _in_order(f"title {_ITEM_NAMES} description"),
        "visitor": _in_order(_VISITOR),  # Who it was, where no user had logged in.
        "status": _in_order(
            "financialstatus orderstatus status paymentstatus itemstatus orderstate currentstate"
        ),
        "cancelled": _in_order(
            "cancelledat canceledat cancelledtime iscancelled iscanceled cancelled canceled"
        ),
        "refunded": _in_order(
            "qtyrefunded quantityrefunded refundedquantity productquantityrefunded "
            "returnedquantity isrefunded isreturned refunded returned"
        ),
        "line_total": _in_order("linetotal rowtotal itemtotal lineitemtotal itemrevenue"),
        "clock": (),  # The time of day, where the date has a column of its own.
        "shop": _SHOP,
    },
)

# Exports whose names would mislead: the names that mark each, and where it keeps some roles.
_AMAZON = {"item": _in_order("sku asin"), "price": (), "line_total": _in_order("itemprice")}
KNOWN_EXPORTS: list[tuple[set[str], dict[str, Ranks]]] = [
    ({"name", "lineitemquantity"}, {"order": _in_order("name")}),  # Shopify
    ({"name", "lineitemsku"}, {"order": _in_order("name")}),
    ({"amazonorderid"}, _AMAZON),
    ({"orderitemid", "quantitypurchased"}, _AMAZON),
    # WooCommerce, whose "Item #" numbers the lines.
    ({"ordernumber", "itemcost"}, {"item": _in_order("sku productid itemname name")}),
]

ITEMS = Subject(
    "items",
    {
        "item": (*_ITEM[:2], frozenset(["id"]), *_ITEM[2:]),
        "title": _ranks(
            "title",
            " ".join(f"{noun}title {noun}name" for noun in ["item", "product", "movie", "book"]),
            "name",
        ),
    },
    required=("item",),
    least_columns=1,
    qualifiers={},
)

SEARCHES = Subject(
    "searches",
    {
        "query": _ranks(
            "query",
            "searchterm searchterms searchquery querytext searchtext searchphrase querystring",
            "search q term keyword keywords",
        ),
        "item": _id_ranks(
            "item",
            f"{_ITEM_NOUNS} clicked click clickeditem clickedproduct",
            f"{_ITEM_CODES} clickedsku",
            "clickurl",
        ),
        "user": (*_USER, frozenset(["anonid"])),
        "session": _id_ranks("session", "visit", "sid", ""),
        "time": _TIME,
        "results": _ranks(
            "results", "resultcount resultscount numresults nresults totalresults hits nbhits"
        ),
        "count": _ranks("count", "clicks clickcount clicked isclick", "searches frequency freq n"),
    },
    required=("query",),
    least_columns=1,
    qualifiers={},
)
