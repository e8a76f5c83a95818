import stat

import pytest

from recsim.runtime.files import replacing


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o640, 0o664])
def test_a_replaced_file_keeps_its_mode_and_is_never_wider(tmp_path, mode):
    (path := tmp_path / "model").touch()
    path.chmod(mode)
    with replacing(path) as temporary:
        temporary.write_text("new")
        assert temporary.stat().st_mode & 0o077 == 0
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")
