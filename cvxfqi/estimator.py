"""A scikit-learn regressor and a classifier, for any penalty and backend."""

from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import log_expit, softmax

from cvxfqi.arrays import Array, check_label_order, validate_nonnegative_number
from cvxfqi.backends import BackendLike
from cvxfqi.data.labels import check_row_order, get_labels
from cvxfqi.errors import InputError, UnsupportedError
from cvxfqi.losses.base import Loss
from cvxfqi.losses.builtin import analyse_loss
from cvxfqi.losses.huber import HuberLoss
from cvxfqi.losses.logistic import LogisticLoss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.parameters import PenaltyParametersMixin
from cvxfqi.problem.families import NORMS
from cvxfqi.problem.regression import Regression
from cvxfqi.solving import solve

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
    from sklearn.metrics import accuracy_score, r2_score
    from sklearn.utils import Tags, _safe_indexing  # public, in spite of its name
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data
except ImportError as error:
    raise UnsupportedError(
        "Regressor and Classifier need scikit-learn: pip install 'cvxfqi[sklearn]'"
    ) from error

_TASK_REQUEST = {"task": True}


@dataclass(repr=False, eq=False)
class _LinearModel(PenaltyParametersMixin, BaseEstimator):
    """What the regressor and the classifier share: tasks, the solve and the linear predictions."""

    penalty: Penalty | str = "lasso"
    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    task_column: str | int | None = None
    backend: BackendLike = "auto"
    tol: float = 1e-8

    # With metadata routing on, `task` arrives without any set_*_request call.
    __metadata_request__fit = __metadata_request__score = _TASK_REQUEST
    __metadata_request__predict = __metadata_request__predict_proba = _TASK_REQUEST
    __metadata_request__decision_function = _TASK_REQUEST

    def _encode_targets(self, y: ArrayLike, targets: Array) -> tuple[ArrayLike, Loss | None]:
        """Return the problem's targets and loss, from y as given and as a validated array."""
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        task: ArrayLike | None = None,
    ) -> Self:
        """Solve and certify the regression. `sample_weight` is one number, or one per row."""
        _check_all_row_orders(X=X, y=y, sample_weight=sample_weight, task=task)
        validate_data(self, X, y, skip_check_array=True)
        features, task = self._split_task_column(X, task)
        options = dict.fromkeys(["multi_output", "y_numeric"], is_regressor(self))
        design, targets = check_X_y(features, y, accept_sparse="csr", estimator=self, **options)
        row_count = len(targets)
        weights = _broadcast_weights(sample_weight, row_count)
        # Regression compares the column names of a DataFrame with the penalty's labels.
        design = features if hasattr(features, "iloc") else design
        targets, loss = self._encode_targets(y, targets)
        labels = None
        if task is not None:
            if np.ndim(targets) > 1:
                columns = "the columns of y" if is_regressor(self) else "more than two classes"
                raise InputError(f"give tasks as {columns} or as a label per row, not both")
            labels, groups = _group_rows(task, row_count)
            if weights is not None:
                weights = _validate_row_values(weights, row_count, "sample_weight")
            design, targets, weights = (
                None if values is None else [_safe_indexing(values, rows) for rows in groups]
                for values in (design, targets, weights)
            )
        problem = Regression(
            design,
            targets,
            self._make_penalty(),
            validate_nonnegative_number(self.alpha, "alpha"),
            intercept=self.fit_intercept,
            scale="half_mean" if isinstance(loss, SquaredLoss | HuberLoss | None) else "mean",
            sample_weight=weights,
            loss=loss,
        )
        solution = solve(problem, self.backend, self.tol)
        self.tasks_ = labels
        self.coef_ = np.array(solution.coef.T)
        self.intercept_ = solution.intercept
        self.dual_gap_, self.proved_ = solution.gap, solution.proved
        self._target_names = get_labels(y, 1)
        return self

    def _predict_linear(self, X: ArrayLike, task: ArrayLike | None) -> Array:
        """Return X w_t + b_t: for each row's task if the rows have labels, else for every task."""
        check_is_fitted(self)
        _check_all_row_orders(X=X, task=task)
        features, task = self._split_task_column(X, task)
        design = check_array(features, accept_sparse="csr", input_name="X", estimator=self)
        validate_data(self, X, skip_check_array=True, reset=False)
        if (task is None) != (self.tasks_ is None):
            raise InputError(
                "pass `task=` to both fit and predict, or to neither. scikit-learn's scorers and "
                "cross_val_predict never pass it: put the labels in X and set `task_column`"
            )
        if task is None or self.tasks_ is None:
            return design @ self.coef_.T + self.intercept_
        labels, groups = _group_rows(task, design.shape[0])
        task_indices = {label: t for t, label in enumerate(self.tasks_.tolist())}
        predictions = np.empty(design.shape[0])
        for label, rows in zip(labels.tolist(), groups, strict=True):
            if label not in task_indices:
                raise InputError(f"task {label!r} was not seen in fit")
            t = task_indices[label]
            predictions[rows] = design[rows] @ self.coef_[t] + np.take(self.intercept_, t)
        return predictions

    def _split_task_column(
        self, X: ArrayLike, task: ArrayLike | None
    ) -> tuple[ArrayLike, ArrayLike | None]:
        """Return X without `task_column`, and the task labels from that column or from `task`."""
        if self.task_column is None:
            return X, task
        if task is not None:
            raise InputError("give the task labels as `task=` or in `task_column`, not both")
        names = list(getattr(X, "columns", []))
        if not names:
            X = check_array(X, accept_sparse="csr", dtype=object if isinstance(X, list) else None)
        column_count = np.shape(X)[1]
        column = self.task_column
        if isinstance(column, str) and names.count(column) == 1:
            index = names.index(column)
        elif isinstance(column, int | np.integer) and -column_count <= column < column_count:
            index = int(column) % column_count
        else:
            raise InputError(
                f"task_column is {column!r}; give an index below {column_count}, or the name of "
                f"one column of a DataFrame (the names of X are {names!r:.200})"
            )
        labels = _safe_indexing(X, [index], axis=1)
        features = _safe_indexing(X, [j for j in range(column_count) if j != index], axis=1)
        return features, np.ravel(labels.toarray() if sp.issparse(labels) else labels)

    def _make_penalty(self) -> Penalty:
        if not isinstance(self.penalty, str):
            return self.penalty
        if self.penalty not in NORMS:
            raise InputError(f"penalty is {self.penalty!r}; give a Penalty or one of {[*NORMS]}")
        return NORMS[self.penalty]()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags


