"""A dual point, as backends and users hand it over."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.penalties.analysed import TermDual
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.problem.regression import Regression


class Dual(NamedTuple):
    """A dual point, from which a certificate computes its lower bound.

    theta       for the squared loss, an estimate of the residuals z - Z W at the optimum, in the
                layout of `problem.loss.residuals(W)`
    term_duals  each penalty term's part of 2 Z'theta; if None, the certificate derives them

    The point need not be feasible. An inaccurate one gives a weaker bound, never a false one.
    """

    theta: Array
    term_duals: Sequence[TermDual] | None = None


def validate_dual(dual: Dual, problem: Regression) -> None:
    """Raise InputError if the dual point is shaped for another problem."""
    fits = np.shape(dual.theta) == problem.loss.target.shape
    if dual.term_duals is not None:
        shapes = [term_dual.gradient.shape for term_dual in dual.term_duals]
        fits &= shapes == [problem.shape] * len(problem.terms)
        for (_, multipliers), (_, penalty) in zip(dual.term_duals, problem.terms, strict=False):
            count = len(penalty.feature_set) if isinstance(penalty, FunctionalBound) else 0
            fits &= all(
                0 <= rows.min() <= rows.max() < count for rows, _ in multipliers or () if len(rows)
            )
    if not fits:
        raise InputError("dual belongs to a problem of another shape")


def merge_duals(first: Dual, second: Dual, use_second: Array, sample_counts: Sequence[int]) -> Dual:
    """Return `first` with the tasks in the mask `use_second` taken from `second`."""
    theta = np.where(use_second.repeat(sample_counts), second.theta, first.theta)
    if first.term_duals is None or second.term_duals is None:
        return Dual(theta)
    merged = []
    for a, b in zip(first.term_duals, second.term_duals, strict=True):
        multipliers = None
        if a.multipliers and b.multipliers:
            choices = zip(a.multipliers, b.multipliers, use_second, strict=True)
            multipliers = [of_b if use else of_a for of_a, of_b, use in choices]
        merged.append(TermDual(np.where(use_second, b.gradient, a.gradient), multipliers))
    return Dual(theta, merged)


def insert_task_dual(
    problem: Regression, dual: Dual | None, task: int, part: Dual | None
) -> Dual | None:
    """Return `dual` with one task replaced by a dual point of that task's own problem."""
    if part is None:
        return dual
    task_count, theta = problem.shape[1], np.zeros(len(problem.loss.target))
    theta[problem.loss.slices[task]] = part.theta
    tiled = [
        TermDual(np.tile(gradient, task_count), multipliers and [*multipliers] * task_count)
        for gradient, multipliers in part.term_duals or ()
    ]
    expanded, is_task = Dual(theta, tiled or None), np.arange(task_count) == task
    return (
        expanded
        if dual is None
        else merge_duals(dual, expanded, is_task, problem.loss.sample_counts)
    )
