import pytest

from recsim.queries.log.unfit import is_unfit
from tests.queries.logs import build, ids, visited


@pytest.mark.parametrize(
    "query",
    [
        *("*", "*:*", "%", "?!", "tent*", "undefined", "{search_term_string}", "<script>x"),
        *("see evil.example", "https://a.b", "www.tents", "tents.co.uk", "evil dot com"),
        *("evil[.]shop", "bit.ly/x", "10.0.0.1", "follow @tentdeals", "магазин.рф"),
        *("summersale_cameras_20110826", "c\u0430sino"),
    ],
)
def test_wildcards_addresses_and_code_are_unfit(query):
    assert is_unfit(query)


@pytest.mark.parametrize(
    "query",
    [
        *("c++", "c#", "asp.net", "node.js", "2.5kg", "2*4 lumber", "mr. coffee", "dr.pepper"),
        *("5gal.bucket", "3.5mm jack", "u.s. flag", "100% cotton", "⛺", "登山靴", "usb-кабель"),
    ],
)
def test_what_shoppers_search_for_is_fit(query):
    assert not is_unfit(query)


def test_a_wildcard_is_never_suggested():
    related = build(visited("*", "tent", users=9) + visited("tent", "stove"))
    assert ids(related, "tent") == ["stove"]
    assert related.summary["held_back"]["unfit"] == 1
