import numpy as np
import pytest
from sklearn.linear_model import Lasso

import cvxfqi as fq
from cvxfqi.rl.envs.sparse_mdp import SparseMDP
from cvxfqi.rl.fqi import Audit, fitted_q


def run_audit(solver, penalty):
    audit, models = Audit(solver), SparseMDP(6, 2, rng=0).make_models(20, rng=0)
    fitted_q(models, penalty, 3.0, iterations=3, tol=0, on_step=audit, rng=0)
    return audit.report()


def fit_scikit_learn(X, y, alpha):
    model = Lasso(alpha, tol=1e-12, max_iter=100_000).fit(X, y)
    return model.coef_, model.intercept_


def test_correct_solver_passes_every_step_and_gets_warm_starts():
    starts = []

    def solver(X, y, lam, intercept, start=None):
        starts.append(start)
        return fit_scikit_learn(X, y, lam / (2 * len(y)))

    report = run_audit(solver, fq.L1Norm())
    assert report.passed and len(report.verdicts) == 3 * 2 * 2
    assert [start is not None for start in starts] == [False] * 4 + [True] * 8


def test_wrong_lam_scale_is_diagnosed():
    report = run_audit(
        lambda X, y, lam, intercept: fit_scikit_learn(X, y, lam / len(y)), fq.L1Norm()
    )
    assert report.failures[0].name == "iteration 1, action 0, task 0"
    assert "lambda_scale" in [diagnosis.kind for diagnosis in report.diagnoses]


def test_multi_task_solver_gets_all_tasks_at_once():
    def return_zeros(X, y, lam, intercept):
        return np.zeros((X[0].shape[1], len(X))), np.mean(y, axis=1)

    assert len(run_audit(return_zeros, fq.GroupNorm()).failures) == 3 * 2


def test_report_of_unused_audit_raises():
    with pytest.raises(fq.InputError, match="on_step"):
        Audit("native").report()


def test_solver_annotations_are_not_evaluated():
    def solver(X: ImportedOnlyForTyping, y, lam, intercept):  # noqa: F821
        return fit_scikit_learn(X, y, lam / (2 * len(y)))

    assert run_audit(solver, fq.L1Norm()).passed
