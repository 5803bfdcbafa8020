"""Choosing a backend: refusals, users' functions, failures and `plain`."""

import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.backends.conic import get_installed_solvers
from cvxfqi.losses.base import Loss
from tests.hard_problems import FAMILIES, hard_problem


@pytest.mark.skipif("ECOS" not in get_installed_solvers(), reason="ECOS is not installed")
def test_unsupported_backend_error_lists_the_alternatives():
    with pytest.raises(fq.UnsupportedError, match=r"no semidefinite cone.*native.*clarabel, scs"):
        fq.solve(hard_problem("trace_norm", 0, ratio=2), "ecos")


def test_oversized_statement_is_refused_by_prepare():
    problem = fq.trace_norm(np.ones((2, 60)), np.ones((2, 400)), 1.0)
    with pytest.raises(fq.UnsupportedError, match=r"side 460.*memory.*scs"):
        fq.prepare(problem, "clarabel")


def test_any_installed_solver_is_a_backend():
    assert fq.solve(hard_problem("lasso", 0), "OSQP").solver == "osqp"
    with pytest.raises(fq.UnsupportedError, match="second-order"):
        fq.solve(hard_problem("group_lasso", 0), "osqp")
    with pytest.raises(fq.InputError, match=r"'nope' is unknown.*clarabel"):
        fq.solve(hard_problem("lasso", 0), "nope")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("backend", ["clarabel", "proximal"])
def test_plain_runs_the_solver_alone(family, backend):
    problem = hard_problem(family, 0, intercept=True)
    plain, wrapped = fq.solve(problem, backend, 1e-6, plain=True), fq.solve(problem, backend)
    assert plain.wrappers == ()
    assert "scaling" in wrapped.wrappers
    assert plain.objective == pytest.approx(wrapped.objective, rel=2e-6)


@pytest.mark.parametrize("family", ["lasso", "group_lasso", "trace_norm"])
def test_reference_uses_a_working_set_on_a_wide_problem(family):
    solution = fq.solve(hard_problem(family, 0, n=15, d=400, ratio=0.05), "reference")
    assert {"working set", "subspace"} & set(solution.wrappers)
    assert solution.objective == pytest.approx(fq.solve(solution.problem).objective, rel=2e-8)


def soft_threshold(X, y, lam):
    """The lasso for an orthonormal X."""
    return np.sign(X.T @ y) * np.maximum(np.abs(X.T @ y) - lam / 2, 0)


def test_function_backend_is_called_per_task_and_not_polished():
    rng = np.random.default_rng(0)
    X, Y = np.linalg.qr(rng.normal(size=(9, 5)))[0], rng.normal(size=(9, 3))
    solution = fq.solve(fq.lasso(X, Y, 0.7), soft_threshold)
    assert solution.backend == "soft_threshold"
    np.testing.assert_allclose(solution.coef, soft_threshold(X, Y, 0.7), rtol=1e-14)


def test_wrong_function_backend_raises_and_receives_copies():
    def zeros(X, y, lam):
        X[:], y[:] = 0, 0
        return np.zeros(X.shape[1])

    problem = hard_problem("lasso", 0)
    with pytest.raises(fq.NotCertifiedError, match="gap") as caught:
        fq.solve(problem, zeros)
    best = caught.value.best
    assert not best.coef.any()
    assert best.gap == pytest.approx(best.objective - fq.solve(problem).objective, rel=1e-6)


@pytest.mark.parametrize("answer", [np.full(8, np.nan), np.zeros(7), None, "text"])
def test_invalid_result_of_a_function_backend_is_refused(answer):
    with pytest.raises(fq.CvxfqiError, match="the solver's coef"):
        fq.solve(hard_problem("lasso", 0), lambda X, y, lam: answer)


def test_function_backend_must_accept_the_options_in_use():
    with pytest.raises(fq.InputError, match="intercept="):
        fq.solve(hard_problem("lasso", 0, intercept=True), soft_threshold)


def test_backend_subclass_is_certified():
    class ZeroBackend(fq.Backend):
        def attempts(self, problem, start, tol):
            yield fq.Attempt(np.zeros(problem.shape), fq.Dual(100 * problem.loss.target))

    assert not fq.solve(hard_problem("lasso", 0, ratio=2), ZeroBackend()).coef.any()
    with pytest.raises(fq.NotCertifiedError):
        fq.solve(hard_problem("lasso", 0, ratio=0.5), ZeroBackend())


@pytest.mark.parametrize("backend", ["auto", "native", "clarabel", "scs", "proximal"])
def test_infeasible_bound_raises(backend):
    problem = fq.bounded_least_squares(np.eye(2), [1, 2], [[1, 1], [1, 1]], 1.0, offset=[3, -3])
    with pytest.raises(fq.InfeasibleError, match="at least 3"):
        fq.solve(problem, backend)


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_arguments_of_prepared_solve_do_not_persist(backend):
    y = np.array([3.0, -2.0, 0.5])
    prepared = fq.prepare(fq.bounded_least_squares(np.eye(3), y, np.eye(3), 1.0), backend)
    np.testing.assert_allclose(prepared.solve(y=-y, bound=2.5).coef, [-2.5, 2, -0.5], atol=1e-7)
    np.testing.assert_allclose(prepared.solve().coef, [1, -1, 0.5], atol=1e-7)


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_oracle_over_cube_vertices_matches_the_lasso(backend):
    """Over the 2^30 corners of a cube, the functional norm is the l1 norm."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 30)), rng.normal(size=50)
    penalised = fq.solve(fq.lasso(X, y, 12.0), tol=1e-12).coef
    find_vertex = lambda direction: np.where(direction < 0, -1.0, 1.0)  # noqa: E731
    problem = fq.bounded_least_squares(X, y, find_vertex, np.abs(penalised).sum())
    np.testing.assert_allclose(fq.solve(problem, backend).coef, penalised, atol=1e-5)


def test_declared_needs_apply_even_if_refusal_is_overridden():
    class OtherLoss(Loss):
        pass

    class Permissive(fq.Backend):
        losses = (OtherLoss,)

        def refusal(self, problem):
            return None

    with pytest.raises(fq.UnsupportedError, match="does not take the loss SquaredLoss"):
        fq.solve(hard_problem("lasso", 0), Permissive())


def test_native_refuses_a_subclass_of_its_penalty():
    class Subclass(fq.L1Norm):
        pass

    with pytest.raises(fq.UnsupportedError, match="no method for"):
        fq.solve(fq.Regression(np.eye(2), [1, 2], Subclass()), "native")
