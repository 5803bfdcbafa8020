"""Certificates for general CVXPY problems, against optima in closed form."""

import math

import cvxpy as cp
import numpy as np
import pytest

import cvxfqi as fq

rng = np.random.default_rng(0)
a = np.array([3.0, -4.0, 12.0])
M = rng.normal(size=(4, 4))
M = M + M.T


def build_problems():
    """name: (objective, constraints, optimum); one for each cone and each special structure."""
    x, X = cp.Variable(3), cp.Variable((4, 4), PSD=True)
    w, v = cp.Variable(3, nonneg=True), cp.Variable(3, complex=True)
    slope, P = cp.Parameter(nonneg=True, value=2.0), np.array([[2.0, 1, 0], [1, 2, 0], [0, 0, 1]])
    simplex, minimize, maximize = [cp.sum(x) == 1], cp.Minimize, cp.Maximize
    repeated = np.array([[1.0, 1, 0], [2, 2, 0], [0, 0, 1]])
    return {
        "linear": (minimize(a @ w), [cp.sum(w) == 1], -4),
        "dependent rows": (minimize(a @ w), [cp.sum(w) == 1, 2 * cp.sum(w) == 2], -4),
        "dependent columns": (minimize(cp.sum_squares(repeated @ x - a)), [], 20),
        "zero multiplier": (minimize(cp.abs(x[0] - 1) + x[0] / 2), [x[1] >= x[0]], 0.5),
        "quadratic form": (minimize(cp.quad_form(x, P)), simplex, 0.6),
        "second-order": (maximize(a @ x), [cp.norm(x) <= 2], 26),
        "semidefinite": (minimize(cp.trace(M @ X)), [cp.trace(X) == 1], np.linalg.eigvalsh(M)[0]),
        "spectral norm": (minimize(cp.sigma_max(cp.diag(x))), simplex, 1 / 3),
        "exponential": (maximize(cp.sum(cp.entr(x))), simplex, math.log(3)),
        "power": (minimize(cp.sum(cp.power(x, 2.5, approx=False))), simplex, 3**-1.5),
        "irrational power": (minimize(cp.sum(x**math.pi)), simplex, 3 ** (1 - math.pi)),
        "generalized power": (maximize(cp.geo_mean(x, approx=False)), simplex, 1 / 3),
        "dotsort": (minimize(cp.dotsort(cp.abs(x), [0.3, 0.2, 0.1])), simplex, 0.2),
        "complex": (minimize(cp.norm(v - 1j * a)), [cp.imag(v) == 0], 13),
        "parameter": (minimize(slope * slope * cp.norm1(x)), simplex, 4),
        "indicator": (minimize(cp.sum(x) + cp.transforms.indicator([x >= a])), [], 11),
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", build_problems())
def test_bound_is_just_below_the_optimum(name):
    objective, constraints, optimum = build_problems()[name]
    optimum *= -1 if isinstance(objective, cp.Maximize) else 1
    problem = cp.Problem(objective, constraints)
    problem.solve("CLARABEL")
    values = [variable.value.copy() for variable in problem.variables()]
    certificate = fq.certify_cvxpy(problem)
    assert certificate.proved and certificate.within(1e-6)
    assert optimum - 1e-8 * abs(optimum) <= certificate.lower_bound <= optimum
    for variable, value in zip(problem.variables(), values, strict=True):
        assert np.array_equal(variable.value, value)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_suboptimal_and_infeasible_points_in_any_units(unit):
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.norm(x - unit * a)), [x >= 0])
    x.value = unit * np.array([3.0, 3.0, 12.0])
    certificate = fq.certify_cvxpy(problem)
    assert certificate.gap == pytest.approx(3 * unit, rel=1e-7)
    x.value = unit * np.array([3.0, -1e-3, 12.0])
    assert fq.certify_cvxpy(problem).objective == math.inf
    x.value = unit * np.array([3.0, -1e-9, 12.0])
    assert fq.certify_cvxpy(problem).within(1e-6)


def test_loose_constraint_does_not_hide_a_violation():
    x = cp.Variable(value=-1.0)
    assert not fq.certify_cvxpy(cp.Problem(cp.Minimize(x), [x >= 0, x <= 1e9])).within(1e-6)


def test_domain_of_an_atom_is_a_constraint():
    x = cp.Variable(value=-1.0)
    assert fq.certify_cvxpy(cp.Problem(cp.Minimize(x**3))).objective == math.inf


def test_large_semidefinite_block(monkeypatch):
    monkeypatch.setattr("cvxfqi.conic.program.MAX_CLARABEL_PSD_SIDE", 3)
    test_bound_is_just_below_the_optimum("semidefinite")


@pytest.mark.parametrize("slope", [1.0, 1e-15])
def test_unbounded_problem_has_no_bound(slope):
    x = cp.Variable(2, value=np.zeros(2))
    certificate = fq.certify_cvxpy(cp.Problem(cp.Minimize(cp.abs(x[0]) + slope * x[1])))
    assert certificate.lower_bound == -math.inf and not certificate.proved


def test_other_problems_are_refused():
    x, count = cp.Variable(name="x"), cp.Variable(integer=True)
    with pytest.raises(fq.UnsupportedError, match="integer"):
        fq.certify_cvxpy(cp.Problem(cp.Minimize(cp.abs(count))))
    with pytest.raises(fq.UnsupportedError, match="DCP"):
        fq.certify_cvxpy(cp.Problem(cp.Maximize(cp.abs(x))))
    with pytest.raises(fq.InputError, match="Variable x has no value"):
        fq.certify_cvxpy(cp.Problem(cp.Minimize(cp.abs(x))))
    with pytest.raises(fq.InputError, match=r"must be a cvxpy\.Problem"):
        fq.certify_cvxpy(x)
