"""Targets outside a domain, optima that are not attained, and code for the squared loss only."""

import cvxpy as cp
import numpy as np
import pytest

import cvxfqi as fq

LOGISTIC, POISSON = fq.LogisticLoss(), fq.PoissonLoss()
X = np.array([[-2.0, 1], [-1, -1], [0, 1], [0, 1], [1, -1], [2, 1]])
SEPARABLE, PARTLY_SEPARABLE = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (LOGISTIC, [0, 1, 2, 0, 1, 0], r"y\[2\] is 2, but LogisticLoss\(\) needs"),
        (LOGISTIC, [0, 1, -1, 0, 1, 0], r"y\[2\] is -1"),
        (POISSON, [0, 1, 2, -0.5, 1, 0], r"y\[3\] is -0.5, but PoissonLoss"),
        (LOGISTIC, [1] * 6, "not attained"),
        (POISSON, [0] * 6, "not attained"),
    ],
)
def test_invalid_targets(loss, y, message):
    with pytest.raises(fq.InputError, match=message):
        fq.lasso(X, y, 1.0, intercept=True, loss=loss)
    with pytest.raises(fq.InputError, match=message):
        fq.lasso(X, SEPARABLE, 1.0, intercept=True, loss=loss).replace(y=y)


def test_label_codings_are_equivalent():
    codings = SEPARABLE, SEPARABLE == 1, 2 * SEPARABLE - 1
    values = {fq.lasso(X, y, 1.0, loss=LOGISTIC).objective([1.0, 2.0]) for y in codings}
    expected = np.log1p(np.exp(-codings[2] * (X @ [1, 2]))).sum() + 3
    assert list(values) == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("loss", "y", "penalty", "backend"),
    [
        (LOGISTIC, SEPARABLE, 0 * fq.L1Norm(), "auto"),
        (LOGISTIC, SEPARABLE, 0 * fq.L1Norm(), "clarabel"),
        (LOGISTIC, PARTLY_SEPARABLE, fq.L1Norm([0, 1]), "auto"),
        (LOGISTIC, PARTLY_SEPARABLE, fq.NonNegative(), "proximal"),
        (LOGISTIC, PARTLY_SEPARABLE, fq.Penalty.from_cvxpy(lambda W: cp.abs(W[1, 0])), "auto"),
        (LOGISTIC, PARTLY_SEPARABLE, fq.Penalty.from_cvxpy(lambda W: W[0] >= W[1]), "auto"),
        (POISSON, [3, 0, 1, 2, 0, 4], fq.L1Norm([1, 0]), "auto"),
    ],
)
def test_separation_is_reported(loss, y, penalty, backend):
    with pytest.raises(fq.InputError, match="not attained: unpenalised coefficients separate"):
        fq.solve(fq.Regression(X, y, penalty, intercept=True, loss=loss), backend)


def test_separation_along_a_direction_that_is_free_only_for_all_tasks_at_once():
    penalty = fq.Penalty.from_cvxpy(lambda W: cp.sum_squares(W[:, 0] - W[:, 1]))
    agreeing, opposed = (np.c_[SEPARABLE, y] for y in (SEPARABLE, 1 - SEPARABLE))
    with pytest.raises(fq.InputError, match="not attained"):
        fq.solve(fq.Regression(X, agreeing, penalty, intercept=True, loss=LOGISTIC))
    assert fq.solve(fq.Regression(X, opposed, penalty, intercept=True, loss=LOGISTIC)).proved


@pytest.mark.parametrize(
    "penalty",
    [
        1e-9 * fq.L1Norm(),
        fq.Box(-30, 30),
        fq.Box(-np.inf, 0),
        fq.Penalty.from_cvxpy(lambda W: cp.abs(W) <= 3),
    ],
)
def test_separable_classes_are_solved_if_the_penalty_limits_the_direction(penalty):
    assert fq.solve(fq.Regression(X, SEPARABLE, penalty, intercept=True, loss=LOGISTIC)).proved


@pytest.mark.parametrize("backend", ["mtfl", "random_walk", lambda X, y, lam: X[0]])
def test_least_squares_backends_refuse(backend):
    with pytest.raises(fq.UnsupportedError, match="does not take the loss LogisticLoss"):
        fq.solve(fq.lasso(X, SEPARABLE, 1.0, loss=LOGISTIC), backend)


def test_check_and_a_guess_at_residuals_refuse():
    problem = fq.lasso(X, SEPARABLE, 1.0, loss=LOGISTIC)
    with pytest.raises(fq.InputError, match="pass it as loss="):
        fq.check("native", "lasso", cases=[problem])
    with pytest.raises(fq.InputError, match="dual must be"):
        fq.certify(problem, [0, 0], dual=np.zeros(6))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, y: -cp.norm1(p), "not a real, convex"),
        (lambda p, y: 1.0, "must be a CVXPY expression"),
        (lambda p, y: cp.abs(p[:3]), "an entry per sample"),
        (lambda p, y: cp.abs(p - cp.Variable()), "no CVXPY Variable"),
        (lambda p, y: cp.transforms.indicator([p >= 0]), "no indicator"),
        (lambda p, y: p[99], "fails for 6 samples"),
        (lambda p, y: cp.norm2(p - y), "with sample_weight, the loss must return a vector"),
    ],
)
def test_invalid_expressions(function, message):
    with pytest.raises(fq.InputError, match=message):
        fq.lasso(X, SEPARABLE, 1.0, sample_weight=2.0, loss=fq.Loss.from_cvxpy(function))


@pytest.mark.parametrize(("loss_type", "value"), [(fq.HuberLoss, 0), (fq.QuantileLoss, 1)])
def test_invalid_parameters(loss_type, value):
    with pytest.raises(fq.InputError, match="must be above 0"):
        loss_type(value)
