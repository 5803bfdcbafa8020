import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.linear_model import ElasticNet, Lasso, MultiTaskLasso
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cvxfqi as fq

rng = np.random.default_rng(2)
X = rng.normal(size=(45, 6)) + 1
Y = X[:, :2] @ rng.normal(size=(2, 3)) + 0.3 * rng.normal(size=(45, 3)) + [1, 5, -3]
y = Y[:, 0]
TASK = np.array(["west", "east", "north"])[np.arange(45) % 3]
TASK_TARGETS = Y[np.arange(45), np.arange(45) % 3]
LASSO_OPTIONS = {"alpha": 0.1, "tol": 1e-13, "max_iter": 10**5}


@parametrize_with_checks([fq.Regressor(), fq.Regressor(fq.GroupNorm()), fq.Classifier()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weight", [None, rng.uniform(0, 2, 45)])
@pytest.mark.parametrize(
    ("penalty", "expected", "target"),
    [
        ("lasso", Lasso(**LASSO_OPTIONS), y),
        ("lasso", Lasso(**LASSO_OPTIONS), Y),
        (fq.ElasticNet(0.3), ElasticNet(l1_ratio=0.3, **LASSO_OPTIONS), y),
        ("group_lasso", MultiTaskLasso(**LASSO_OPTIONS), Y),
    ],
)
def test_agrees_with_scikit_learn(penalty, expected, target, weight, fit_intercept):
    expected.set_params(fit_intercept=fit_intercept).fit(X, target, sample_weight=weight)
    actual = fq.Regressor(penalty, 0.1, fit_intercept=fit_intercept).fit(X, target, weight)
    assert actual.coef_.shape == expected.coef_.shape
    np.testing.assert_allclose(actual.coef_, expected.coef_, atol=1e-6)
    np.testing.assert_allclose(actual.predict(X), expected.predict(X), atol=1e-5)
    np.testing.assert_array_equal(actual.coef_ == 0, expected.coef_ == 0)


@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array, pd.DataFrame])
def test_with_task_labels_the_lasso_is_one_lasso_per_task(convert):
    actual = fq.Regressor(alpha=0.1).fit(convert(X), TASK_TARGETS, task=TASK)
    assert actual.tasks_.tolist() == ["east", "north", "west"]
    for label, coef in zip(actual.tasks_, actual.coef_, strict=True):
        rows = label == TASK
        expected = Lasso(**LASSO_OPTIONS).fit(X[rows], TASK_TARGETS[rows])
        np.testing.assert_allclose(coef, expected.coef_, atol=1e-6)
        predicted = actual.predict(convert(X), task=TASK)[rows]
        np.testing.assert_allclose(predicted, expected.predict(X[rows]), atol=1e-5)


def test_a_search_over_a_pipeline_routes_tasks_and_keeps_names():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), fq.Regressor())
    grid = {"regressor__alpha": [100, 0.03], "regressor__penalty": ["lasso", fq.TraceNorm()]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, grid, cv=list(StratifiedKFold(3).split(X, TASK)))
        search.fit(frame, TASK_TARGETS, task=TASK)
    assert search.best_params_["regressor__alpha"] == 0.03 and search.best_score_ > 0.9
    assert search.best_estimator_[-1].feature_names_in_.tolist() == list("abcdef")


def test_invalid_argument_error_names_the_cause():
    model = fq.Regressor().fit(X, y, task=TASK)
    for call, cause in [
        (lambda: model.predict(X), "both fit and predict"),
        (lambda: model.predict(X[:1], task=["south"]), "'south' was not seen"),
        (lambda: model.fit(X, y, task=TASK[1:]), "one value per row"),
        (lambda: model.fit(X, y, task=[None, *TASK[1:]]), r"task\[0\]"),
        (lambda: model.fit(X, Y, task=TASK), "not both"),
        (lambda: fq.Regressor("laso").fit(X, y), "'laso'"),
        (lambda: fq.Regressor(alpha=-1).fit(X, y), "alpha"),
    ]:
        with pytest.raises(fq.InputError, match=cause):
            call()


FRAME = pd.DataFrame(X, columns=list("abcdef"))
SPLITS = list(StratifiedKFold(3).split(X, TASK))
TASK_CODES = np.unique(TASK, return_inverse=True)[1]


