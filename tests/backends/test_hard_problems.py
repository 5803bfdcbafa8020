"""Every backend certifies every kind of hard problem, and all agree with each other."""

import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.backends.conic import get_installed_solvers
from tests.hard_problems import FAMILIES, HARD, assert_proved_unless_dependent, hard_problem


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", HARD)
def test_backends_certify_and_agree(family, kind):
    backends = ["native", "auto", "reference", "clarabel", "scs"]
    if family != "trace_norm" and "ECOS" in get_installed_solvers():
        backends.append("ecos")
    # A problem each, so that no backend benefits from another's cached work.
    solutions = [fq.solve(hard_problem(family, 0, **HARD[kind]), name) for name in backends]
    best_bound = max(solution.lower_bound for solution in solutions)
    for name, solution in zip(backends, solutions, strict=True):
        slack = 1e-8 * solution.objective + solution.certificate.floor
        assert solution.backend == name
        assert_proved_unless_dependent(solution, kind)
        assert solution.gap <= slack
        assert best_bound <= solution.objective + slack


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(1, 6))
def test_native_certifies_other_seeds(family, seed):
    for kind in HARD.values():
        assert fq.solve(hard_problem(family, seed, **kind), "native").certificate.within(1e-8)


@pytest.mark.parametrize("family", FAMILIES[:3])
@pytest.mark.parametrize("backend", ["native", "clarabel", "scs", "proximal"])
def test_lam_max_is_where_the_answer_becomes_exactly_zero(family, backend):
    for kind in ({}, {"intercept": True, "weighted": True, "scale": "mean"}, {"structured": True}):
        problem = hard_problem(family, 1, ratio=1.0, **kind)
        assert fq.lam_max(problem) == problem.lam
        assert not fq.solve(problem, backend).coef.any()
        assert fq.solve(problem.replace(lam=0.99 * problem.lam), backend).coef.any()


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_lam_max_with_free_rows(family):
    problem = hard_problem(family, 1, ratio=1.0001, free=True)
    coef = fq.solve(problem).coef
    assert coef[:3].all()
    assert not coef[3:].any()
    assert fq.solve(problem.replace(lam=0.99 * problem.lam)).coef[3:].any()


@pytest.mark.parametrize("backend", ["native", "clarabel", "scs", "proximal"])
def test_closed_forms_for_an_identity_design_with_exact_zeros_and_rank(backend):
    Y = np.random.default_rng(0).normal(size=(7, 4))
    X, h = np.eye(7), 1.7

    def solve_identity(make, *arguments):
        return fq.solve(make(X, Y, *arguments), backend).coef

    soft = np.sign(Y) * np.maximum(np.abs(Y) - h / 2, 0)
    rows = Y * np.maximum(1 - h / np.linalg.norm(Y, axis=1, keepdims=True), 0)
    for found, exact in (
        (solve_identity(fq.lasso, h), soft),
        (solve_identity(fq.group_lasso, 2 * h), rows),
    ):
        assert 0 < np.count_nonzero(exact) < exact.size
        np.testing.assert_allclose(found, exact, atol=1e-8)
        np.testing.assert_array_equal(found == 0, exact == 0)
    U, s, Vt = np.linalg.svd(Y, full_matrices=False)
    threshold = s[1:3].mean()
    low_rank = solve_identity(fq.trace_norm, 2 * threshold)
    np.testing.assert_allclose(low_rank, U * np.maximum(s - threshold, 0) @ Vt, atol=1e-7)
    assert np.linalg.matrix_rank(low_rank) == 2
    clipped = solve_identity(fq.bounded_least_squares, X, 0.5)
    np.testing.assert_allclose(clipped, Y.clip(-0.5, 0.5), atol=1e-7)


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_multi_task_bound_with_dependent_indicators_matches_separate_solves(backend):
    rng = np.random.default_rng(0)
    X = [np.hstack([np.eye(k)[rng.integers(k, size=40)] for k in (2, 3, 11)]) for _ in range(12)]
    y = [design @ rng.normal(size=16) + rng.normal(size=40) + 20 for design in X]
    F = np.vstack(X)
    joint = fq.solve(fq.bounded_least_squares(X, y, F, 1.0, intercept=True), backend)
    separate = (
        fq.bounded_least_squares(*task, F, 1.0, intercept=True) for task in zip(X, y, strict=True)
    )
    assert joint.objective == pytest.approx(sum(fq.solve(each).objective for each in separate))
