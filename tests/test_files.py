import stat
import sys

import pytest

from cvxfqi.files import write_atomically

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400], ids=oct)
def test_replaced_file_keeps_its_mode_and_is_private_while_written(tmp_path, mode):
    target = tmp_path / "fit.json"
    target.write_text("old")
    target.chmod(mode)
    with write_atomically(target) as temporary:
        temporary.write_text("new")
        assert get_mode(temporary) == 0o600
    assert (target.read_text(), get_mode(target)) == ("new", mode)


@posix_only
def test_new_file_has_the_default_mode(tmp_path):
    (tmp_path / "expected").write_text("")
    with write_atomically(tmp_path / "actual") as temporary:
        temporary.write_text("")
    assert get_mode(tmp_path / "actual") == get_mode(tmp_path / "expected")


def test_interrupted_write_leaves_only_the_old_file(tmp_path):
    target = tmp_path / "fit.json"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(target) as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
