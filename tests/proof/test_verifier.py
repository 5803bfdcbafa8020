"""The verifier refuses dual points whose slopes do not cancel, however they are presented."""

import numpy as np
import pytest

from cvxfqi.proof import constraints, norms, verifier
from cvxfqi.proof.losses import SquaredLoss
from cvxfqi.proof.rounding import Interval
from cvxfqi.proof.samples import Gradient, Precision
from cvxfqi.proof.subspace import Basis, ConstraintRows, Subspace, VerifiedBasis
from tests.proof.oracle import to_exact, to_rational
from tests.proof.test_enclosures import draw, make_samples

MAX_RELATIVE_GAP = 1e-11


def make_problem(X, y, *terms, **options):
    samples = make_samples(np.array(X, float), **options)
    return verifier.Problem(samples, SquaredLoss(np.array(y, float)), terms)


def make_basis(problem, columns, selected, uses_samples=True, rows=()):
    columns, selected = None if columns is None else np.array(columns), np.array(selected, np.intp)
    subspace = Subspace(problem.samples, 0, columns, uses_samples, rows)
    directions = np.zeros((subspace.matrix.shape[1], 0))
    basis = Basis(subspace, selected, 1 / subspace.column_norms[selected], directions)
    return {0: VerifiedBasis(basis, 0.99 * np.linalg.eigvalsh(basis.gram)[0])}


def evaluate(problem, w, precision=Precision.FLOAT):
    return verifier.evaluate_point(problem, np.array(w, float)[:, None], np.zeros(1), precision)


def compute_bound(problem, w, v, multipliers=None, owners=0, bases=None):
    gradient = problem.samples.enclose_gradient(np.array(v, float), Precision.FLOAT)
    multipliers = multipliers or [None] * len(problem.terms)
    dual = verifier.DualPoint(gradient, multipliers, owners, bases or {})
    bound = verifier.bound_optimum(problem, evaluate(problem, w), dual)
    return bound.values[0], bound.is_proved


def test_a_mismatch_that_no_term_takes_gives_no_bound():
    problem = make_problem([[1], [1]], [1, 3])  # the optimum is 2, and the loss at w = 0 is 10
    assert compute_bound(problem, [0], [2, 6]) == (0, True)
    assert compute_bound(problem, [0], [2, 6], bases=make_basis(problem, [0], [0]))[0] <= 2
    tight = compute_bound(problem, [2], [-2, 2], bases=make_basis(problem, [0], [0]))
    assert tight == (pytest.approx(2), True)


def test_a_correction_changes_the_slope_of_penalised_features():
    problem = make_problem([[1, 1], [0, 0]], [0, 1], norms.L1Norm(np.array([[0.0], [1e-3]])))
    for size in (1e-3, 1e-1):  # the optimum is 1
        bases = make_basis(problem, [0], [0])
        assert compute_bound(problem, [-1e6, 1e6], [size, 2], bases=bases)[0] <= 1


def test_a_basis_that_misses_a_direction_gives_an_estimate():
    for last, is_proved in [(1, True), (1 + 2**-52, False)]:
        problem = make_problem([[1, 1], [1, last]], [1, -1])
        bound = compute_bound(problem, [0, 0], [2, -2], bases=make_basis(problem, [0, 1], [0]))
        assert bound == (pytest.approx(2), is_proved)


def test_rows_without_weight_do_not_count_toward_the_rank():
    problem = make_problem([[1, 1], [1, 1], [1, 2]], [1, -1, 9], weights=np.array([1.0, 1, 0]))
    bound = compute_bound(problem, [0, 0], [2, -2, 5], bases=make_basis(problem, [0, 1], [0]))
    assert bound == (pytest.approx(2), True)


def test_a_slope_along_a_null_direction_gives_no_bound():
    problem = make_problem([[1, 1]], [0], norms.L1Norm(1.0))  # the optimum is 0
    slope, bases = np.array([[0.0], [1.0]]), make_basis(problem, [0, 1], [0])
    assert compute_bound(problem, [-5, 5], [0], [slope], bases=bases)[0] == 0


