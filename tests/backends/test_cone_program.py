"""Expressions solved on their own conic form, with the proof from the same solve."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxfqi as fq
from cvxfqi.backends.cone_program import ConeProgramBackend, solver
from cvxfqi.penalties import statement
from tests.literature_penalties import PENALTIES

from_cvxpy = fq.Penalty.from_cvxpy
rng = np.random.default_rng(0)
X = rng.normal(size=(30, 6))
Y = X[:, :3] @ rng.normal(size=(3, 2)) + 0.3 * rng.normal(size=(30, 2))
EPIGRAPH = from_cvxpy(PENALTIES["lasso in epigraph form"])


@pytest.fixture(params=["clarabel", "admm", "clarabel after admm"])
def solve_alone(request, monkeypatch):
    """A solve by one method, with no other conic solve for the bound or for the value."""

    def solve(problem):
        with monkeypatch.context() as patch:
            if request.param != "clarabel":
                patch.setattr(solver, "MAX_SMALL_HESSIAN", 0)
            if request.param != "admm":
                patch.setattr(solver, "MAX_ITERATION_COUNT", 0)
            patch.setattr("cvxfqi.conic.dual_search.solve_program", None)
            patch.setattr("cvxfqi.conic.bracket.solve_program", None)
            solution = fq.solve(problem, ConeProgramBackend())
        assert solution.proved and solution.solver == request.param.split()[0]
        return solution

    return solve


@pytest.mark.parametrize(
    "name",
    [
        *("dirty model", "latent group lasso", "trend filtering", "reverse Huber", "bridge"),
        *("log-cosh", "sparse plus low rank", "monotone", "simplex"),
    ],
)
def test_each_cone_agrees_with_reference(name, solve_alone):
    problem = fq.Regression(X, Y, from_cvxpy(PENALTIES[name]), 10.0)
    solution, expected = solve_alone(problem), fq.solve(problem, "reference", 1e-8)
    assert solution.objective == pytest.approx(expected.objective, rel=2e-8)
    assert solution.lower_bound <= expected.objective * (1 + 1e-10)


@pytest.mark.parametrize(
    "designs",
    [X + 3, sp.csc_array(X), X[:5], [X, X[:20]], [X[:4], X[:5]], [X, X[:4]]],
    ids=["shared", "sparse", "wide", "tall tasks", "wide tasks", "mixed tasks"],
)
def test_bound_value_and_zeros_match_the_builtin_lasso(designs, solve_alone):
    is_list = isinstance(designs, list)
    y = [Y[: len(Z), t] for t, Z in enumerate(designs)] if is_list else Y[: designs.shape[0]]
    weights = [1 + np.arange(len(each)) % 3 for each in y] if is_list else 1 + np.arange(len(y)) % 3
    lasso = fq.lasso(designs, y, 0.1, intercept=True, scale="half_mean", sample_weight=weights)
    solution, expected = solve_alone(lasso.replace(penalty=EPIGRAPH)), fq.solve(lasso, tol=1e-12)
    assert solution.lower_bound <= expected.objective
    assert abs(solution.objective - lasso.objective(solution.coef)) <= solution.certificate.rounding
    assert np.array_equal(solution.coef == 0, expected.coef == 0)


def test_weighted_sum_with_builtin_terms(solve_alone):
    penalty = 0.3 * from_cvxpy(cp.norm1) + 2 * fq.Ridge() + fq.Box(-0.2, 0.3)
    problem = fq.Regression(X, Y, penalty, 7.0)
    assert solve_alone(problem).objective == pytest.approx(fq.solve(problem).objective, rel=2e-8)


def test_sequence_is_canonicalized_once(monkeypatch):
    calls, compile_problem = [], statement.compile_problem
    monkeypatch.setattr(
        statement, "compile_problem", lambda *items: calls.append(1) or compile_problem(*items)
    )
    monkeypatch.setattr(solver, "MAX_SMALL_HESSIAN", 0)
    problem = fq.Regression(X, Y, EPIGRAPH)
    prepared = fq.prepare(problem)
    for y, lam in [(Y, 20.0), (Y, 2.0), (-Y, 2.0), (1e6 * Y, 1e7)]:
        expected = fq.solve(fq.lasso(X, y, lam)).objective
        assert prepared.solve(y, lam).objective == pytest.approx(expected, rel=2e-8)
    fq.cross_validate(problem, [5.0, 2.0], folds=2)
    assert len(calls) == 1
    copy = pickle.loads(pickle.dumps(problem))
    assert fq.solve(copy).objective == pytest.approx(fq.solve(problem).objective, rel=2e-8)


@pytest.mark.parametrize("damage", ["x", "z"])
def test_wrong_solution_of_the_solver_is_not_accepted(damage, monkeypatch):
    """Too small auxiliary variables understate the cost; a large z overstates the bound."""
    solve = solver.solve_with_clarabel

    def solve_wrongly(program, P, options):
        solution = solve(program, P, options)
        if damage == "z":
            return solution._replace(z=1.01 * solution.z)
        return solution._replace(x=np.where(P.diagonal() > 0, 1, 0.999) * solution.x)

    monkeypatch.setattr(solver, "solve_with_clarabel", solve_wrongly)
    problem = fq.Regression(X, Y, EPIGRAPH, 5.0)
    expected = fq.solve(fq.lasso(X, Y, 5.0)).objective
    if damage == "x":
        with pytest.raises(fq.NotCertifiedError):
            fq.solve(problem, ConeProgramBackend())
    solution = fq.solve(problem)
    assert solution.lower_bound <= expected == pytest.approx(solution.objective, rel=2e-8)


def test_feature_learning_in_mixed_units_has_its_closed_form_value(solve_alone):
    """The minimum over D is the squared trace norm, also where W is nearly singular."""
    penalty = from_cvxpy(PENALTIES["feature learning"])
    problem = fq.Regression(X * np.geomspace(1, 1e-4, 6), Y, penalty, 30.0)
    solution = solve_alone(problem)
    expected = problem.compute_loss(solution.coef) + 30 * np.linalg.norm(solution.coef, "nuc") ** 2
    assert abs(solution.objective - expected) <= solution.certificate.rounding
