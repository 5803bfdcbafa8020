from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.rl import QFunction

# Ridge at lam = 0.1 on three terminal steps: (left, stay, 0), (left, go, 100), (right, stay, 1).
VERSION_1_FILE = Path(__file__).parent / "data" / "q_function_version_1.npz"
VERSION_1_VALUES = [[100, 1 / 22], [100, 21 / 22]]


def test_version_1_file_keeps_its_values_and_policy():
    q = QFunction.load(VERSION_1_FILE)
    assert (q.tasks, q.feature_names, q.converged) == (["a"], ["left", "right"], True)
    np.testing.assert_allclose(q.values(np.eye(2)), VERSION_1_VALUES, atol=1e-6)
    assert q.act(np.eye(2)).tolist() == ["go", "go"]


def test_corrupt_bytes_raise_input_error_or_change_no_value(tmp_path):
    content, path = VERSION_1_FILE.read_bytes(), tmp_path / "q.npz"
    for index in range(0, len(content), 7):
        path.write_bytes(content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :])
        with suppress(fq.InputError):
            values = QFunction.load(path).values(np.eye(2))
            np.testing.assert_allclose(values, VERSION_1_VALUES, atol=1e-6)
    for size in (0, 10, len(content) - 1):
        path.write_bytes(content[:size])
        with pytest.raises(fq.InputError, match="not a saved Q-function"):
            QFunction.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"coef": np.zeros((2, 2))},
        {"coef": np.full((2, 2, 1), np.nan)},
        {"intercept": np.zeros((1, 1))},
        {"tasks": "a"},
        {"history": np.zeros(1)},
        {"status": "other"},
        {"needs": 3},
        {"feature_names": ["left"]},
        {"q_function_version": [1, 1]},
    ],
)
def test_inconsistent_arrays_raise_input_error(tmp_path, change):
    with np.load(VERSION_1_FILE) as archive:
        np.savez(tmp_path / "q.npz", **dict(archive) | change)
    with pytest.raises(fq.InputError, match="not a saved Q-function"):
        QFunction.load(tmp_path / "q.npz")


def test_version_1_file_can_be_saved_again(tmp_path):
    QFunction.load(VERSION_1_FILE).save(tmp_path / "q.npz")
    values = QFunction.load(tmp_path / "q.npz").values(np.eye(2))
    np.testing.assert_allclose(values, VERSION_1_VALUES, atol=1e-6)
