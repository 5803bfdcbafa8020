"""The built-in penalties and their sums: proved on hard data, and equal to outside references."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import lsq_linear, nnls

import cvxfqi as fq
from tests.hard_penalties import PENALTIES, hard_penalty_problem, windows
from tests.hard_problems import HARD, assert_proved_unless_dependent

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 7))
Y = X[:, :3] @ rng.normal(size=(3, 2)) + 0.3 * rng.normal(size=(30, 2))
y = Y[:, 0]
SELECTED_KINDS = [
    "wide",
    "zero y",
    "X 1e-08, y 1e+08",
    "degenerate, lam 0",
    "above lam_max",
    "sparse",
]


@pytest.mark.parametrize("name", PENALTIES)
def test_default_backend_proves_hard_problems(name):
    for kind in (
        HARD if "+" not in name else [*SELECTED_KINDS, "mixed units", "lam 0, wide", "correlated"]
    ):
        assert_proved_unless_dependent(fq.solve(hard_penalty_problem(name, kind)), kind)


@pytest.mark.parametrize("name", PENALTIES)
def test_proximal_gradient_agrees_with_the_conic_solvers(name):
    for kind in SELECTED_KINDS[1:] if "bound" in name else SELECTED_KINDS:
        problem = hard_penalty_problem(name, kind)
        first, second = fq.solve(problem, "proximal"), fq.solve(problem, "reference")
        assert first.objective == pytest.approx(second.objective, rel=3e-8), kind


@pytest.mark.parametrize("name", PENALTIES)
def test_lower_bound_never_exceeds_the_optimum(name):
    for kind in ["wide", "degenerate, intercept"]:
        problem = hard_penalty_problem(name, kind)
        optimum = problem.to_cvxpy().solve("CLARABEL")
        solution = fq.solve(problem)
        assert solution.objective == pytest.approx(optimum, rel=1e-6)
        for noise in (1e-4, 1.0):
            W = solution.coef * (1 + noise * rng.normal(size=problem.shape))
            guess = [3 * rng.normal(size=len(v)) + v for v in problem.tasks.y]
            assert fq.certify(problem, W, dual=guess).lower_bound <= optimum * (1 + 1e-6)


@pytest.mark.parametrize("backend", ["clarabel", "proximal"])
def test_bounds_match_scipy_with_exact_zeros(backend):
    w = fq.solve(fq.Regression(X, y, fq.NonNegative()), backend).coef
    assert np.allclose(w, nnls(X, y)[0], atol=1e-5)
    assert np.array_equal(w == 0, nnls(X, y)[0] == 0)
    lower, upper = np.array([-np.inf, 0.1, -0.2, 0, -1, -1, 0.3]), 0.5
    w = fq.solve(fq.Regression(X, y, fq.Box(lower, upper)), backend).coef
    assert np.allclose(w, lsq_linear(X, y, (lower, upper), "bvls").x, atol=1e-5)
    assert (w >= lower).all() and (w <= upper).all()


@pytest.mark.parametrize("backend", ["clarabel", "proximal"])
@pytest.mark.parametrize(
    "penalty",
    [
        fq.ElasticNet(0.7),
        fq.SparseGroupNorm(0.3),
        fq.RowMaxNorm(),
        fq.OverlappingGroupNorm(windows(7)),
        fq.L1Norm() + 2 * fq.GroupNorm() + fq.Ridge(),
    ],
    ids=repr,
)
def test_lam_max_is_where_the_last_coefficient_vanishes(penalty, backend):
    problem = fq.Regression(X, Y, penalty)
    lam_max = problem.lam_max()
    assert not fq.solve(problem.replace(lam=1.01 * lam_max), backend).coef.any()
    used = fq.solve(problem.replace(lam=0.99 * lam_max), backend).coef.any(axis=1)
    assert 0 < used.sum() <= 3


def test_fused_lasso_has_exact_runs_and_is_constant_from_lam_max():
    problem = fq.Regression(X, y, fq.FusedLasso())
    for ratio, runs in ((1.01, 1), (0.99, 2)):
        assert len(set(fq.solve(problem.replace(lam=ratio * problem.lam_max())).coef)) == runs


def test_overlapping_norm_has_the_closed_form_of_two_groups():
    """For groups {0, 1} and {1, 2} it is ||(|w0| + |w2|, w1)||_2 (Obozinski, Jacob, Vert, 2011)."""
    norm = fq.OverlappingGroupNorm([[0, 1], [1, 2]])
    for w in rng.normal(size=(30, 3)) * 10.0 ** rng.integers(-4, 3, (30, 3)):
        expected = np.hypot(abs(w[0]) + abs(w[2]), w[1])
        assert expected * (1 - 1e-13) <= norm.value(w[:, None]) <= expected * (1 + 1e-9)


def test_the_prox_of_a_sum_is_not_the_composition():
    V, total = 2 * rng.normal(size=(5, 3)), fq.TraceNorm() + 0.5 * fq.L1Norm() + fq.Box(-1, 1)
    W = cp.Variable(V.shape)
    objective = 0.7 * (cp.normNuc(W) + 0.5 * cp.norm1(W)) + cp.sum_squares(W - V) / 2
    cp.Problem(cp.Minimize(objective), [cp.abs(W) <= 1]).solve("CLARABEL")
    assert np.allclose(total.prox(V, 0.7), W.value, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fq.ElasticNet(1.5), "between 0 and 1"),
        (lambda: fq.Box([0, np.nan], 1), "NaN"),
        (lambda: fq.Box([0, 0], [1, 1, 1]), r"lower is \(2,\)"),
        (lambda: fq.Box([0, 0], 1), "bounds have shape"),
        (lambda: fq.Box(2, 1), "between lower and upper"),
        (lambda: fq.OverlappingGroupNorm([[0, 1], [1, 3, 4, 5, 6]]), "leaves out feature 2"),
        (lambda: fq.OverlappingGroupNorm([range(8)]), "feature 7"),
        (lambda: fq.OverlappingGroupNorm([range(7)], [0]), "positive"),
    ],
)
def test_invalid_argument_is_named(make, message):
    with pytest.raises(fq.CvxfqiError, match=message):
        fq.Regression(X, y, make())