@pytest.mark.parametrize(
    ("design", "task_column"),
    [
        (FRAME.assign(site=TASK), "site"),
        (FRAME.assign(site=pd.Categorical(TASK)), -1),
        (FRAME.assign(site=TASK).to_numpy().tolist(), 6),
        (np.insert(X, 2, TASK_CODES, axis=1), 2),
        (sp.csc_array(np.c_[TASK_CODES, X]), 0),
    ],
)
def test_task_column_works_with_scorers_and_cross_val_predict(design, task_column):
    expected = np.empty(45)
    for train, test in SPLITS:
        for label in set(TASK):
            train_rows, test_rows = train[TASK[train] == label], test[TASK[test] == label]
            lasso = Lasso(**LASSO_OPTIONS).fit(X[train_rows], TASK_TARGETS[train_rows])
            expected[test_rows] = lasso.predict(X[test_rows])
    model = fq.Regressor(alpha=0.1, task_column=task_column, tol=1e-12)
    actual = cross_val_predict(model, design, TASK_TARGETS, cv=SPLITS)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    search = GridSearchCV(model, {"alpha": [100, 0.1]}, scoring="neg_mean_squared_error", cv=SPLITS)
    search.fit(design, TASK_TARGETS)
    assert search.best_params_ == {"alpha": 0.1} and search.best_estimator_.coef_.shape == (3, 6)
    assert -search.best_score_ == pytest.approx(np.mean((expected - TASK_TARGETS) ** 2), rel=1e-4)


def test_scorer_failure_with_task_argument_recommends_task_column():
    search = GridSearchCV(fq.Regressor(), {"alpha": [1]}, scoring="r2", cv=SPLITS)
    with pytest.warns(UserWarning) as caught:
        search.fit(X, TASK_TARGETS, task=TASK)
    assert "set `task_column`" in str(caught[0].message)


@pytest.mark.parametrize("task_column", ["site", 6, -7, 1.0])
def test_unknown_task_column_is_refused(task_column):
    with pytest.raises(fq.InputError, match="task_column is"):
        fq.Regressor(task_column=task_column).fit(FRAME, y)


@pytest.mark.parametrize("task", [None, TASK])
def test_scalar_sample_weight_equals_no_weights(task):
    expected = fq.Regressor(alpha=0.1).fit(X, y, task=task)
    actual = fq.Regressor(alpha=0.1).fit(X, y, 2.5, task)
    np.testing.assert_allclose(actual.coef_, expected.coef_, atol=1e-7)
    assert actual.score(X, y, 2.5, task) == pytest.approx(expected.score(X, y, task=task))


@pytest.mark.parametrize("name", ["y", "sample_weight", "task"])
def test_reordered_row_labels_are_refused(name):
    columns = pd.DataFrame({"y": y, "sample_weight": 1.0, "task": TASK})
    model = fq.Regressor().fit(FRAME, **columns)
    for method in model.fit, model.score:
        with pytest.raises(fq.InputError, match=name):
            method(FRAME, **{**columns, name: columns[name][::-1]})


def test_reordered_labels_are_refused_after_fit():
    with pytest.raises(fq.InputError, match="task"):
        fq.Regressor().fit(FRAME, y, task=TASK).predict(FRAME, pd.Series(TASK)[::-1])
    targets = pd.DataFrame(Y, columns=list("uvw"))
    with pytest.raises(fq.InputError, match="'w'"):
        fq.Regressor().fit(X, targets).score(X, targets[list("wvu")])


@pytest.mark.parametrize("task", [None, TASK])
def test_reordered_penalty_weights_are_refused(task):
    weights = pd.Series(np.arange(1.0, 7), index=list("fedcba"))
    with pytest.raises(fq.InputError, match="'f'"):
        fq.Regressor(fq.L1Norm(weights)).fit(FRAME, y, task=task)


def test_reordered_task_labels_of_bounds_are_refused():
    upper = pd.DataFrame(np.ones((6, 3)), columns=list("wvu"))
    with pytest.raises(fq.InputError, match="'w'"):
        fq.Regressor(fq.Box(0, upper)).fit(X, pd.DataFrame(Y, columns=list("uvw")))


def test_row_labels_that_only_overlap_are_accepted():
    expected = fq.Regressor(alpha=0.1).fit(X, y)
    actual = fq.Regressor(alpha=0.1).fit(FRAME, pd.Series(y, index=range(1, 46)))
    np.testing.assert_allclose(actual.coef_, expected.coef_, atol=1e-7)
