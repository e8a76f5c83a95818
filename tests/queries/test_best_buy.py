import pytest

import recsim
from support.public_searches import best_buy

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(real_data):
    return recsim.fit(None, searches=best_buy(real_data / "bestbuy-searches"))


def suggested(model, query, n=5):
    return [entry.id for entry in model.related_queries(query, n)]


def test_the_commonest_spelling_is_shown(model):
    assert suggested(model, "bat")[0] == "Batman"
    assert "Bat man" not in suggested(model, "bat", 40)


def test_misspellings_are_not_suggested(model):
    found = {query.lower() for query in suggested(model, "battlefield 3", 40)}
    assert "battlefield" in found
    assert not found & {"battlefeild 3", "battelfield 3", "battefield 3"}


def test_an_unseen_query_gets_queries_on_its_topic(model):
    assert sum("Batman" in query for query in suggested(model, "batman ps4")) >= 2
