import numpy as np
import pytest

from recsim.config.content import ContentSettings
from recsim.data.catalogue import Cells
from recsim.similarity.records import index
from recsim.similarity.records.attributes import described_columns
from recsim.similarity.records.scoring import pack_records, score_pairs
from support.catalogues import synthetic_titles

SIZE = 200


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    columns = {
        "title": synthetic_titles(SIZE),
        "brand": [f"b{code}" for code in rng.integers(0, 9, SIZE)],
        "tags": [
            list("abcde"[first : first + 1 + first % 3]) for first in rng.integers(0, 5, SIZE)
        ],
        "price": rng.lognormal(size=SIZE).tolist(),
        "size": rng.choice(list("SML"), SIZE).tolist(),
    }
    return {
        name: Cells.of([None if rng.random() < 0.1 else cell for cell in column])
        for name, column in columns.items()
    }


def search(cells, row):
    described = described_columns(cells, ContentSettings(kinds={"size": list("SML")})).values()
    built = index.RecordIndex(index.index_of(cells, described))
    profile = built.profile({name: column[row] for name, column in cells.items()})
    others, sums = built.agreement(profile, built.postings, built.places)
    records = pack_records([(own.column, own.weight) for own in described], SIZE)
    exact = score_pairs(records, np.full(SIZE, row), np.arange(SIZE), lack="counted")
    return others, sums / profile.weight, exact


@pytest.mark.parametrize("row", range(8))
def test_a_record_scores_as_it_does_in_a_build(cells, row):
    others, scores, exact = search(cells, row)
    assert others.tolist() == list(range(SIZE))
    assert scores == pytest.approx(exact, abs=0.02)  # It counts as one more holder of its words.


def test_among_many_records_those_with_the_rarest_features_are_scored(cells, monkeypatch):
    monkeypatch.setattr(index, "_LOOKUPS", 0)
    monkeypatch.setattr(index, "_LEAST_CANDIDATES", 30)
    others, scores, exact = search(cells, 5)
    assert len(others) <= 30
    assert others[scores.argmax()] == 5
    assert scores == pytest.approx(exact[others], abs=0.02)
