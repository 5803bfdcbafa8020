"""The loss's minorant with a cone program, against optima in rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from flint import fmpq, fmpq_mat

from cvxfqi.conic.correction import build_dual_projection
from cvxfqi.proof import verifier
from cvxfqi.proof.cones import Cones
from cvxfqi.proof.conic import Addend, ConeProgram, ConeVerifier
from cvxfqi.proof.conic_minorant import LossMinorant, bound_curvature, bound_penalised_loss
from cvxfqi.proof.losses import SquaredLoss
from cvxfqi.proof.rounding import bound_norm
from cvxfqi.proof.samples import Precision, Samples


def to_exact(array):
    return fmpq_mat([[fmpq(*float(x).as_integer_ratio()) for x in row] for row in array])


def make_samples(X, weights, intercept, convert=np.asarray):
    return Samples([convert(X)], [bound_norm(X)], [weights], 1.0, False, intercept, True)


@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("distance", [1, 1e-3, 1e-8, 0])
def test_gram_matrix_minus_curvature_is_semidefinite(distance, intercept, convert):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9, 3)) + 2
    X[:, 2] = X[:, 0] + intercept + distance * X[:, 2]
    X *= [1e-9, 1, 1e7]
    samples = make_samples(X, np.r_[0, rng.uniform(1, 4, 8)], intercept, convert)
    curvature = bound_curvature(samples)[:, 0]
    assert curvature.all() if distance >= 1e-3 else not curvature.any()
    columns = to_exact(np.diag(samples.h)) * to_exact(np.c_[np.ones((9, int(intercept))), X])
    diagonal = np.r_[[0.0] * intercept, curvature]
    difference = (columns.transpose() * columns - to_exact(np.diag(diagonal))).tolist()
    for size in range(1, len(diagonal) + 1):
        assert fmpq_mat([row[:size] for row in difference[:size]]).det() >= 0


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("sample_count", [3, 12], ids=["wide", "tall"])
def test_bound_is_below_the_exact_optimum_for_any_points(sample_count, intercept):
    """The program is ||u||^2 / 2 subject to u = w, so the problem is ridge regression."""
    rng, d = np.random.default_rng(0), 4
    A = sp.csr_array(np.hstack([np.eye(d), -np.eye(d)]))
    data = np.repeat([0.0, 1.0], d), np.zeros(2 * d), 0.0, A, np.zeros(d), Cones(zero=d)
    program, indices = ConeProgram.from_exact_data(*data), np.arange(d)[:, None]
    for error in [0.0] * 30 + [1e-9, 1e-4, 0.1, 3.0] * 10:
        X, y = rng.normal(size=(sample_count, d)), rng.normal(size=sample_count)
        weights, lam = rng.uniform(1, 3, sample_count), 10 ** rng.uniform(-2, 2)
        columns, H = (
            to_exact(np.c_[X, np.ones((len(y), int(intercept)))]),
            to_exact(np.diag(weights)),
        )
        ridge, targets = to_exact(np.diag([lam / 2] * d + [0] * intercept)), to_exact(y[:, None])
        right_side = columns.transpose() * H * targets
        exact = (columns.transpose() * H * columns + ridge).solve(right_side)
        optimum = (targets.transpose() * H * targets - right_side.transpose() * exact)[0, 0]
        optimum = Fraction(int(optimum.p), int(optimum.q))

        def perturb(values, error=error):
            return values + error * rng.normal(size=values.shape) * rng.integers(2)

        coefficients = np.array([float(each) for each in exact.entries()] + [0.0])
        w, b = coefficients[:d], coefficients[d : d + 1]
        samples = make_samples(X, weights, intercept)
        problem = verifier.Problem(samples, SquaredLoss(y), [])
        evaluation = verifier.evaluate_point(problem, perturb(w)[:, None], b, Precision.FLOAT)
        gradient = samples.enclose_gradient(perturb(2 * weights * (y - X @ w - b)), Precision.FLOAT)
        minorant = LossMinorant(
            problem, evaluation, gradient, curvature := bound_curvature(samples)
        )
        curved = ConeProgram.from_exact_data(np.r_[curvature[:, 0], np.ones(d)], *data[1:])
        prover = ConeVerifier(program, build_dual_projection(curved, np.ones(d)).correction)
        x, z = perturb(np.r_[w, w]), perturb(w)
        bound = bound_penalised_loss(minorant, lam, prover, indices, x, z)
        assert Fraction(bound) <= optimum
        assert error or bound > optimum * (1 - 1e-10)


def test_slope_along_an_unrestricted_direction_gives_no_bound():
    """The program does not depend on x, so any slope that may be nonzero makes it unbounded."""
    zero, one = np.zeros(1), np.ones(1)
    program = ConeProgram.from_exact_data(zero, zero, 0.0, sp.csr_array((1, 1)), one, Cones(0, 1))
    prover = ConeVerifier(program, build_dual_projection(program, one).correction)
    assert prover.bound(zero, zero, Addend(zero, zero, zero)) > -1e-100
    assert prover.bound(zero, zero, Addend(1e-300 * one, zero, zero)) == -np.inf
    assert prover.bound(zero, zero, Addend(zero, 1e-300 * one, zero)) == -np.inf
    assert -2.1 < prover.bound(zero, zero, Addend(one, one, one)) <= -2
