"""The sparse eigenvalue bound, null vectors and sample selection, against exact arithmetic."""

import numpy as np
import pytest
import scipy.sparse as sp
from flint import fmpq_mat

from cvxfqi.proof import elimination
from cvxfqi.proof.rank import bound_nullity, bound_rank
from tests.proof.oracle import to_exact, to_rational
from tests.proof.test_enclosures import is_positive_definite, make_samples


@pytest.fixture
def small_rounds(monkeypatch):
    monkeypatch.setattr(elimination, "MIN_SPARSE_SIZE", 2)
    monkeypatch.setattr(elimination, "MAX_DENSITY", 1.0)


def compute_exact_rank(A):
    return fmpq_mat(to_exact(A).tolist()).rank()


def test_the_sparse_eigenvalue_bound_holds_exactly(small_rounds):
    rng, finite_count = np.random.default_rng(0), 0
    for _ in range(80):
        A = rng.normal(size=(rng.integers(7, 14), 9)) * (rng.random(9) + 0.1)
        A *= rng.random(A.shape) < 0.25
        gram = np.triu(A.T @ A)
        gram = gram + np.triu(gram, 1).T
        # Shifts within rounding error of the eigenvalue are those that can succeed wrongly.
        shift = np.linalg.eigvalsh(gram)[0] + rng.choice([-1e-3, -1e-15, -1e-16, 0, 1e-16, 1e-3])
        bound = elimination.bound_sparse_eigenvalue(sp.csr_array(gram), shift)
        if bound > -np.inf:
            finite_count += 1
            assert shift - 1e-12 < bound
            assert is_positive_definite(to_exact(gram) - to_exact(bound * np.eye(9)))
    assert 20 < finite_count < 70


def test_pivots_that_are_coupled_are_not_eliminated_together(small_rounds, monkeypatch):
    monkeypatch.setattr(elimination, "_select_pivots", lambda A: np.ones(A.shape[0], bool))
    indefinite = sp.csr_array([[1.0, 2, 0], [2, 1, 0], [0, 0, 1]])
    assert elimination.bound_sparse_eigenvalue(indefinite, 0.5) == -np.inf


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("position", [0, 1, 2, 3])
def test_overflow_gives_no_bound(small_rounds, value, position):
    matrix = np.eye(5)
    matrix[position, 4] = matrix[4, position] = value
    with np.errstate(all="ignore"):
        assert elimination.bound_sparse_eigenvalue(sp.csr_array(matrix), 0.5) == -np.inf


@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array])
def test_only_exact_independent_null_vectors_count(convert):
    A, last = np.array([[1.0, 0, 1, 0], [0, 1, 1, 0], [2, 3, 5, 0]]), np.array([2])
    null = np.array([[-1.0], [-1], [1], [0]])
    assert bound_nullity(convert(A), null, last) == 4 - compute_exact_rank(A) == 2
    assert bound_nullity(convert(A), null * [[1], [2], [1], [0]], last) == 1
    assert bound_nullity(convert(A), np.hstack([null, -null]), np.array([2, 0])) == 1
    assert bound_nullity(convert(A), np.eye(4)[:, 3:], np.array([3])) == 1
    for row in ([0.1, 0.2, 0.1 + 0.2, 0], [2.0**53, 1, 2.0**53, 0]):  # these cancel by rounding
        rounded = np.vstack([A, row])
        assert row[0] + row[1] == row[2]
        assert bound_nullity(convert(rounded), null, last) == 4 - compute_exact_rank(rounded) == 1


def test_the_structural_bound_is_never_below_the_rank():
    rng = np.random.default_rng(0)
    for _ in range(40):
        A = rng.normal(size=(7, 6)) * (rng.random((7, 6)) < 0.2)
        assert bound_rank(sp.csc_array(A), 6) == compute_exact_rank(A)


def test_selected_samples_keep_their_weights():
    weights, is_kept = np.array([3.0, 1e-320, 5e-321, 0.0]), np.array([False, True, True, True])
    samples = make_samples(np.ones((4, 1)), weights, intercept=True, averaged=True)
    selected = samples.select(is_kept)
    np.testing.assert_array_equal(selected.h, samples.h * is_kept)
    ratio = to_rational(selected.h_norms[0]) ** 2 / (to_exact(selected.h) ** 2).sum()
    assert abs(ratio - 1) <= to_rational(selected.weight_error)
    with pytest.raises(ValueError, match="keep a sample"):
        samples.select(weights == 0)
