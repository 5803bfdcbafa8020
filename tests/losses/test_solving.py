"""Each loss is solved and proved, against CVXPY on formulas written here and scikit-learn."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import xlogy
from sklearn import linear_model

import cvxfqi as fq
from tests.loss_problems import LOSSES, draw_data

FORMULAS = {
    "logistic": lambda p, y: cp.logistic(p) - cp.multiply(y, p),
    "poisson": lambda p, y: cp.exp(p) - cp.multiply(y, p) + xlogy(y, y) - y,
    "huber": lambda p, y: cp.huber(y - p, 0.5),
    "quantile": lambda p, y: 0.3 * cp.pos(y - p) + 0.7 * cp.neg(y - p),
}
PENALTIES = {
    "lasso with free features": fq.L1Norm([0, 0, 1, 1, 2, 1]),
    "group lasso": fq.GroupNorm(),
    "trace norm": fq.TraceNorm(),
    "sum": fq.ElasticNet(0.5) + fq.FusedLasso() + fq.NonNegative(),
    "bound": fq.FunctionalBound(np.random.default_rng(1).normal(size=(50, 6)), 1.0),
    "expression": fq.Penalty.from_cvxpy(lambda W: cp.norm1(cp.diff(W, 2))),
}
each_loss = pytest.mark.parametrize("name", LOSSES)


def assert_proved(solution, optimum):
    assert solution.proved and solution.gap <= 1e-8 * solution.objective
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


@each_loss
@pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)
def test_weighted_ragged_tasks_match_cvxpy(name, penalty):
    X, y = draw_data(name)
    weights = [np.arange(len(target)) % 4 / 2 for target in y]
    problem = fq.Regression(X, y, penalty, 0.05, True, "mean", weights, LOSSES[name])
    W, b = cp.Variable((6, 2)), cp.Variable(2)
    items = penalty.expression(W)
    items = items if isinstance(items, list) else [items]
    objective = 0.05 * sum(item for item in items if isinstance(item, cp.Expression))
    for t in range(2):
        objective += weights[t] @ FORMULAS[name](X[t] @ W[:, t] + b[t], y[t]) / weights[t].sum()
    constraints = [item for item in items if isinstance(item, cp.Constraint)]
    optimum = cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")
    solution = fq.solve(problem)
    assert_proved(solution, optimum)
    assert problem.objective(solution.coef, solution.intercept) == pytest.approx(optimum, rel=1e-6)
    assert problem.to_cvxpy().solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)


@each_loss
@pytest.mark.parametrize("backend", ["clarabel", "scs", "proximal"])
def test_backends_agree_on_a_sparse_design_with_exact_zeros(name, backend):
    (X,), (y,) = draw_data(name, [40])
    X[np.abs(X) < 0.4] = 0
    expected = fq.solve(fq.lasso(X, y, 5.0, intercept=True, loss=LOSSES[name]))
    problem = fq.lasso(sp.csr_array(X), y, 5.0, intercept=True, loss=LOSSES[name])
    if (name, backend) == ("quantile", "proximal"):
        with pytest.raises(fq.UnsupportedError, match="QuantileLoss"):
            fq.solve(problem, backend)
        return
    actual = fq.solve(problem, backend)
    assert_proved(actual, expected.objective)
    assert np.array_equal(actual.coef == 0, expected.coef == 0) and not actual.coef.all()


@each_loss
@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_units_and_means_of_columns_do_not_matter(name, backend):
    (X,), (y,) = draw_data(name, [40])
    X, units = np.round(X * 256) / 256, np.logspace(-12, 12, 6)
    weights = np.array([0, 1, 1, 1, 1, 1])
    expected = fq.solve(fq.lasso(X, y, 1.0, True, weights=weights, loss=LOSSES[name]))
    shifted = (X + np.array([1e5, 0, 1e3, 0, 0, 0])) * units
    problem = fq.lasso(shifted, y, 1.0, True, weights=weights * units, loss=LOSSES[name])
    assert_proved(fq.solve(problem, backend), expected.objective)


@each_loss
def test_lam_max_is_the_least_lam_without_penalised_coefficients(name):
    X, y = draw_data(name)
    for weights in ([1, 1, 1, 1, 1, 1], [0, 1, 1, 1, 1, 1]):
        problem = fq.group_lasso(X, y, 1.0, intercept=True, weights=weights, loss=LOSSES[name])
        below, above = fq.path(problem, problem.lam_max() * np.array([0.99, 1.001])).coefs
        is_penalised = np.array(weights) > 0
        assert below[is_penalised].any() and not above[is_penalised].any()


@each_loss
def test_certify_and_judge_need_only_the_coefficients(name):
    X, y = draw_data(name)
    problem = fq.lasso(X, y, 2.0, intercept=True, weights=[0, 1, 1, 1, 1, 1], loss=LOSSES[name])
    solution = fq.solve(problem)
    certificate = fq.certify(problem, solution.coef)
    assert certificate.proved and certificate.within(1e-6)
    assert fq.judge(problem, solution.coef, solution.intercept).passed
    for coef, intercept in (1.05 * solution.coef, None), (solution.coef, solution.intercept + 0.2):
        assert fq.certify(problem, coef, intercept).lower_bound <= solution.objective
        assert fq.judge(problem, coef, intercept).reason == "suboptimal"


def test_scikit_learn_is_matched():
    options = {"tol": 1e-12, "max_iter": 100_000}
    logistic = linear_model.LogisticRegression(alpha=2.0, l1_ratio=0.6, solver="saga", **options)
    pairs = {
        "logistic": (logistic, fq.Classifier(fq.ElasticNet(0.6), 2.0 / 41)),
        "poisson": (
            linear_model.PoissonRegressor(alpha=0.1, **options),
            fq.Regressor(fq.ElasticNet(0), 0.1, loss=fq.PoissonLoss()),
        ),
        "quantile": (
            linear_model.QuantileRegressor(quantile=0.3, alpha=0.05),
            fq.Regressor("lasso", 0.05, loss=fq.QuantileLoss(0.3)),
        ),
    }
    for name, (expected, actual) in pairs.items():
        (X,), (y,) = draw_data(name, [41])
        method = "predict_proba" if name == "logistic" else "predict"
        predictions = [getattr(model.fit(X, y), method)(X) for model in (actual, expected)]
        np.testing.assert_allclose(*predictions, atol=1e-6)
        np.testing.assert_allclose(actual.coef_, np.ravel(expected.coef_), atol=1e-6)


@each_loss
def test_cross_validation_is_scored_by_the_loss(name):
    (X,), (y,) = draw_data(name, [41])
    problem = fq.Regression(X, y, fq.Ridge(), scale="mean", loss=LOSSES[name])
    folds = np.arange(41) % 2
    result = fq.cross_validate(problem, [0.1], folds=folds)
    training = fq.Regression(X[1::2], y[1::2], fq.Ridge(), 0.1, scale="mean", loss=LOSSES[name])
    losses = FORMULAS[name](cp.Constant(X[::2] @ fq.solve(training).coef), y[::2]).value
    assert result.errors[0, 0] == pytest.approx(losses.mean(), rel=1e-4)
    assert f"mean {name} loss" in repr(result)
    first, last = np.linalg.norm(fq.path(problem, n_lams=2).coefs, axis=1)
    assert first < 0.1 * last  # the default grid starts where the fit is nearly 0


def test_custom_loss_with_weights_matches_the_built_in_one():
    X, y = draw_data("huber")
    weights = [np.arange(len(target)) % 3 for target in y]
    built_in, custom = (
        fq.lasso(X, y, 2.0, True, sample_weight=weights, loss=loss)
        for loss in (LOSSES["huber"], fq.Loss.from_cvxpy(FORMULAS["huber"]))
    )
    assert_proved(fq.solve(custom), fq.solve(built_in).objective)
    assert custom.lam_max() == pytest.approx(built_in.lam_max(), rel=1e-6)


def test_square_root_lasso_is_a_lasso_at_another_lam():
    (X,), (y,) = draw_data("huber", [40])
    root = fq.solve(fq.lasso(X, y, 1.0, loss=fq.Loss.from_cvxpy(lambda p, y: cp.norm2(y - p))))
    expected = fq.solve(fq.lasso(X, y, 2 * np.linalg.norm(y - X @ root.coef)))
    assert root.proved
    np.testing.assert_allclose(root.coef, expected.coef, atol=1e-4)


def test_subclass_is_solved_by_its_own_expression():
    class Doubled(fq.QuantileLoss):
        def expression(self, prediction, target):
            return 2 * super().expression(prediction, target)

    X, y = draw_data("quantile")
    expected = 2 * fq.solve(fq.lasso(X, y, 1.0, loss=fq.QuantileLoss())).objective
    assert_proved(fq.solve(fq.lasso(X, y, 2.0, loss=Doubled())), expected)


def test_quantile_lam_max_with_tied_targets():
    (X,), (y,) = draw_data("poisson", [40])
    problem = fq.lasso(X, y, 1.0, intercept=True, loss=fq.QuantileLoss())
    below, above = fq.path(problem, problem.lam_max() * np.array([0.99, 1.01])).coefs
    assert below.any() and not above.any()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_custom_losses_take_any_unit_of_the_targets(unit):
    (X,), (y,) = draw_data("huber", [30])
    root = fq.Loss.from_cvxpy(lambda p, y: cp.norm2(y - p))
    ordinal = fq.Loss.from_cvxpy(lambda p, y: cp.logistic(-cp.multiply(np.sign(y), p)))
    for loss, factor in (root, unit), (ordinal, 1):
        expected = fq.solve(fq.lasso(X, y, 1.0, intercept=True, loss=loss)).objective
        actual = fq.solve(fq.lasso(X, unit * y, 1.0, intercept=True, loss=loss))
        assert_proved(actual, factor * expected)


def test_classifier_takes_task_labels_and_several_classes():
    X, y = draw_data("logistic")
    rows, labels = np.vstack(X), np.where(np.concatenate(y), "yes", "no")
    task = np.repeat([0, 1], [40, 31])
    model = fq.Classifier().fit(rows, labels, task=task)
    alone = fq.Classifier().fit(X[1], y[1])
    np.testing.assert_allclose(
        model.predict_proba(X[1], task[40:]), alone.predict_proba(X[1]), atol=1e-6
    )
    assert model.score(X[1], labels[40:], task=task[40:]) == alone.score(X[1], y[1])
    classes = np.digitize(rows[:, 0], [-0.5, 0.5])
    one_against_rest = fq.Classifier().fit(rows, classes == 2).coef_
    np.testing.assert_allclose(
        fq.Classifier().fit(rows, classes).coef_[2], one_against_rest, atol=1e-5
    )
