import pickle

import numpy as np
import pytest

import recsim
from recsim.build import archive
from recsim.build.archive import StoredSection
from tests.cases import F


@pytest.fixture
def saved(tmp_path):
    recsim.fit(F).save(tmp_path / "model.recsim")
    return tmp_path / "model.recsim"


def test_every_array_comes_back_equal_and_read_only(saved):
    fitted = archive.arrays_in(recsim.fit(F).parts.sections)
    loaded = archive.arrays_in(recsim.Model.load(saved).parts.sections)
    for (name, array), (fitted_name, original) in zip(loaded, fitted, strict=True):
        assert name == fitted_name
        np.testing.assert_array_equal(array, original, strict=True)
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


def with_section(path, section):
    sections = [*recsim.fit(F).parts.sections, section]
    path.write_bytes(b"".join(archive.pack(sections)))
    return path


@pytest.mark.parametrize(("name", "version"), [("from the future", 1), ("als", 99)])
def test_an_unknown_section_is_skipped_unless_it_is_required(saved, name, version):
    section = StoredSection(name, version, {"numbers": np.arange(3)})
    expected = recsim.fit(F).recommend("u1")
    assert recsim.Model.load(with_section(saved, section)).recommend("u1") == expected
    with pytest.raises(recsim.DamagedBuildError, match=f'"{name}" section.*Upgrade recsim'):
        recsim.Model.load(with_section(saved, section._replace(required=True)))


def test_a_section_is_written_one_piece_at_a_time():
    made = []

    def pieces():
        for first in range(0, 30, 10):
            made.append(first)
            yield np.arange(first, first + 10)

    content = {"numbers": archive.Streamed(np.int32, pieces()), "label": {"any": ["json"]}}
    written = [
        (bytes(piece), len(made)) for piece in archive.pack([StoredSection("a", 1, content)])
    ]
    assert [so_far for piece, so_far in written if len(piece) == 40] == [1, 2, 3]
    (section,) = archive.unpack(b"".join(piece for piece, _ in written), "test")
    assert section.content["numbers"].tolist() == list(range(30))
    assert section.content["label"] == {"any": ["json"]}


def test_a_loaded_model_serves_on_when_its_file_is_overwritten_in_place(saved):
    loaded = recsim.Model.load(saved)
    saved.write_bytes(b"")
    assert loaded.recommend("u1") == recsim.fit(F).recommend("u1")


@pytest.mark.parametrize("path", [True, None, 1])
def test_a_path_must_be_one(path):
    for call in recsim.Model.load, recsim.fit(F).save:
        with pytest.raises(recsim.InputError, match="is not a path"):
            call(path)
