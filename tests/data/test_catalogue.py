import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from recsim.data.catalogue import Catalogue

CELLS = st.sampled_from([None, 1, 1.0, True, "1", ["a"], []])
ROWS = st.lists(st.tuples(st.sampled_from("abcd"), st.dictionaries(st.sampled_from("xy"), CELLS)))


@given(ROWS, st.randoms())
def test_columns_read_like_the_merged_rows(rows, random):
    merged = {}
    for key, cells in rows:
        merged.setdefault(key, {}).update({n: c for n, c in cells.items() if c is not None})
    catalogue = Catalogue.of(rows, "text")
    assert catalogue.keys == list(merged)
    chosen = random.sample(range(len(merged)), len(merged) * 3 // 4)
    for own in catalogue, catalogue.only(np.array(chosen, int)):
        for name, cells in own.columns.items():
            expected = repr([merged[key].get(name) for key in own.keys])
            assert repr(list(cells)) == repr([cells[at] for at in range(len(cells))]) == expected


@pytest.mark.slow
def test_sparse_attributes_cost_what_their_cells_cost(tmp_path):
    items = [{"item": f"i{at}", f"a{at % 4_000}": "x"} for at in range(8_000)]
    ratings = [("ann", "i1"), ("ann", "i2")]
    recsim.fit(ratings, items=[{"item": f"i{at}", "a": at % 9} for at in range(2_100)])  # Compiles.
    store = recsim.Store(f"sqlite:///{tmp_path}/shop.db")
    store.migrate()
    store.add_ratings(ratings)
    tracemalloc.start()
    try:
        store.add_items(items)
        recsim.rebuild(store)
        model = recsim.fit(ratings, items=items)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8_000 * 4_000 * 2  # A pointer for each gap would be four times as much.
    assert [entry.id for entry in model.similar_items("i7", method="content", n=1)] == ["i4007"]
    assert [entry.id for entry in model.recommend("bo", where={"a1": "x"})][:1] == ["i1"]


def test_a_long_value_can_be_asked_for_though_the_build_does_not_hold_it(tmp_path):
    texts = {item: f"{item} " * 50_000 for item in "ab"}
    items = [{"item": item, "about": text} for item, text in texts.items()]
    model = recsim.fit([("ann", "a"), ("ann", "b")], {"content": False}, items=items)
    assert [entry.id for entry in model.recommend("bo", where={"about": texts["b"]})] == ["b"]
    model.save(path := tmp_path / "model")
    assert path.stat().st_size < 50_000
