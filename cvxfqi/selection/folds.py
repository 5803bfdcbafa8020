"""Cross-validation that splits the rows within each task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, make_generator, validate_n_jobs
from cvxfqi.backends import BackendLike
from cvxfqi.data.labels import check_row_order, get_labels
from cvxfqi.data.tasks import DesignsLike, TargetsLike
from cvxfqi.errors import InputError
from cvxfqi.losses.elementwise import ElementwiseLoss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.penalties.base import Sum
from cvxfqi.penalties.builtin import are_builtin
from cvxfqi.problem.regression import Regression
from cvxfqi.progress import show_progress
from cvxfqi.selection.paths import generate_solutions, make_lam_grid
from cvxfqi.solution import Solution
from cvxfqi.solving import solve

type Folds = int | ArrayLike | Sequence[ArrayLike]

_MAX_EXTRA_DECADES = 6  # covers columns whose units differ by a factor of a million
# The grid is extended if its last error is this fraction below the others, or at most the second
# fraction above them while a column is too small to be selected.
_MIN_ERROR_DECREASE, _MAX_FLAT_ERROR_INCREASE = 0.001, 0.2
_SMALL_COLUMN_FACTOR = 100  # a column is fitted well only at a lam this far below its own lam_max


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """`errors[i, k]` is the mean loss on fold k at `lams[i]`, and lams descend.

    `solution` is the fit to all the data at the best lam.
    """

    lams: Array
    errors: Array
    solution: Solution

    @property
    def mean_error(self) -> Array:
        return self.errors.mean(axis=1)

    @property
    def standard_error(self) -> Array:
        return self.errors.std(axis=1, ddof=1) / np.sqrt(self.errors.shape[1])

    @property
    def error_name(self) -> str:
        """What `errors` measures, such as "mean logistic loss"."""
        loss = self.solution.problem.loss_function
        if isinstance(loss, SquaredLoss):
            return "mean squared error"
        return f"mean {loss.name.removesuffix('_loss')} loss"

    @property
    def lam(self) -> float:
        """The lam with the least mean error."""
        return self.solution.problem.lam

    @property
    def lam_1se(self) -> float:
        """The largest lam whose error is within one standard error of the least."""
        limit = (self.mean_error + self.standard_error)[self.mean_error.argmin()]
        return float(self.lams[self.mean_error <= limit][0])

    def __repr__(self) -> str:
        return (
            f"lam = {self.lam:.6g}, the best of {len(self.lams)} from {self.lams[0]:.3g} to "
            f"{self.lams[-1]:.3g} over {self.errors.shape[1]} folds; "
            f"held-out {self.error_name} {self.mean_error.min():.6g}"
            + ("; this lam is at the edge of the grid" if self.lam in self.lams[[0, -1]] else "")
        )


def cross_validate(
    problem: Regression,
    lams: ArrayLike | None = None,
    *,
    folds: Folds = 5,
    n_lams: int = 50,
    backend: BackendLike = "auto",
    tol: float = 1e-8,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Choose lam by the held-out value of the problem's loss, then fit all the data with it.

    `folds` is a count, to assign each task's rows at random, or each row's fold number,
    shaped like the rows of y; -1 is never held out. Without `lams`, the grid is that of `path`,
    continued downwards while a smaller lam may still be better. The folds run on `n_jobs` workers
    of the active joblib backend; -1 uses every core.
    """
    from joblib import Parallel, delayed  # imported here, because paths do not need it

    validate_n_jobs(n_jobs)
    grid = np.sort(make_lam_grid(problem, lams, n_lams))[::-1]
    row_folds = _assign_folds(problem, folds, make_generator(rng))
    fold_numbers = np.unique(np.concatenate(row_folds))
    fold_masks = [[labels == k for labels in row_folds] for k in fold_numbers if k >= 0]
    if len(fold_masks) < 2:
        raise InputError("cross-validation needs at least 2 folds, and a task with 2 rows or more")

    def compute_errors(lams: Array) -> Array:
        compute_fold = delayed(_compute_fold_errors)
        jobs = (compute_fold(problem, masks, lams, backend, tol) for masks in fold_masks)
        errors = Parallel(n_jobs, return_as="generator", batch_size=1)(jobs)
        return np.column_stack([*show_progress(errors, "cross-validation", len(fold_masks))])

    errors = compute_errors(grid)
    for _ in range(_MAX_EXTRA_DECADES if lams is None and len(grid) > 1 else 0):
        if not _may_improve_at_smaller_lam(problem, grid, errors.mean(axis=1)):
            break
        extra_lams = np.geomspace(grid[-1], grid[-1] / 10, max(2, n_lams // 5))[1:]
        errors, grid = np.vstack([errors, compute_errors(extra_lams)]), np.append(grid, extra_lams)
    best_lam = float(grid[errors.mean(axis=1).argmin()])
    return CrossValidation(grid, errors, solve(problem.replace(lam=best_lam), backend, tol))


def _may_improve_at_smaller_lam(problem: Regression, lams: Array, errors: Array) -> bool:
    """Whether the error still decreases, or is flat while a column is too small to be selected."""
    norms = np.linalg.norm(problem.loss.column_norms(), axis=1)
    limit = _SMALL_COLUMN_FACTOR * norms.max() * lams[-1]
    is_small_column = (norms > 0) & (norms * lams[0] < limit)
    least = errors[:-1].min()
    margin = _MAX_FLAT_ERROR_INCREASE if is_small_column.any() else -_MIN_ERROR_DECREASE
    return errors[-1] < least + margin * abs(least)


def _assign_folds(problem: Regression, folds: Folds, rng: np.random.Generator) -> list[Array]:
    """Return each task's fold number per row. Tasks that share a design share their folds."""
    weights = problem.tasks.get_weights()
    has_separate_designs = problem.tasks.layout == "tasks"
    design_weights = weights if has_separate_designs else [np.sum(weights, axis=0)]
    if isinstance(folds, int | np.integer):
        if folds < 2:
            raise InputError(f"folds is {folds}; cross-validation needs at least 2")
        assigned, assigned_count = [np.full(len(w), -1) for w in design_weights], 0
        for row_folds, weight in zip(assigned, design_weights, strict=True):
            rows = rng.permutation(np.flatnonzero(weight))
            if len(rows) > 1:  # a task's only row must stay for training
                row_folds[rows] = (assigned_count + np.arange(len(rows))) % folds
                assigned_count += len(rows)
    else:
        per_design = list(folds) if has_separate_designs and np.iterable(folds) else [folds]
        assigned = [np.asarray(labels) for labels in per_design]
        shapes_match = [labels.shape for labels in assigned] == [w.shape for w in design_weights]
        if not shapes_match or any(labels.dtype.kind not in "iu" for labels in assigned):
            raise InputError("folds must be a count, or an integer for each row of each task")
        for values, row_labels in zip(per_design, problem.tasks.row_labels, strict=False):
            check_row_order(get_labels(values, 0), "folds", row_labels, "the problem's data")
    return assigned if has_separate_designs else assigned * len(weights)


def _compute_fold_errors(
    problem: Regression, held_out: list[Array], lams: Array, backend: BackendLike, tol: float
) -> Array:
    """Fit the path without the `held_out` rows; return their error, weighted as in the loss."""
    training, weights = _remove_rows(problem, held_out), problem.tasks.get_weights()
    if problem.scale.endswith("mean"):
        weights = [w / w.sum() for w in weights]
    else:  # a summed loss is proportional to the total weight, so lam is scaled likewise
        lams = lams * sum(map(np.sum, training.tasks.get_weights())) / sum(map(np.sum, weights))
    held_out_weights = [w * mask for w, mask in zip(weights, held_out, strict=True)]
    if not (total_weight := sum(map(np.sum, held_out_weights))):
        raise InputError("folds: one fold holds only rows of weight 0")
    d, task_count = problem.shape
    W, b = np.empty((len(lams), d, task_count)), np.empty((len(lams), task_count))
    for index, solution in enumerate(generate_solutions(training, lams, backend, tol)):
        W[index], b[index] = solution.coef.reshape(problem.shape), solution.intercept
    return _compute_total_losses(problem, held_out_weights, W, b) / total_weight


def _remove_rows(problem: Regression, masks: list[Array]) -> Regression:
    """Return the problem without the rows that each task's mask selects."""
    tasks, kept_rows = problem.tasks, [np.flatnonzero(~mask) for mask in masks]
    y = [y[rows] for y, rows in zip(tasks.y, kept_rows, strict=True)]
    weights = [w[rows] for w, rows in zip(tasks.get_weights(), kept_rows, strict=True)]
    for t, task_weights in enumerate(weights):
        if not task_weights.any():
            raise InputError(f"folds: one fold holds all the rows of task {t}")

    # A user's expression is analysed once for all folds.
    is_analysed = not are_builtin(problem.penalty_terms)
    penalty = Sum(problem.penalty_terms) if is_analysed else problem.penalty

    def make_problem(X: DesignsLike, y: TargetsLike, weights: TargetsLike) -> Regression:
        sample_weight = None if tasks.sample_weight is None else weights
        options = problem.intercept, problem.scale, sample_weight, problem.loss_function
        return Regression(X, y, penalty, problem.lam, *options)

    if tasks.layout == "tasks":
        designs = [X[rows] for X, rows in zip(tasks.X, kept_rows, strict=True)]
        return make_problem(designs, y, weights)
    return make_problem(
        tasks.X[0][kept_rows[0]],
        y[0] if tasks.layout == "single" else np.array(y).T,
        weights[0] if problem.loss.is_shared else np.array(weights).T,
    )


def _compute_total_losses(problem: Regression, weights: list[Array], W: Array, b: Array) -> Array:
    """Return the loss under these row weights for each (W[i], b[i]), by one product per task."""
    loss, totals = problem.loss_function, np.zeros(len(W))
    for t, rows in enumerate(map(np.flatnonzero, weights)):
        if not len(rows):
            continue
        predictions = (problem.tasks.X[t][rows] @ W[:, :, t].T + b[:, t]).T
        y, row_weights = problem.tasks.y[t][rows], weights[t][rows]
        if isinstance(loss, ElementwiseLoss):
            totals += loss.compute_values(predictions, y) @ row_weights
        else:
            totals += [loss.compute_total(each, y, row_weights) for each in predictions]
    return totals
