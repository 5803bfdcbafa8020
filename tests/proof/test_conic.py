"""The conic verifier against optima that are known in rational arithmetic."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from cvxfqi.conic.correction import project_dual_point
from cvxfqi.proof.cones import Cones
from cvxfqi.proof.conic import ConeProgram, Correction, bound_cone_program
from cvxfqi.proof.conic_loss import (
    SquaredResidual,
    add_squared_loss,
    build_residual,
    project_residual,
)

to_fractions = np.vectorize(Fraction, otypes=[object])


def make_program(q, A, b, cones=None, curvature=0.0, offset=0.0, A_error=0.0, b_error=0.0):
    q, A, b = (np.array(values, float) for values in (q, A, b))
    return ConeProgram(
        curvature + 0 * q,
        q,
        offset,
        sp.csr_array(A),
        b,
        cones or Cones(zero=len(b)),
        sp.csr_array(A_error + 0 * A),
        b_error + 0 * b,
    )


@pytest.fixture(autouse=True, params=["small", "dense", "sparse"])
def gram_matrix_format(request, monkeypatch):
    """Small programs take each of the routes that large ones can."""
    if request.param != "small":
        monkeypatch.setattr("cvxfqi.proof.conic.MAX_SMALL_MATRIX_SIZE", 0)
        monkeypatch.setattr("cvxfqi.proof.conic.DENSE_ROW_LENGTH", 1)
    if request.param == "sparse":
        monkeypatch.setattr("cvxfqi.conic.correction._factorize_if_dense", lambda B: None)


def find_correction(program, dual_scales=1.0):
    dual_scales = dual_scales + np.zeros(len(program.b))
    return project_dual_point(program, np.zeros(len(program.b)), dual_scales)[1]


def compute_bound(program, x, z, correction=None):
    correction = correction or find_correction(program)
    return bound_cone_program(program, np.array(x, float), np.array(z, float), correction)


def solve_exactly(A, b):
    """Gauss-Jordan elimination on Fractions, for a matrix whose leading minors are nonzero."""
    rows = np.column_stack([A, b])
    for i in range(len(rows)):
        pivot_row = rows[i] / rows[i, i]
        rows = rows - np.outer(rows[:, i], pivot_row)
        rows[i] = pivot_row
    return rows[:, -1]


def perturb(values, rng):
    """Unchanged, or with a relative error between 1e-17 and 10."""
    size = rng.integers(2) * 10 ** rng.uniform(-17, 1)
    return values * (1 + size * rng.normal(size=np.shape(values)))


@pytest.mark.parametrize("cone", ["zero", "nonnegative"])
@pytest.mark.parametrize("has_curvature", [False, True])
def test_corrupted_arguments_never_give_a_bound_above_the_optimum(cone, has_curvature):
    """A is square and the multipliers are positive, so the solution is A^-1 b."""
    rng = np.random.default_rng(0)
    tight_count = 0
    for _ in range(40):
        size = rng.integers(1, 4)
        A = rng.normal(size=(size, size)) + 10.0 ** rng.integers(4) * rng.normal(size=size)
        x, z = rng.normal(size=size), rng.uniform(0.5, 2, size)
        curvature = has_curvature * rng.integers(2, size=size) * rng.random(size)
        q, b, offset = -A.T @ z - curvature * x, A @ x, rng.normal()
        program = make_program(q, A, b, Cones(**{cone: size}), curvature, offset)
        exact_x = solve_exactly(to_fractions(A), to_fractions(b))
        optimum = exact_x @ (to_fractions(curvature) * exact_x / 2 + to_fractions(q))
        optimum += Fraction(offset)
        correction = find_correction(program)
        tight_count += optimum - 1e-9 * np.abs(A).max() < compute_bound(program, x, z) <= optimum
        for _ in range(4):
            corrupted = correction._replace(
                dual_scales=perturb(correction.dual_scales, rng),
                factor=None if correction.factor is None else correction.factor * perturb(1.0, rng),
                shift=perturb(correction.shift, rng),
            )
            assert compute_bound(program, perturb(x, rng), perturb(z, rng), corrupted) <= optimum
    assert tight_count >= 38


def test_rounding_of_the_objective_is_bounded():
    """min x^2 + q x + offset is offset - q^2 / 4, which cancels to its rounding error."""
    for q in np.random.default_rng(0).normal(size=20):
        program = make_program([q], [[0]], [0], curvature=2.0, offset=q * q / 4)
        optimum = Fraction(q * q / 4) - Fraction(q) ** 2 / 4
        assert -1e-14 < compute_bound(program, [-q / 2], [0]) <= optimum


def test_rounding_of_the_slack_is_bounded():
    """min x_0 - x_1 subject to x_0 - x_1 = 1: at a large x the computed slack loses the 1."""
    program = make_program([0, 0, 1], [[1, 0, 0], [0, 1, 0], [1, -1, 1]], [1e17, 1e17, 0])
    program = replace(program, A=sp.csr_array(program.A.toarray()[:, [2, 0, 1]]), q=np.eye(3)[0])
    assert compute_bound(program, [1, 1e17, 1e17], [1, -1, -1]) <= 0
    for a in np.random.default_rng(0).normal(size=(20, 50)):
        # x_j = 1 for each j, and the last row makes the objective sum(a) - fl(sum(a)).
        A = np.block([[np.eye(50), np.zeros((50, 1))], [-a, 1]])
        program = make_program(np.eye(51)[50], A, [1] * 50 + [-sum(a.tolist(), 0)])
        optimum = to_fractions(a).sum() + Fraction(program.b[-1])
        assert -1e-10 < compute_bound(program, [1] * 50 + [0], [*-a, -1]) <= optimum


def test_rounding_of_the_gradient_is_bounded():
    """0.1 * 3 is rounded up, so min 0.1 * 3 x - 3 y with y <= 0.1 x, x <= 0 has no minimum."""
    program = make_program([0.1 * 3, -3], [[-0.1, 1], [1, 0]], [0, 0], Cones(nonnegative=2))
    assert Fraction(0.1 * 3) > Fraction(0.1) * 3
    assert compute_bound(program, [0, 0], [3, 1e-40]) == -math.inf


def test_correction_of_z_changes_the_gradient_of_variables_with_curvature():
    """min x + y^2 / 2 subject to x = y is -1/2. The Lagrangian at the origin is 0 for every z."""
    program = make_program([1, 0], [[1, -1]], [0], curvature=np.array([0.0, 1.0]))
    assert compute_bound(program, [0, 0], [0]) <= -0.5
    assert compute_bound(program, [-1, -1], [-1]) == pytest.approx(-0.5, abs=1e-14)


@pytest.mark.parametrize("x", [0.0, 1.0])
@pytest.mark.parametrize("z", [0.0, -1.0])
@pytest.mark.parametrize(("A_error", "b_error"), [(0.3, 0), (0.49, 0), (0.9, 0), (0, 0.3)])
def test_bound_holds_for_all_data_within_their_errors(x, z, A_error, b_error):
    """min q x + curvature x^2 / 2 subject to a x = b, for a and b near 1."""
    for q, curvature in [(1, 0), (-1, 0), (1, 0.01), (-1, 0.01), (0, 1)]:
        program = make_program([q], [[1]], [1], None, curvature, 0, A_error, b_error)
        solutions = [(1 + s * b_error) / (1 + s2 * A_error) for s in (-1, 1) for s2 in (-1, 1)]
        optimum = min(q * each + curvature * each**2 / 2 for each in solutions)
        assert compute_bound(program, [x], [z * (q or 1)]) <= optimum


def test_error_of_a_coefficient_with_curvature_meets_the_correction():
    """min x + y^2 / 2 subject to x = a y, where a is stored as 0 but may be 10."""
    curvature, A_error = np.array([0.0, 1.0]), np.array([[0.0, 10.0]])
    program = make_program([1, 0], [[1, 0]], [0], curvature=curvature, A_error=A_error)
    assert compute_bound(program, [0, 0], [0]) <= -50


class TestUnboundedProgram:
    """min x_0 + (1 + tilt) x_1 subject to x_0 + x_1 = 1 has a minimum only if tilt is 0."""

    @staticmethod
    def compute_bound(tilt, null_vectors, equations=(0,), **changes):
        count = len(equations)
        factor = sp.csr_array(np.ones((count, 1)) * (0.5**0.5 if count == 1 else 1))
        correction = Correction(
            np.ones(1), np.array(equations, int), np.ones(count), factor, 0.5, null_vectors
        )
        program = make_program([1, 1 + tilt], [[1, 1]], [1], **changes)
        return compute_bound(program, [1, 0], [-1], correction)

    def test_exact_null_vector_is_accepted(self):
        assert 1 - 1e-14 < self.compute_bound(0, {1: {0: 3.0, 1: -3.0}}) <= 1

    @pytest.mark.parametrize(
        "null_vectors",
        [{}, *({1: {0: a, 1: b}} for a, b in [(1, -1), (0, 0), (math.nan, 1), (1 + 2**-52, -1)])],
    )
    def test_wrong_null_vector_is_rejected(self, null_vectors):
        assert self.compute_bound(2**-52, null_vectors) == -math.inf

    def test_null_vector_of_inexact_data_is_rejected(self):
        assert self.compute_bound(0, {1: {0: 1.0, 1: -1.0}}, A_error=1e-20) == -math.inf

    def test_null_vectors_cannot_imply_each_other(self):
        null_vector = {0: 1.0, 1: -1.0}
        assert self.compute_bound(0, {0: null_vector, 1: null_vector}, ()) == -math.inf

    def test_dependent_equations_are_rejected(self):
        assert self.compute_bound(2**-52, {}, (0, 1)) == -math.inf

    def test_row_with_a_zero_multiplier_counts_if_it_can_be_corrected(self):
        """min x_0 + x_1 subject to x_0 + 2 x_1 = 0."""
        program = make_program([1, 1], [[1, 2]], [0])
        one, null_vectors = np.ones(1), {1: {0: 1.0, 1: -1.0}}
        correction = Correction(one, np.array([0]), one, sp.csr_array((1, 1)), 1.0, null_vectors)
        assert compute_bound(program, [0, 0], [0], correction) == -math.inf

    def test_row_with_a_fixed_multiplier_counts(self):
        """min 0 subject to x <= -1 is 0, although the Lagrangian at x = 0, z = 1 is 1."""
        program = make_program([0], [[1]], [-1], Cones(nonnegative=1))
        assert compute_bound(program, [0], [1], find_correction(program, 0.0)) == -math.inf


def test_rounding_cannot_make_a_singular_gram_matrix_definite():
    """B has rank 1 and the program no minimum, but each small product in B B' is rounded up."""
    B = sp.csr_array(np.outer([1, 1.5], [1] + [0.75 * 2.0**-26] * 400))
    excess = (B @ B.T).toarray() - np.outer([1, 1.5], [1, 1.5])
    shift = np.linalg.eigvalsh(excess)[0] / 2
    factor = np.column_stack([[1, 1.5], np.linalg.cholesky(excess - shift * np.eye(2))])
    program = make_program([1, 1.5 + 2**-52], B.T.toarray(), np.zeros(401))
    correction = Correction(np.ones(401), np.arange(2), np.ones(2), sp.csr_array(factor), shift, {})
    for each in (correction, correction._replace(factor=None)):
        assert compute_bound(program, [0, 0], -np.eye(401)[0], each) == -math.inf


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e308, -1.0, 0.0, 5e-324])
def test_extreme_arguments_give_a_valid_bound(value):
    """min 4 x subject to x >= 1, at the infeasible multiplier 8."""
    program = make_program([4], [[-1]], [-1], Cones(nonnegative=1))
    correction = find_correction(program)
    values = np.array([value])
    assert compute_bound(program, values, [4]) <= 4
    assert compute_bound(program, [0], values) <= 4
    changes = {"dual_scales": values, "equation_scales": values, "shift": value}
    for name, field in (changes | {"factor": sp.csr_array([values])}).items():
        assert compute_bound(program, [0], [8], correction._replace(**{name: field})) <= 4