def test_multipliers_on_rows_outside_the_subspace_give_no_bound():
    F = np.array([[1.0, 1.0], [0.0, 1.0]])
    problem = make_problem([[1, 1]], [0], constraints.FunctionalBound(F, np.zeros(2), 1.0, 2.0))
    mu = [[constraints.RowMultipliers(np.array([1]), np.ones(1))]]
    rows = (ConstraintRows(0, np.array([0]), F[:1], 1.0),)
    bases = make_basis(problem, [0, 1], [0], rows=rows)
    assert compute_bound(problem, [-5, 5], [0], mu, bases=bases)[0] == 0


def test_rows_that_do_not_span_need_the_design():
    F = np.array([[1.0, 0.0]])
    problem = make_problem([[0, 1]], [3], constraints.FunctionalBound(F, np.zeros(1), 1.0, 2.0))
    bases = make_basis(problem, [0, 1], [0], False, (ConstraintRows(0, np.array([0]), F, 1.0),))
    assert compute_bound(problem, [0, 0], [6], bases=bases)[0] == 0


def test_correcting_the_multipliers_has_a_cost():
    F = np.ones((1, 1))  # min (3 - w)^2 with |w| <= 1 is 4
    problem = make_problem([[1]], [3], constraints.FunctionalBound(F, np.zeros(1), 1.0, 2.0))
    bases = make_basis(problem, [0], [0], False, (ConstraintRows(0, np.array([0]), F, 2.0),))
    for w in (0, -1, 1):
        assert compute_bound(problem, [w], [4], bases=bases)[0] <= 4
    mu = [[constraints.RowMultipliers(np.array([0]), np.full(1, 4.0))]]
    assert compute_bound(problem, [1], [4], mu, bases=bases)[0] == pytest.approx(4)


def test_total_variation_takes_a_mismatch_only_if_its_sum_is_cancelled():
    problem = make_problem(np.eye(2), [1, 1], norms.TotalVariation(9.0))  # the optimum is 0
    assert compute_bound(problem, [0, 0], [2, 2])[0] == 0
    assert compute_bound(problem, [0, 0], [2, 2], bases=make_basis(problem, None, [0]))[0] == 0
    problem = make_problem(np.eye(2), [1, -1], norms.TotalVariation(1.0))
    bound = compute_bound(problem, [0.5, -0.5], [1, -1], bases=make_basis(problem, None, [0]))
    assert bound[0] == pytest.approx(1.5)


def test_a_basis_of_another_problem_is_refused():
    F = np.ones((1, 1))
    problem = make_problem([[1]], [3], constraints.FunctionalBound(F, np.zeros(1), 1.0, 2.0))
    others = [
        make_basis(make_problem([[1e9]], [3]), [0], [0]),
        make_basis(problem, [0], [0], rows=(ConstraintRows(0, np.array([0]), 2 * F, 1.0),)),
        make_basis(problem, [0], [0], rows=(ConstraintRows(0, np.array([0]), F, -1.0),)),
        {-1: make_basis(problem, [0], [0], False, (ConstraintRows(0, np.array([0]), F, 1.0),))[0]},
    ]
    for bases in others:
        with pytest.raises(ValueError, match="another problem"):
            compute_bound(problem, [0], [4], bases=bases)


@pytest.mark.parametrize("entry", [np.nan, np.inf, 1e300])
def test_a_dual_point_that_is_not_finite_gives_no_bound(entry):
    with np.errstate(all="ignore"):
        assert compute_bound(make_problem([[1]], [3], norms.L1Norm(2.0)), [2], [entry])[0] <= 5


