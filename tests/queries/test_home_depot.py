import pytest

import recsim
from support.public_searches import home_depot


@pytest.fixture(scope="module")
def model(real_data):
    searches, items = home_depot(real_data / "homedepot")
    return recsim.fit(None, {"content": False, "queries": {"min_users": 0}}, items, searches)


@pytest.mark.parametrize(
    ("query", "word"),
    [
        ("cordless drill", "drill"),
        ("kitchen faucet", "faucet"),
        ("garden hose", "hose"),
        ("refridgerator", "refrigerator"),
        ("cieling fan", "fan"),
        ("lawn mowr", "mower"),
    ],
)
@pytest.mark.slow
def test_most_suggestions_name_the_product(model, query, word):
    assert sum(word in entry.id.lower() for entry in model.related_queries(query, 5)) >= 3
