"""Loading users' files leaves the import system as it was."""

import pickle
import sys
from pathlib import Path

import pytest

from cvxfqi.user_code import add_import_directory, format_error_location, load_module


def test_module_is_registered_only_inside_the_block_and_shadows_nothing(tmp_path):
    (path := tmp_path / "pickle.py").write_text("def solve(): pass\n")
    with load_module(path) as module:
        assert pickle.loads(pickle.dumps(module.solve)) is module.solve
        assert sys.modules["pickle"] is pickle
    assert module.__name__ not in sys.modules


@pytest.mark.parametrize("prepend", [True, False])
def test_files_of_one_name_in_two_directories_stay_distinct(tmp_path, prepend):
    expected_path = list(sys.path)
    for student in ("first", "second"):
        (directory := tmp_path / student).mkdir()
        (directory / "earlier_answer.py").write_text(f"STUDENT = {student!r}\n")
        source = "from earlier_answer import STUDENT"
        with (
            add_import_directory(directory, prepend),
            load_module(directory / "answer.py", source) as module,
        ):
            assert student == module.STUDENT
    assert sys.path == expected_path


def test_error_location_is_the_last_line_in_the_users_file(tmp_path):
    (path := tmp_path / "faulty.py").write_text("import json\njson.loads('[')\n")
    with pytest.raises(ValueError) as caught, load_module(path):
        pass
    assert (
        format_error_location(caught.value, Path(__file__).parent, path) == " (faulty.py, line 2)"
    )
    assert "faulty" not in sys.modules