def test_bounds_hold_to_the_last_bit():
    """The ridge optimum of a (y - w)^2 + b w^2 is a b y^2 / (a + b)."""
    rng = np.random.default_rng(0)
    for _ in range(300):
        y, (a, b) = draw(rng, 1), np.abs(draw(rng, 2))
        problem = make_problem([[1]], y, norms.ElasticNet(0.0, b), weights=np.array([a]))
        w = y * a / (a + b)
        bound, (value, error) = (
            compute_bound(problem, w, 2 * a * (y - w))[0],
            evaluate(problem, w).objective,
        )
        a, b, y, w = to_exact(np.r_[a, b, y, w])
        optimum = a * b * y**2 / (a + b)
        assert float(optimum) * (1 - MAX_RELATIVE_GAP) <= bound
        assert to_rational(bound) <= optimum
        assert abs(a * (y - w) ** 2 + b * w**2 - to_rational(value[0])) <= to_rational(error[0])


def test_the_floor_is_the_rounding_of_the_coefficients_unless_they_cancel():
    problem = make_problem([[1, 1], [2, 2]], [1, 2])
    floor = evaluate(problem, [1, 0], Precision.DOUBLED).floor[0]
    assert floor == pytest.approx(5 * 2.0**-104, rel=0.01, abs=0)
    assert evaluate(problem, [1e15, -1e15], Precision.DOUBLED).floor[0] < 1e-16


@pytest.mark.parametrize("selected", [[], [0]])
def test_the_whole_interval_of_the_gradient_counts(selected):
    """Each gradient has a wrong center, and a radius that reaches the true one."""
    for weights in ([0.0, 0.0], [0.0, 0.1]):
        terms = [norms.L1Norm(np.array(weights)[:, None])] * any(weights)
        problem = make_problem(np.eye(2), [0.0, 1.0] if terms else [1.0, 0.0], *terms)
        v, optimum = 2 * problem.loss.offsets, 0.0975 if terms else 0.0
        gradient = Gradient(v, Interval(np.zeros((2, 1)), v[:, None]), np.zeros(1))
        bases = (
            make_basis(problem, [0] if terms else [0, 1], [0] if terms else [0, 1])
            if selected
            else {}
        )
        dual = verifier.DualPoint(gradient, [None] * len(terms), 0, bases)
        assert verifier.bound_optimum(problem, evaluate(problem, [0, 0]), dual).values[0] <= optimum


def test_the_distance_of_the_dual_vector_counts_beside_a_correction():
    problem = make_problem([[1]], [1])  # the optimum is 0, and the exact vector is 0
    gradient = Gradient(np.array([2.0]), Interval(np.zeros((1, 1)), 0.0), np.array([2.0]))
    dual = verifier.DualPoint(gradient, [], 0, make_basis(problem, [0], [0]))
    assert verifier.bound_optimum(problem, evaluate(problem, [0]), dual).values[0] == 0


def test_the_objective_includes_the_error_of_cancelling_products():
    problem, w = make_problem([[0.1, 0.3]], [1]), np.array([3e9, -1e9])
    value, error = evaluate(problem, w).objective
    exact = (1 - to_exact(np.array([0.1, 0.3])) @ to_exact(w)) ** 2
    assert 0 < abs(exact - to_rational(value[0])) <= to_rational(error[0])


def test_the_error_of_a_basis_lowers_its_singular_value():
    """Q is computed as 1, within 0.5, as a selected column or as a direction."""
    no_columns, one = np.zeros(0, np.intp), np.ones((1, 1))
    for arguments in [(np.array([0]), np.ones(1), one[:, :0]), (no_columns, np.zeros(0), one)]:
        subspace = Subspace(make_samples(one), 0, None)
        subspace.sum_error = 0.5
        assert 0.4 < Basis(subspace, *arguments).bound_singular_value(0.999) <= 0.5


def test_the_gram_matrix_of_many_rows_has_a_rounding_error():
    subspace = Subspace(
        make_samples(np.full((10_000, 2), 0.1) + [[0, 1e-8]] * np.eye(10_000, 1)), 0, np.arange(2)
    )
    basis = Basis(subspace, np.arange(2), np.ones(2), np.zeros((2, 0)))
    basis.gram = basis.gram + 1e-10 * np.eye(2)  # within gamma(n) of its trace
    assert basis.bound_singular_value(5e-11) <= 1e-8
