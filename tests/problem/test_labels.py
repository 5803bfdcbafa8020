"""The same pandas labels in another order are refused, wherever values are paired by position."""

import numpy as np
import pandas as pd
import pytest

import cvxfqi as fq

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(9, 3)), columns=list("abc"))
Y = pd.DataFrame(RNG.normal(size=(9, 2)), columns=list("uv"))
y, W = Y["u"], pd.DataFrame(1.0, X.columns, Y.columns)
w, b, sample_weight = W["u"], W.iloc[0], y.abs()
SINGLE, SHARED = fq.lasso(X, y, 1.0), fq.lasso(X, Y, 1.0, intercept=True)

# name: a function of `order`, which keeps or reverses the rows of a Series or DataFrame
USES = {
    "rows of y": lambda order: fq.lasso(X, order(y), 1),
    "rows of Y": lambda order: fq.lasso(X, order(Y), 1),
    "rows of one task's y": lambda order: fq.lasso([X, X], [y, order(y)], 1),
    "sample weights": lambda order: fq.lasso(X, y, 1, sample_weight=order(sample_weight)),
    "weights against y": lambda order: fq.lasso(X.values, Y, 1, sample_weight=order(sample_weight)),
    "columns of sample weights": lambda order: fq.lasso(X, Y, 1, sample_weight=order(Y.T**2).T),
    "rows of a new y": lambda order: SINGLE.replace(y=order(y)),
    "columns of a new y": lambda order: fq.prepare(SHARED).solve(y=order(Y.T).T),
    "tasks as rows of a new y": lambda order: fq.lasso([X, X], Y.T, 1).replace(y=order(Y.T)),
    "weights": lambda order: fq.lasso(X, y, 1, weights=order(w)),
    "groups": lambda order: fq.group_lasso(X, y, 1, groups=order(w)),
    "group weights": lambda order: fq.GroupNorm(list("uvu"), order(b)),
    "sparse group": lambda order: fq.Regression(X, y, fq.SparseGroupNorm(weights=order(w))),
    "two terms": lambda order: fq.Regression(X.values, y, fq.L1Norm(w) + fq.Box(order(w))),
    "box": lambda order: fq.Regression(X, y, fq.Box(upper=order(w))),
    "columns of a box": lambda order: fq.Regression(X, Y, fq.Box(order(W.T).T)),
    "lower against upper": lambda order: fq.Box(-w, order(w)),
    "features": lambda order: fq.bounded_least_squares(X, y, order(X.T).T, 1),
    "offset": lambda order: fq.FunctionalBound(X, 1, order(y)),
    "coef": lambda order: fq.certify(SINGLE, order(w)),
    "columns of coef": lambda order: SHARED.objective(order(W.T).T),
    "start": lambda order: fq.solve(SINGLE, start=order(w)),
    "intercept": lambda order: fq.certify(SHARED, W, order(b)),
    "dual": lambda order: fq.certify(SINGLE, w, dual=order(y)),
    "a solver's coef": lambda order: fq.solve(SINGLE.replace(lam=99), lambda *_: order(0 * w)),
}


@pytest.mark.parametrize("name", USES)
def test_labels_in_another_order_are_refused(name):
    USES[name](lambda values: values)
    with pytest.raises(fq.InputError, match="use one order"):
        USES[name](lambda values: values.iloc[::-1])


def test_lagged_rows_are_paired_by_position():
    problem = fq.lasso(X.iloc[:-1], y.iloc[1:], 1.0)
    assert problem.objective(np.zeros(3)) == pytest.approx((y.iloc[1:] ** 2).sum())


@pytest.mark.parametrize(("design", "target"), [(X, y), (X, Y), ([X, X[2:]], [y, y[2:]])])
def test_scalar_sample_weight_applies_to_every_sample(design, target):
    actual = fq.solve(fq.lasso(design, target, 3.0, sample_weight=3)).objective
    assert actual == pytest.approx(3 * fq.solve(fq.lasso(design, target, 1.0)).objective)
    for weight, message in ((0, "all zero"), (-1, "negative")):
        with pytest.raises(fq.InputError, match=message):
            fq.lasso(design, target, 3.0, sample_weight=weight)
