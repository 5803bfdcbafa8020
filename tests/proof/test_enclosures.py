"""Each enclosure of the verifier contains the exact rational result."""

import numpy as np
import pytest
import scipy.sparse as sp
from flint import fmpq, fmpq_mat

from cvxfqi.proof import rounding
from cvxfqi.proof.losses import SquaredLoss
from cvxfqi.proof.rank import MAX_EXACT_SIZE, bound_rank
from cvxfqi.proof.rounding import Interval
from cvxfqi.proof.samples import Gradient, Precision, Samples
from cvxfqi.proof.subspace import Basis, ConstraintRows, Subspace, VerifiedBasis
from tests.proof.oracle import compute_square_root, to_exact, to_rational

TRIALS = range(150)
# Products of these sizes are ordinary, subnormal, or below the least subnormal number.
UNITS = (1.0, 1.0, 1.0, 1e-160, 1e-170)


def draw(rng, *shape, unit=1.0):
    return unit * rng.normal(size=shape) * 2.0 ** rng.integers(-2, 3, shape)


def assert_contains(interval, exact):
    assert (np.abs(to_exact(interval.center) - exact) <= to_exact(interval.radius)).all()


def compute_norm(exact):
    return compute_square_root((exact * exact).sum())


def make_samples(X, weights=None, intercept=False, averaged=False):
    norm = rounding.bound_norm(rounding.get_entries(X))
    return Samples(
        [X], [norm], None if weights is None else [weights], 1.0, averaged, intercept, False
    )


def is_positive_definite(exact):
    return all(fmpq_mat(exact[:k, :k].tolist()).det() > 0 for k in range(1, len(exact) + 1))


def test_interval_sums_contain_both_ends():
    rng = np.random.default_rng(0)
    a, b = (
        Interval(draw(rng, 500), np.abs(draw(rng, 500)) * (rng.random(500) < 0.5)) for _ in "ab"
    )
    for sign in (1, -1):
        ends = (
            to_exact(a.center)
            - to_exact(b.center)
            + sign * (to_exact(a.radius) + to_exact(b.radius))
        )
        assert_contains(a.add(b, -1.0), ends)


def test_sums_stay_within_their_bound_when_every_addition_rounds_down():
    values = np.r_[1.0, np.full(20_000, 0.99 * rounding.LONG_UNIT)][:, None].repeat(2, axis=1)
    values[1, 1] = 0.99 * rounding.UNIT
    for rows in (values, values[:2]):
        total = rounding.sum_columns(rows)
        assert_contains(
            Interval(total, rounding.bound_sum_error(len(rows)) * total), to_exact(rows).sum(axis=0)
        )


@pytest.mark.parametrize("unit", UNITS[2:])
def test_norm_bounds(unit):
    rng = np.random.default_rng(0)
    for trial in TRIALS:
        A, h = draw(rng, 3, 2, unit=unit), np.abs(draw(rng, 3, unit=rng.choice([1, 1e30])))
        A, h = (A, h) if trial % 2 else (A / unit * 1e30, np.abs(draw(rng, 3, unit=unit)))
        assert to_rational(rounding.bound_norm(A)) >= compute_norm(to_exact(A))
        assert to_rational(make_samples(A).bound_task_norms(h)[0]) >= compute_norm(to_exact(h))
        for matrix in (A, sp.csc_array(A)):
            bound = rounding.bound_column_norms(matrix, h)[0]
            assert to_rational(bound) >= compute_norm(to_exact(A[:, 0]) * to_exact(h))


def test_least_eigenvalue_is_never_overstated():
    rng = np.random.default_rng(0)
    for _ in TRIALS:
        A = draw(rng, 3, 4, unit=rng.choice(UNITS))
        gram = A.T @ A
        for shift in np.linalg.eigvalsh(gram)[0] + np.array([0, -1e-16, -1e-3, 1]) * gram.trace():
            bound = rounding.bound_least_eigenvalue(gram, shift)
            if bound > -np.inf:
                assert is_positive_definite(to_exact(gram) - to_exact(np.eye(4) * bound))
    assert rounding.bound_least_eigenvalue(np.diag([2.0, 3.0]), 1.9) == pytest.approx(1.9)
    assert rounding.bound_least_eigenvalue(np.array([[1, np.nan], [np.nan, 1]]), 0.5) == -np.inf


@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("block_size", [300, rounding.BLOCK_SIZE])
def test_accurate_products_resolve_cancellation(convert, block_size, monkeypatch):
    monkeypatch.setattr(rounding, "BLOCK_SIZE", block_size)
    rng = np.random.default_rng(0)
    for unit in UNITS:
        A, x = draw(rng, 200, 5, unit=unit) * (rng.random((200, 5)) < 0.8), draw(rng, 5, unit=unit)
        for addend in (np.zeros(200), -(A @ x)):
            product = rounding.multiply_accurately(convert(A), x, addend)
            assert_contains(product, to_exact(A) @ to_exact(x) + to_exact(addend))
        assert product.radius.max() < 1e-27


