import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LassoCV, MultiTaskLassoCV
from sklearn.model_selection import PredefinedSplit

import cvxfqi as fq

rng = np.random.default_rng(1)
X = rng.normal(size=(40, 10))
Y = X[:, :2] @ rng.normal(size=(2, 3)) + rng.normal(size=(40, 3)) + 5
y, FOLDS, LAMS = Y[:, 0], np.arange(40) % 4, np.geomspace(1, 0.01, 8)
SKLEARN_OPTIONS = {"alphas": LAMS, "cv": PredefinedSplit(FOLDS), "tol": 1e-12, "max_iter": 10**5}


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weight", [None, rng.uniform(0.1, 3, 40)])
def test_lasso_errors_match_scikit_learn(convert, weight):
    expected = LassoCV(**SKLEARN_OPTIONS).fit(X, y, sample_weight=weight)
    problem = fq.lasso(convert(X), y, 1.0, intercept=True, scale="half_mean", sample_weight=weight)
    actual = fq.cross_validate(problem, LAMS, folds=FOLDS, tol=1e-12)
    np.testing.assert_allclose(actual.errors, expected.mse_path_, rtol=1e-6)
    np.testing.assert_allclose(actual.solution.coef, expected.coef_, atol=1e-6)
    assert actual.lam == expected.alpha_ <= actual.lam_1se


@pytest.mark.parametrize("data", [(X, Y, FOLDS), ([X] * 3, list(Y.T), [FOLDS] * 3)])
def test_a_summed_loss_chooses_the_same_model_as_a_mean(data):
    expected = MultiTaskLassoCV(**SKLEARN_OPTIONS).fit(X, Y)
    problem = fq.group_lasso(*data[:2], 1.0, intercept=True)
    actual = fq.cross_validate(problem, 2 * 40 * LAMS, folds=data[2], tol=1e-12)
    np.testing.assert_allclose(actual.errors, expected.mse_path_, rtol=1e-5)
    np.testing.assert_allclose(actual.solution.coef, expected.coef_.T, atol=1e-5)


def test_rows_are_split_within_each_task():
    sizes, training_sizes = [1, 2, 8, 29], []

    def solver(X, y, lam):
        training_sizes.append([len(rows) for rows in y])
        return fq.solve(fq.group_lasso(X, y, lam)).coef

    boundaries = np.cumsum(sizes)[:-1]
    problem = fq.group_lasso(np.split(X, boundaries), np.split(y, boundaries), 1.0)
    fq.cross_validate(problem, [0.01], folds=4, backend=solver)
    held_out_sizes = sizes - np.array(training_sizes[:-1])
    assert held_out_sizes.sum(axis=0).tolist() == [0, 2, 8, 29]
    assert np.ptp(held_out_sizes, axis=0).max() <= 1


def test_grid_is_extended_for_badly_scaled_columns():
    target = X[:, 0] + X[:, 1] + 0.1 * np.sin(np.arange(40))
    result = fq.cross_validate(fq.lasso(X * np.r_[1e4, np.ones(9)], target, 1.0), n_lams=12)
    assert result.solution.coef[1] == pytest.approx(1, abs=0.1)


def test_seed_determines_the_folds():
    problem = fq.lasso(X, y, 1.0)
    first, repeated, other = (
        fq.cross_validate(problem, [1.0], rng=seed).errors for seed in (3, 3, 4)
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


@pytest.mark.parametrize("folds", [1, 2.5, FOLDS[:-1], np.zeros(40, int), "five"])
def test_invalid_folds_are_refused(folds):
    with pytest.raises(fq.InputError, match="folds"):
        fq.cross_validate(fq.lasso(X, y, 1.0), folds=folds)


@pytest.mark.parametrize("wrap", [lambda values: values, lambda values: [values, values]])
def test_folds_with_reordered_row_labels_are_refused(wrap):
    problem, folds = fq.lasso(wrap(pd.DataFrame(X)), wrap(y), 1.0), pd.Series(FOLDS)
    actual = fq.cross_validate(problem, [1.0], folds=wrap(folds)).errors
    assert np.array_equal(actual, fq.cross_validate(problem, [1.0], folds=wrap(FOLDS)).errors)
    with pytest.raises(fq.InputError, match="row 0 of folds has label 39"):
        fq.cross_validate(problem, [1.0], folds=wrap(folds[::-1]))


def make_expression_problem():
    def build_penalty(W):
        sparse_part = cp.Variable(W.shape)
        return cp.norm1(sparse_part) + cp.sum_squares(W - sparse_part)

    return fq.Regression(X, y, fq.Penalty.from_cvxpy(build_penalty), intercept=True)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_parallel_folds_match_sequential_folds(backend):
    for problem in (fq.lasso(X, Y, 1.0, intercept=True), make_expression_problem()):
        expected = fq.cross_validate(problem, [10, 1], folds=2)
        with joblib.parallel_config(backend=backend):
            actual = fq.cross_validate(problem, [10, 1], folds=2, n_jobs=2)
        np.testing.assert_allclose(actual.errors, expected.errors, rtol=1e-3)


def test_folds_run_on_dask_workers():
    distributed = pytest.importorskip("distributed")

    def solver(X, y, lam):
        if len(y) < len(FOLDS):
            distributed.get_worker()  # raises anywhere else
        return fq.solve(fq.lasso(X, y, lam), tol=1e-12).coef

    problem = fq.lasso(X, y, 1.0)
    expected = fq.cross_validate(problem, [10, 1], folds=FOLDS, tol=1e-12)
    cluster = {"processes": False, "n_workers": 2, "dashboard_address": None}
    with distributed.Client(**cluster), joblib.parallel_config(backend="dask"):
        actual = fq.cross_validate(problem, [10, 1], folds=FOLDS, backend=solver)
    np.testing.assert_allclose(actual.errors, expected.errors, rtol=1e-5)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_invalid_n_jobs_is_refused(n_jobs):
    with pytest.raises(fq.InputError, match="n_jobs"):
        fq.cross_validate(fq.lasso(X, y, 1.0), n_jobs=n_jobs)
