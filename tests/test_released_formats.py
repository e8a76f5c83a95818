"""What a release stored opens, whole, in this one."""

import json
import shutil

import pytest

import recsim
from tests.fixtures.released import FOLDER, answers, later_answers


def nearly(value):
    if isinstance(value, list):
        return list(map(nearly, value))
    return pytest.approx(value, rel=1e-3) if isinstance(value, float) else value


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request):
    return request.param


@pytest.fixture
def store(release, tmp_path):
    with recsim.Store(f"sqlite:///{shutil.copy(FOLDER / f'{release}.sqlite', tmp_path)}") as store:
        store.migrate()
        yield store


def test_a_stored_database_gives_the_answers_that_it_gave(store, release):
    expected = json.loads((FOLDER / f"{release}.json").read_text())
    assert all(expected.values())
    found = answers(store) | (later_answers(store) if release != "0.1.0" else {})
    assert found == {name: nearly(answer) for name, answer in expected.items()}


def test_a_stored_database_rolls_back_imports_and_rebuilds(store):
    with recsim.Recommender(store) as rec:
        store.rollback()
        assert rec.recommend("user-17")[0].source in ("items", "again")
        report = store.add_ratings(recsim.demo.shop().ratings)
        assert min(report.added, report.unchanged, report.erased) > 0
        build = recsim.rebuild(store)
        assert rec.status().build.id == build.id