@dataclass(repr=False, eq=False)
class Regressor(RegressorMixin, _LinearModel):
    """Minimises sum_t ||y_t - X_t w_t - b_t||^2 / (2 n_t) + alpha * penalty(W), certified.

    With a `loss`, each task's mean loss replaces the first term; for HuberLoss, half of it.

    `penalty` is a Penalty, "lasso", "group_lasso" or "trace_norm". `tol` bounds the relative
    duality gap. The tasks are the columns of y, or are given by a label per row: either in the
    column of X that has the name or index `task_column`, or as `task=` to each method. Only
    `task_column` works with `scoring=` and `cross_val_predict`, which pass nothing but X.

    After `fit`: `coef_`, of shape (d,) or (T, d), with no entry for the task column; `intercept_`;
    `dual_gap_`; `proved_`; and `tasks_`, the sorted labels of the rows of `coef_`, or None.
    """

    _: KW_ONLY
    loss: Loss | None = None

    def _encode_targets(self, y: ArrayLike, targets: Array) -> tuple[ArrayLike, Loss | None]:
        return y if hasattr(y, "iloc") else targets, self.loss

    def predict(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Return X w_t + b_t; its exponential for PoissonLoss, and its sigmoid for LogisticLoss.

        That is for each row's task if the rows have labels, or else for every task.
        """
        return analyse_loss(self.loss).predict_targets(self._predict_linear(X, task))

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        task: ArrayLike | None = None,
    ) -> float:
        """Return R^2 of the predictions, with the rows of all tasks pooled."""
        predictions = self.predict(X, task)
        _check_all_row_orders(X=X, y=y, sample_weight=sample_weight, task=task)
        check_label_order(get_labels(y, 1), "y", self._target_names, "the y of fit")
        weights = _broadcast_weights(sample_weight, len(predictions))
        return r2_score(y, predictions, sample_weight=weights)


@dataclass(repr=False, eq=False)
class Classifier(ClassifierMixin, _LinearModel):
    """Minimises each task's mean logistic loss plus alpha * penalty(W), certified.

    The parameters and attributes are those of `Regressor`, and `classes_`. With more than two
    classes, each class against the rest is a task, so the rows cannot have task labels too.
    """

    alpha: float = 0.01

    def _encode_targets(self, y: ArrayLike, targets: Array) -> tuple[ArrayLike, Loss | None]:
        check_classification_targets(targets)
        self.classes_ = np.unique(targets)
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {self.classes_[0]}; it needs two or more")
        indicators = targets[:, None] == self.classes_
        return indicators[:, 1] if len(self.classes_) == 2 else indicators, LogisticLoss()

    def decision_function(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Return the log odds of `classes_[1]`; with more classes, of each against the rest."""
        return self._predict_linear(X, task)

    def predict_proba(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Return each class's probability against the rest, normalised to sum to 1 in each row."""
        return softmax(log_expit(self._compute_class_scores(X, task)), axis=1)

    def predict(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Return the most probable class of each row."""
        indices = self._compute_class_scores(X, task).argmax(axis=1)
        return self.classes_[indices]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        task: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy of the predictions, with the rows of all tasks pooled."""
        predictions = self.predict(X, task)
        _check_all_row_orders(X=X, y=y, sample_weight=sample_weight, task=task)
        weights = _broadcast_weights(sample_weight, len(predictions))
        return accuracy_score(y, predictions, sample_weight=weights)

    def _compute_class_scores(self, X: ArrayLike, task: ArrayLike | None) -> Array:
        scores = self._predict_linear(X, task)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def _check_all_row_orders(**arguments: object) -> None:
    """Refuse pandas arguments that have the same row labels in different orders."""
    for (expected_name, expected), (name, values) in combinations(arguments.items(), 2):
        check_row_order(get_labels(values, 0), name, get_labels(expected, 0), expected_name)


def _broadcast_weights(sample_weight: ArrayLike | None, row_count: int) -> ArrayLike | None:
    """Repeat a scalar `sample_weight` for each row; return any other value unchanged."""
    if sample_weight is None or np.asarray(sample_weight).ndim:
        return sample_weight
    return np.full(row_count, validate_nonnegative_number(sample_weight, "sample_weight"))


def _validate_row_values(values: ArrayLike, row_count: int, name: str) -> Array:
    array = np.asarray(values)
    if array.shape != (row_count,):
        raise InputError(f"{name} has shape {array.shape}; it needs one value per row, {row_count}")
    return array


def _group_rows(task: ArrayLike, row_count: int) -> tuple[Array, list[Array]]:
    """Return the sorted task labels, and the row indices of each."""
    row_labels = _validate_row_values(task, row_count, "task").tolist()
    for row, label in enumerate(row_labels):
        if not isinstance(label, str | int | float | np.number) or label != label:
            raise InputError(f"task[{row}] is {label!r}; labels are numbers or strings")
    labels, inverse, counts = np.unique(row_labels, return_inverse=True, return_counts=True)
    return labels, np.split(np.argsort(inverse, kind="stable"), np.cumsum(counts)[:-1])