@pytest.mark.parametrize("precision", Precision)
def test_residuals_are_enclosed(precision):
    rng = np.random.default_rng(0)
    for _ in TRIALS:
        unit, cancels = rng.choice(UNITS), rng.integers(2)
        X, W, b = draw(rng, 2, 2, unit=unit), draw(rng, 2, 1, unit=unit), draw(rng, 1) * (unit == 1)
        W *= rng.choice([1, 1e-9])
        y = X @ W[:, 0] + b + draw(rng, 2) * cancels * (unit == 1)
        samples = make_samples(X, rng.choice([1.0, 1e6], 2))
        center, radius = samples.enclose_residuals(y, W, np.arange(2), b, precision)
        exact = to_exact(y) - to_exact(b) - to_exact(X) @ to_exact(W[:, 0])
        assert compute_norm((to_exact(center) - exact) * to_exact(samples.h)) <= to_rational(
            radius[0]
        )


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("precision", Precision)
def test_gradients_are_enclosed_at_an_exactly_feasible_vector(precision, intercept):
    rng = np.random.default_rng(0)
    for _ in range(60):
        unit = rng.choice(UNITS)
        X, v, low = (
            draw(rng, 4, 2, unit=unit),
            draw(rng, 4, unit=unit),
            draw(rng, 4, unit=unit * 1e-9),
        )
        X = X if rng.integers(2) else unit * np.ones((4, 2))
        v = [v, v - v.mean(), np.array([v[0], 0, -v[0], 0])][rng.integers(3)]
        samples = make_samples(X, [None, np.array([1, 0, 4, 0.25])][rng.integers(2)], intercept)
        gradient, h = samples.enclose_gradient(v, precision, low), to_exact(samples.h)
        exact = (to_exact(v) + to_exact(low) * int(precision == Precision.DOUBLED)) * (
            samples.h > 0
        ).astype(int).astype(object)
        exact = exact - h * h * exact.sum() / (h * h).sum() * int(intercept)
        assert_contains(gradient.interval, (exact @ to_exact(X))[:, None])
        used = samples.h > 0
        assert not gradient.vector[~used].any()
        distance = compute_norm((exact - to_exact(gradient.vector))[used] / h[used])
        assert distance <= to_rational(gradient.distance[0])


def test_weights_are_within_their_error():
    rng = np.random.default_rng(0)
    for _ in TRIALS:
        weights = np.r_[np.abs(draw(rng, 3)), 1e-320]
        samples = make_samples(np.ones((4, 1)), weights, averaged=True)
        ratios = to_exact(samples.h) ** 2 / (to_exact(weights) / to_exact(weights).sum())
        assert np.abs(ratios - 1).max() <= to_rational(samples.weight_error)


def test_squared_loss_and_its_minorant():
    rng = np.random.default_rng(0)
    for _ in range(600):
        unit, h = rng.choice(UNITS), np.abs(draw(rng, 1))
        samples, r = make_samples(np.ones((1, 1)), h), draw(rng, 1, unit=unit)
        error, distance = rng.choice([0, 1e-3, 3], 2)[:, None]
        v = 2 * samples.h**2 * r * (1 + rng.choice([0, 1, 1e3]) * draw(rng, 1))
        loss, residuals, scale = (
            SquaredLoss(r),
            Interval(r, error * rounding.SAFETY + rounding.TINY_NORM),
            rng.choice([1, 0.7], 1),
        )
        value = loss.enclose_value(samples, residuals)
        gradient = Gradient(v, Interval(v, 0.0), distance)
        enclosure = loss.enclose_value(samples, residuals)
        minorant = to_rational(
            loss.bound_minorant(samples, residuals, enclosure, gradient, scale)[0]
        )
        h = to_rational(samples.h[0])
        for r_sign, v_sign in [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
            weighted = h * to_rational(r[0]) + r_sign * to_rational(error[0])
            theta = (
                (to_rational(v[0]) / h + v_sign * to_rational(distance[0]))
                * to_rational(scale[0])
                / 2
            )
            assert_contains(value, weighted**2)
            assert minorant <= 2 * theta * weighted - theta**2


@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array])
def test_rank_is_exact(convert):
    rng = np.random.default_rng(0)
    for _ in range(60):
        A = (
            rng.integers(-9, 9, (7, 2))
            @ rng.integers(-9, 9, (2, 4))
            * 2.0 ** rng.integers(-90, 90, 4)
        )
        A = (A if rng.integers(2) else A / 10) * 2.0 ** rng.integers(-60, 60, (7, 1))
        A[rng.integers(7)] = A[0]
        for matrix in (A, A.T):
            assert bound_rank(convert(matrix), 0) == fmpq_mat(to_exact(matrix).tolist()).rank()
        summed = np.c_[to_exact(A[:, :3]).sum(axis=1), to_exact(A[:, 3])]
        assert bound_rank(convert(A), 0, 3) == fmpq_mat(summed.tolist()).rank()


