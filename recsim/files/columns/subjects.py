"""The columns of ratings, items and searches, and the names that people give them."""

import re
from typing import NamedTuple

# A role's names in order of preference. Names of one rank are equally good.
Ranks = tuple[frozenset[str], ...]


class Subject(NamedTuple):
    name: str
    roles: dict[str, Ranks]  # In the order of a row without names.
    required: tuple[str, ...]


def plain(name: object) -> str:
    """userId, "User ID", user_id and "user-id (text)" are one name."""
    return re.sub(r"\([^()]*\)\s*$|[\W_]", "", str(name).casefold())


def _ranks(*names: str) -> Ranks:
    return tuple(frozenset(rank.split()) for rank in names)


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

RATINGS = Subject(
    "ratings",
    {
        "user": _USER,
        "item": _ITEM,
        "rating": _ranks(
            "rating",
            "ratings stars star starrating score bookrating userrating reviewscore overall rate",
            "value vote thumb thumbs like liked feedback preference",
            "count quantity qty plays playcount weight views clicks purchases",
        ),
        "time": _TIME,
    },
    ("user", "item"),
)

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
    ("item",),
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
    ("query",),
)
