import pickle

import numpy as np
import pytest

import recsim
from recsim.model import archive
from tests.cases import F


@pytest.fixture
def saved(tmp_path):
    recsim.fit(F).save(tmp_path / "model.recsim")
    return tmp_path / "model.recsim"


def test_every_array_comes_back_equal_and_read_only(saved):
    fitted = dict(archive.arrays_in(recsim.fit(F).parts))
    loaded = dict(archive.arrays_in(recsim.Model.load(saved).parts))
    assert fitted.keys() == loaded.keys()
    for name, array in loaded.items():
        np.testing.assert_array_equal(array, fitted[name], strict=True)
        assert not array.flags.writeable


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[: len(content) // 2], "checksum"),
        (lambda content: content[:-70] + b"\xff" + content[-69:], "checksum"),
        (lambda content: content[:8] + b"\x63" + content[9:], "format 99.*Upgrade recsim"),
        (lambda content: b"", "not a recsim model"),
        (lambda content: pickle.dumps(list(range(99))), "not a recsim model"),
    ],
)
def test_a_spoilt_file_is_refused(saved, spoil, message):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(recsim.DamagedBuildError, match=message):
        recsim.Model.load(saved)


def test_saving_over_a_loaded_model_leaves_it_whole(saved):
    loaded = recsim.Model.load(saved)
    before = loaded.recommend("u1")
    recsim.fit([("a", "X")]).save(saved)
    assert loaded.recommend("u1") == before
    assert [path.name for path in saved.parent.iterdir()] == [saved.name]


def test_a_missing_folder_or_file_is_a_recsim_error(tmp_path):
    with pytest.raises(recsim.RecsimError, match="Can't write"):
        recsim.fit(F).save(tmp_path / "absent" / "model.recsim")
    with pytest.raises(recsim.RecsimError, match="Can't read"):
        recsim.Model.load(tmp_path / "absent")
