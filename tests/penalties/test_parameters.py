"""Tuning a penalty's parameters, directly and through scikit-learn."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import GridSearchCV

import cvxfqi as fq
from cvxfqi.penalties.parameters import get_parameters, replace_parameters

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 3))
y = X @ [2.0, 0.0, -1.0] + rng.normal(size=30)


def build_elastic_net(W):
    ratio = cp.Parameter(name="l1_ratio", nonneg=True, value=0.5)
    return ratio * cp.norm1(W) + (1 - ratio) / 2 * cp.sum_squares(W)


@pytest.mark.parametrize(
    ("penalty", "key"),
    [
        (fq.ElasticNet(), "penalty__l1_ratio"),
        (fq.Penalty.from_cvxpy(build_elastic_net), "penalty__l1_ratio"),
        (fq.Box(-9, 9) + fq.ElasticNet(), "penalty__1__l1_ratio"),
    ],
)
def test_grid_search_matches_scikit_learn(penalty, key):
    expected = GridSearchCV(ElasticNet(0.3, tol=1e-12), {"l1_ratio": [0.1, 0.9]}, cv=2).fit(X, y)
    estimator = fq.Regressor(penalty, 0.3)
    actual = GridSearchCV(estimator, {key: [0.1, 0.9]}, cv=2).fit(X, y)
    scores = [search.cv_results_["mean_test_score"] for search in (actual, expected)]
    assert np.allclose(*scores, atol=1e-4)
    assert actual.best_estimator_.get_params()[key] == expected.best_params_["l1_ratio"]
    assert estimator.get_params()[key] == 0.5


def test_setting_a_parameter_leaves_existing_problems_unchanged():
    problem = fq.Regression(X, y, fq.ElasticNet(0.5))
    estimator = fq.Regressor().set_params(penalty=problem.penalty, penalty__l1_ratio=0.9)
    assert (estimator.penalty.l1_ratio, problem.penalty.l1_ratio) == (0.9, 0.5)


@pytest.mark.parametrize(
    "penalty",
    [
        fq.L1Norm([1, 2, 0]),
        fq.GroupNorm([[0, 2], [1]], [1.5, 0]),
        fq.TraceNorm([1, 2, 0.5]),
        fq.RowMaxNorm(),
        fq.SparseGroupNorm(0.4, [0, 1, 0], [1, 2]),
        fq.OverlappingGroupNorm([[0, 1], [1, 2]], [1, 2]),
        fq.SortedL1Norm([3, 2, 1]),
        fq.Box([-1, 0, 0], 0.5),
        fq.FunctionalBound(X, 1.0, 0.2),
        fq.Ridge() + 2 * fq.L1Norm(),
    ],
    ids=lambda penalty: type(penalty).__name__,
)
def test_rebuilding_from_its_parameters_gives_the_same_penalty(penalty):
    rebuilt = replace_parameters(penalty, get_parameters(penalty))
    assert rebuilt is not penalty
    first, second = (fq.solve(fq.Regression(X, y, each, 5.0)) for each in (penalty, rebuilt))
    assert first.objective == pytest.approx(second.objective, rel=1e-8)


def test_feature_labels_survive_a_change_of_parameter():
    penalty = fq.SparseGroupNorm(0.5, pd.Series([0, 0, 1], index=list("cba")))
    with pytest.raises(fq.InputError, match="order"):
        changed = replace_parameters(penalty, {"l1_ratio": 0.2})
        fq.Regression(pd.DataFrame(X, columns=list("abc")), y, changed)


@pytest.mark.parametrize(
    ("penalty", "changes", "message"),
    [
        (fq.ElasticNet(), {"ratio": 1}, "no parameter 'ratio'"),
        (fq.ElasticNet(), {"l1_ratio": 2}, "between 0 and 1"),
        (fq.Ridge() + fq.L1Norm(), {"2__factor": 1}, "no parameter '2__factor'"),
        (fq.Penalty.from_cvxpy(build_elastic_net), {"ratio": 1}, "no CVXPY Parameter named"),
        (fq.Penalty.from_cvxpy(build_elastic_net), {"l1_ratio": -1}, "nonnegative"),
    ],
)
def test_invalid_change_is_refused(penalty, changes, message):
    with pytest.raises(fq.InputError, match=message):
        fq.Regression(X, y, replace_parameters(penalty, changes))
