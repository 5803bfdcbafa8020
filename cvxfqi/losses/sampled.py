"""A loss together with the samples that it is summed over. Least squares has faster code."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.matrices import Matrix
from cvxfqi.data.tasks import Tasks
from cvxfqi.errors import InputError
from cvxfqi.losses.base import AnalysedLoss, CustomLoss

if TYPE_CHECKING:
    import cvxpy as cp


class TaskSamples(NamedTuple):
    """One task's samples of positive weight; `weights` include c_t, and `rows` index its y."""

    X: Matrix
    y: Array
    weights: Array
    rows: Array | slice
    estimates: Array  # from `estimate_predictions`


class SampledLoss:
    """sum_t c_t sum_i weight_i loss(x_i . w_t + b_t, y_i)."""

    def __init__(
        self, function: AnalysedLoss, tasks: Tasks, factors: Sequence[float], intercept: bool
    ) -> None:
        self.function, self.intercept = function, intercept
        self.sample_counts = [len(y) for y in tasks.y]
        self.tasks: list[TaskSamples] = []
        sample_weight = tasks.get_weights()
        for X, y, weights, factor in zip(tasks.X, tasks.y, sample_weight, factors, strict=True):
            rows = slice(None) if weights.all() else np.flatnonzero(weights)
            design = X if weights.all() else X[rows]
            estimates = function.estimate_predictions(y[rows])
            self.tasks.append(TaskSamples(design, y[rows], factor * weights[rows], rows, estimates))

    def validate(self, is_weighted: bool) -> None:
        """Raise InputError for an invalid expression, or if no intercept is optimal."""
        for t, y in enumerate(task.y for task in self.tasks):
            if isinstance(self.function, CustomLoss):
                import cvxpy as cp

                shape = self.function.expression(cp.Variable(len(y)), y).shape
                if is_weighted and shape != y.shape and len(y) > 1:
                    raise InputError(
                        "with sample_weight, the loss must return a vector with an entry per "
                        "sample, not a scalar"
                    )
            if self.intercept and abs(self.function.get_descent_signs(y).sum()) == len(y):
                task = f" of task {t}" * (len(self.tasks) > 1)
                raise InputError(
                    f"the optimum is not attained: every weighted target{task} is {y[0]:g} (one "
                    f"class), so {self.function!r} decreases without end as the intercept diverges"
                )

    def predict(self, W: Array, intercepts: Array) -> list[Array]:
        """Each task's predictions."""
        return [task.X @ w + b for task, w, b in zip(self.tasks, W.T, intercepts, strict=True)]

    def compute_value(self, predictions: Sequence[Array]) -> float:
        """The loss at these predictions."""
        pairs = zip(predictions, self.tasks, strict=True)
        return math.fsum(self.function.compute_total(p, task.y, task.weights) for p, task in pairs)

    def build_expression(self, predictions: Sequence[cp.Expression]) -> cp.Expression:
        """The loss as a CVXPY expression."""
        pairs = zip(predictions, self.tasks, strict=True)
        totals = [self.function.build_total(p, task.y, task.weights) for p, task in pairs]
        return sum(totals[1:], totals[0])

    def expand_samples(self, vectors: Sequence[Array]) -> list[Array]:
        """Each task's vector with zeros inserted for the samples of weight 0."""
        expanded = [np.zeros(count) for count in self.sample_counts]
        for full, vector, task in zip(expanded, vectors, self.tasks, strict=True):
            full[task.rows] = vector
        return expanded
