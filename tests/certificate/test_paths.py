"""Certifying many points of a path at once."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxfqi as fq
from cvxfqi.certificate.paths import certify_batch
from cvxfqi.data.workspace import Workspace
from cvxfqi.proof import norms
from cvxfqi.proof.batch import BatchTerm

rng = np.random.default_rng(0)
X = rng.normal(size=(25, 6)) + 1
y = X[:, :3] @ [2.0, -1.0, 0.5] + rng.normal(size=25)
sample_weight = np.append(0.0, rng.uniform(size=24))
GROUPS = [[0, 1], [2, 3, 4], [5]]
PENALTIES = {
    "l1": fq.L1Norm(),
    "zero weight": fq.L1Norm([0, 1, 2, 1, 1, 1]),
    "groups": 2 * fq.GroupNorm(GROUPS),
    "elastic net": fq.ElasticNet(0.5),
    "sorted l1": fq.SortedL1Norm(np.linspace(2, 1, 6)),
    "fused": fq.FusedLasso(),
    "non-negative l1": fq.L1Norm() + fq.NonNegative(),
    "groups and l1": fq.GroupNorm(GROUPS) + 0.5 * fq.L1Norm(),
    "l1 and ridge in a box": fq.L1Norm() + fq.Ridge() + fq.Box(-0.2, 1.0),
    "expression": fq.Penalty.from_cvxpy(lambda W: cp.norm1(W) + cp.sum_squares(W)),
}
LAMS = [1.0, 0.3, 0.0, 0.1, 0.03, 50.0]


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("design", [sp.csr_array(X), [X]], ids=["sparse", "list"])
def test_each_point_brackets_the_optimum_of_its_own_lam(name, design):
    targets, weights = ([y], [sample_weight]) if isinstance(design, list) else (y, sample_weight)
    problem = fq.Regression(design, targets, PENALTIES[name], 1.0, True, "mean", weights)
    for lam, solution in zip(LAMS, fq.prepare(problem).solve_path(LAMS), strict=True):
        own = problem.replace(lam=lam)
        reference = fq.solve(own, "reference", tol=1e-10)
        assert solution.proved and solution.problem.lam == lam
        assert solution.lower_bound <= reference.objective
        assert solution.objective == pytest.approx(reference.objective, rel=1e-8)
        assert solution.objective == pytest.approx(own.objective(solution.coef, solution.intercept))
        assert fq.certify(own, solution.coef, dual=solution.dual).within(2e-8)


LAYOUTS = {
    "single": (X, y > 1.5),
    "shared": (X, np.column_stack([y > 1.5, y > 0])),
    "stacked": ([X[:12], X[13:]], [y[:12] > 1.5, y[13:] > 1.5]),
    "unequal": ([X[:10], sp.csc_array(X[10:])], [y[:10] > 1.5, y[10:] > 1.5]),
}


@pytest.mark.parametrize(
    ("layout", "loss"),
    [*((layout, None) for layout in LAYOUTS), ("stacked", fq.LogisticLoss())],
    ids=repr,
)
@pytest.mark.parametrize(
    "name", ["l1", "groups", "elastic net", "non-negative l1", "groups and l1"]
)
def test_batch_accepts_optima_and_no_point_of_another_lam(name, layout, loss):
    problem = fq.Regression(*LAYOUTS[layout], PENALTIES[name], intercept=True, loss=loss)
    problems = [problem.replace(lam=lam) for lam in (1.0, 0.5, 0.2)]
    optima = [fq.solve(each, tol=1e-11) for each in problems]
    for order in ([0, 1, 2], [0, 2, 1], [1, 0, 2]):
        W = [optima[k].coef.reshape(problem.shape) for k in order]
        b = [np.atleast_1d(optima[k].intercept) for k in order]
        for k, certificate in enumerate(certify_batch(problems, Workspace(), W, b, 1e-4)):
            assert certificate.lower_bound <= optima[k].objective
            assert certificate.within(1e-4) == (order[k] == k)


def test_batch_rejects_a_wrong_task_that_is_too_small_to_show_in_the_gap():
    problem = fq.group_lasso(X, np.column_stack([y, 1e-6 * y[::-1]]), 1.0)
    W = fq.solve(problem, tol=1e-11).coef
    points, intercepts = [W, W * [1, 0.5]], [np.zeros(2)] * 2
    certificates = certify_batch([problem] * 2, Workspace(), points, intercepts, 1e-4)
    assert [each.has_gap_within(1e-4) for each in certificates] == [True, True]
    assert [each.within(1e-4) for each in certificates] == [True, False]


def test_term_that_needs_the_verifiers_own_checks_is_refused():
    with pytest.raises(ValueError, match="total variation"):
        BatchTerm([norms.L1Norm(1.0), norms.TotalVariation(1.0)])
