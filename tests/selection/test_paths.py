import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import lasso_path

import cvxfqi as fq

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 8))
y = X[:, :3] @ [2.0, -1.0, 0.5] + rng.normal(size=30)


def test_default_path_matches_scikit_learn():
    lams, coefs, _ = lasso_path(X, y, alphas=20, eps=1e-3, tol=1e-13, max_iter=10**5)
    path = fq.path(fq.lasso(X, y, 1.0, scale="half_mean"), n_lams=20, tol=1e-12)
    np.testing.assert_allclose(path.lams, lams)
    np.testing.assert_allclose(path.coefs, coefs.T, atol=1e-6)
    assert not path[0].coef.any() and path[1].coef.any()


@pytest.mark.parametrize("family", [fq.group_lasso, fq.trace_norm])
def test_every_point_is_certified_in_the_order_given(family):
    designs, targets, lams = [X[:12], X[12:]], [y[:12], y[12:]], [3.0, 0.0, 40.0, 3.0]
    path = fq.path(family(designs, targets, 1.0, intercept=True), lams)
    assert path.coefs.shape == (4, 8, 2) and path.intercepts.shape == (4, 2)
    assert np.all(path.gaps <= 1e-8 * path.objectives)
    for lam, objective in zip(lams, path.objectives, strict=True):
        cvxpy_problem = family(designs, targets, lam, intercept=True).to_cvxpy()
        assert objective == pytest.approx(cvxpy_problem.solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize("column_scale", [1e-4, 1.0, 1e4])
def test_grid_without_lam_max_spans_zero_to_least_squares(column_scale):
    ridge = fq.Penalty.from_cvxpy(cp.sum_squares)
    path = fq.path(fq.Regression(X * column_scale, y, ridge), n_lams=3)
    relative_norms = np.linalg.norm(path.coefs, axis=1) / np.linalg.norm(
        np.linalg.lstsq(X * column_scale, y)[0]
    )
    assert relative_norms[0] < 0.05 and relative_norms[-1] > 0.99


def test_uncertified_point_error_names_its_lam():
    with pytest.raises(fq.NotCertifiedError, match="at lam = 2,"):
        fq.path(fq.lasso(X, y, 1.0), [1e6, 2.0], backend=lambda X, y, lam: np.zeros(X.shape[1]))


@pytest.mark.parametrize(
    "options", [{"lams": []}, {"lams": [1, -1]}, {"n_lams": 0}, {"min_ratio": 2}, {"lams": 1}]
)
def test_invalid_grid_error_names_the_argument(options):
    with pytest.raises(fq.InputError, match=next(iter(options))):
        fq.path(fq.lasso(X, y, 1.0), **options)


def test_a_constraint_has_no_path():
    with pytest.raises(fq.InputError, match="no effect"):
        fq.path(fq.bounded_least_squares(X, y, X, 1.0))