def test_negative_curvature_is_rejected():
    program = make_program([0], [[0]], [0], curvature=-1.0)
    assert compute_bound(program, [0], [0]) == -math.inf


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_residuals_enclose_a_relaxation_of_the_exact_loss(intercept, is_sparse):
    rng = np.random.default_rng(0)
    for _ in range(10):
        X, y, weights = rng.normal(size=(9, 2)), rng.normal(size=9), rng.random(9)
        factor, U = 1 / weights.sum(), rng.normal(size=(9, 3))
        residual = build_residual(
            sp.csr_array(X) if is_sparse else X, y, weights, factor, intercept
        )
        data = np.column_stack([X, y])
        shifts = (weights @ data / weights.sum()) * (intercept and not is_sparse)
        roots = to_fractions(np.sqrt(factor * weights))
        ones = np.ones((9, int(intercept)), int)
        exact = np.hstack([ones, to_fractions(data) - to_fractions(shifts)]) * roots[:, None]
        exact_weights = to_fractions(weights) / to_fractions(weights).sum()
        assert (Fraction(residual.weight) * roots**2 <= exact_weights).all()

        # The first direction is orthogonal to the last column, up to rounding.
        last = exact[:, -1].astype(float)
        U[:, 0] -= last * (last @ U[:, 0]) / (last @ last)
        for basis in (None, U, U[:, :1] * 3):
            found = residual if basis is None else project_residual(residual, basis)
            matrix, error = (to_fractions(sp.csr_array(part).toarray()) for part in found[:2])
            expected = exact if basis is None else to_fractions(basis).T @ exact
            assert (np.abs(matrix - expected) <= error).all()
            assert (error <= 1e-13).all()
        squared_norm = (to_fractions(basis) ** 2).sum()
        assert 1 - 1e-13 < Fraction(found.weight) * squared_norm <= Fraction(residual.weight)