def test_rank_of_summed_indicators_and_of_a_long_column():
    assert bound_rank(np.c_[np.eye(3), np.ones(3)], 0, 3) == 1
    column = np.random.default_rng(0).integers(2**39, 2**40, (3000, 2)).astype(float)
    assert bound_rank(np.c_[column, column.sum(axis=1)], 0) == 2


def test_rank_of_standardised_indicators_with_and_without_a_constant():
    indicators = np.eye(4)[[0, 1, 2, 3, 3, 1, 1]]
    X = (indicators - indicators.mean(axis=0)) / indicators.std(axis=0)
    for A in (
        X,
        np.c_[X, np.ones(7)],
        np.c_[X[:, :2], np.ones(7), np.arange(7)],
        np.array([[1.0, 2], [2, 4]]),
        np.array([[1.0, 1], [2, 3]]),
        np.array([[0.0, 1, 3], [0, 2, 6]]),
    ):
        assert bound_rank(A, 0) == fmpq_mat(to_exact(A).tolist()).rank()


def test_rank_past_the_size_limit_is_unknown():
    size = MAX_EXACT_SIZE + 1
    bidiagonal = sp.csc_array(sp.eye_array(size) + sp.eye_array(size, k=1))
    assert bound_rank(bidiagonal, size - 1) is None
    assert bound_rank(sp.vstack([bidiagonal] * 2), size) == size


@pytest.mark.parametrize("is_summed", [False, True])
def test_the_correction_bounds_the_exact_one(is_summed):
    rng, finite_count = np.random.default_rng(0), 0
    for _ in range(200):
        X = draw(rng, 3, 1) * [1, -1] + draw(rng, 3, 2) * 10.0 ** rng.uniform(-17, 0)
        samples, F = make_samples(X, np.abs(draw(rng, 3))), draw(rng, 1, 2) * rng.integers(2)
        rows = (ConstraintRows(0, np.arange(1), F, 0.5),)
        subspace = Subspace(samples, 0, None if is_summed else np.arange(2), True, rows)
        M = to_exact(np.vstack([X, F])) * to_exact(np.r_[samples.h, 0.5])[:, None]
        assert (to_exact(subspace.influence) ** 2 >= (M * M).sum(axis=0)).all()
        mismatch = Interval(draw(rng, 2) * rng.integers(2), np.abs(draw(rng, 2)) * rng.integers(2))
        mismatch = (
            mismatch if rng.integers(2) else Interval(np.array([0.1, -0.1 - 1e-17]), np.zeros(2))
        )
        R = to_exact(mismatch.center) + to_exact(mismatch.radius) * rng.choice([-1, 1], 2).astype(
            object
        )
        if is_summed:
            M, R = M.sum(axis=1, keepdims=True), R.sum(keepdims=True)
        norms, size = subspace.column_norms, M.shape[1]
        count = size if is_summed or rng.integers(2) else 1
        directions = np.ones((size, size - count)) * 0.7
        directions /= np.linalg.norm(subspace.multiply(directions).center, axis=0) + 1e-300
        basis = Basis(subspace, np.arange(count), 1 / norms[:count], directions)
        eigenvalue = np.linalg.eigvalsh(basis.gram)[0]
        bound = VerifiedBasis(basis, eigenvalue * rng.choice([0.999, 1, 2])).bound_correction(
            mismatch
        )
        if bound < np.inf:
            finite_count += 1
            solved = fmpq_mat((M.T @ M).tolist()).solve(fmpq_mat(size, 1, R.tolist()))
            assert (
                sum((a * b for a, b in zip(solved.entries(), R, strict=True)), fmpq(0))
                <= to_rational(bound) ** 2
            )
    assert finite_count > 30


def test_the_product_with_directions_is_enclosed():
    rng = np.random.default_rng(0)
    for _ in TRIALS:
        X = draw(rng, 2, 1) * [1, 1] + draw(rng, 2, 2) * 10.0 ** rng.uniform(-16, 0)
        X *= rng.choice(UNITS)
        samples, directions = make_samples(X, np.abs(draw(rng, 2))), np.array([[0.7], [-0.7]])
        center, radius = Subspace(samples, 0, np.arange(2)).multiply(directions)
        exact = (to_exact(X) @ to_exact(directions))[:, 0] * to_exact(samples.h)
        assert compute_norm(to_exact(center[:, 0]) - exact) <= to_rational(radius[0])