@pytest.mark.parametrize("error", [0.5, 1.0])
def test_projection_keeps_the_error_of_a_residual(error):
    residual = SquaredResidual(np.ones((1, 1)), np.full((1, 1), error), 1.0)
    projected = project_residual(residual, np.ones((1, 1)))
    assert projected.matrix + projected.error >= 1 + error


def test_weight_of_a_projection_allows_for_the_rounding_of_its_norm():
    rng = np.random.default_rng(0)
    for u in [[1.0] + [2.0**-27] * 4095, *rng.uniform(1, 2, (300, 1))]:
        residual = SquaredResidual(np.ones((len(u), 1)), np.zeros((len(u), 1)), 1.0)
        weight = project_residual(residual, np.array(u)[:, None]).weight
        assert 1 - 1e-11 < Fraction(weight) * (to_fractions(u) ** 2).sum() <= 1


def test_underflow_of_weighted_data_is_reported():
    with pytest.raises(FloatingPointError):
        build_residual(np.array([[1e-300]]), np.ones(1), np.array([1e-100]), 1.0, False)


def test_errors_of_the_residuals_reach_the_program():
    residual = build_residual(np.array([[2.0]]), np.array([3.0]), np.ones(1), 1.0, False)
    residual = residual._replace(error=np.array([[0.5, 0.25]]))
    program = add_squared_loss(make_program([0], [[1]], [7]), np.array([[0]]), [residual])
    assert program.A.toarray().tolist() == [[2, 1], [1, 0]]
    assert program.A_error.toarray().tolist() == [[0.5, 0], [0, 0]]
    assert (program.b.tolist(), program.b_error.tolist()) == ([3, 7], [0.25, 0])
    assert program.curvature.tolist() == [0, 2 * residual.weight]
