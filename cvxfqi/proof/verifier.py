"""The objective and the feasibility of a point, and a lower bound on the optimum.

The loss and each penalty term lie above an affine minorant. If the slopes of these cancel exactly,
their sum is a constant below the objective everywhere: the sum of their values at any one point.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cvxfqi.proof.constraints import Box, FunctionalBound, RowMultipliers, bound_signed_sum
from cvxfqi.proof.losses import Loss
from cvxfqi.proof.norms import Coefficients, Minorant, Term, TotalVariation
from cvxfqi.proof.products import find_support
from cvxfqi.proof.rounding import (
    SAFETY,
    TINY_NORM,
    Array,
    Indices,
    Interval,
    bound_norm,
    gamma,
)
from cvxfqi.proof.samples import Gradient, Precision, Samples
from cvxfqi.proof.subspace import Subspace, VerifiedBasis

# The relative error of a term's weights, each a product of at most four given numbers.
TERM_WEIGHT_ERROR = gamma(4)
UNDERFLOW_NORM = 2**10 * TINY_NORM  # residuals with a norm below this, 3e-148, are 0 to float64
# The floor of an exact fit stops at this fraction of the targets' variation, plus 4 units in their
# last place, so that huge coefficients that cancel cannot raise it: 8 digits always count.
MAX_FLOOR_FRACTION = 1e-8

type Multipliers = Array | list[RowMultipliers] | None


class Problem(NamedTuple):
    """minimise loss(offsets - b - X W) + the sum of the terms."""

    samples: Samples
    loss: Loss
    terms: Sequence[Term]

    def count_parts(self) -> int:
        """Return the number of parts: blocks of consecutive tasks that no term couples."""
        task_count = len(self.samples.sizes)
        return math.gcd(task_count, *[term.count_parts(task_count) for term in self.terms])


class Evaluation(NamedTuple):
    """A point, with the objective, an upper bound on the violation and the floor of each part."""

    point: Coefficients
    residuals: Interval
    loss: Interval  # of each task
    objective: Interval
    violation: Array
    floor: Array


class DualPoint(NamedTuple):
    """The loss's gradient, each term's multipliers, and what removes the mismatch of the slopes.

    A term's multipliers are its slope (d, T); mu (d - 1, T) for a total variation; a list of
    RowMultipliers for a functional bound; or None for 0. The mismatch is removed by a task's
    entry of `bases` along its directions, and otherwise added to the slope of the term whose
    index is in `owners`: one index, or one per entry of W.
    """

    gradient: Gradient
    multipliers: Sequence[Multipliers]
    owners: int | Indices
    bases: Mapping[int, VerifiedBasis]


class Bound(NamedTuple):
    """Each part's lower bound, provided that `bases` span their subspaces."""

    values: Array
    bases: Mapping[int, VerifiedBasis]

    @property
    def is_proved(self) -> bool:
        """Whether the bases do; otherwise the values are estimates."""
        return all(basis.spans_subspace for basis in self.bases.values())


@np.errstate(all="ignore")
def evaluate_point(
    problem: Problem, W: Array, intercepts: Array, precision: Precision
) -> Evaluation:
    """Enclose the objective at (W, intercepts), constraints aside, and bound the violation."""
    samples, support = problem.samples, find_support(W)
    point = Coefficients(W, support, precision)
    residuals = samples.enclose_residuals(problem.loss.offsets, W, support, intercepts, precision)
    values = [problem.loss.enclose_value(samples, residuals)]
    values += [term.enclose_value(point) for term in problem.terms]
    part_count = problem.count_parts()
    center = _sum_parts(part_count, [each.center for each in values])
    radius = _sum_parts(part_count, [np.asarray(each.radius) for each in values])
    error = samples.weight_error + TERM_WEIGHT_ERROR + gamma(len(values) + W.shape[1])
    violation, floor = np.zeros(len(center)), np.full(len(center), UNDERFLOW_NORM**2)
    for term in problem.terms:
        if isinstance(term, Box | FunctionalBound):
            excess = term.bound_violation(point)
            violation = np.maximum(violation, excess.reshape(part_count, -1).max(axis=1))
    if precision == Precision.DOUBLED:
        floor += _sum_parts(part_count, [_compute_floor(problem, W, intercepts)])
    objective = Interval(center, (radius + error * center) * SAFETY)
    return Evaluation(point, residuals, values[0], objective, violation, floor)


def _compute_floor(problem: Problem, W: Array, intercepts: Array) -> Array:
    """Return the loss that moving each coefficient by one unit in its last place can cause."""
    samples, y = problem.samples, problem.loss.offsets
    products = [abs(X) @ np.abs(w) for X, w in zip(samples.matrices, W.T, strict=True)]
    sizes = np.concatenate(products) + np.abs(intercepts).repeat(samples.sizes)
    means = samples.sum_tasks(samples.h**2 * y) / samples.h_norms**2
    variation = samples.bound_task_norms(samples.h * (y - means.repeat(samples.sizes)))
    limit = MAX_FLOOR_FRACTION * variation + gamma(8) * samples.bound_task_norms(samples.h * y)
    norms = np.minimum(gamma(2) * samples.bound_task_norms(samples.h * sizes), limit)
    return problem.loss.compute_floor(samples, norms + UNDERFLOW_NORM)


def _stack_parts(part_count: int, values: Sequence[Array]) -> Array:
    """Return a column per part, with that part's entries of all the vectors."""
    return np.concatenate([each.reshape(part_count, -1) for each in values], axis=1).T


def _sum_parts(part_count: int, values: Sequence[Array]) -> Array:
    if len(values[0]) == part_count:
        return sum(values[1:], values[0])
    return _stack_parts(part_count, values).sum(axis=0)


@np.errstate(all="ignore")
def bound_optimum(problem: Problem, evaluation: Evaluation, dual: DualPoint) -> Bound:
    """Bound each part's optimum from below. No loss or term is negative, so 0 always holds."""
    point, gradient, samples = evaluation.point, dual.gradient, problem.samples
    pairs = zip(problem.terms, dual.multipliers, strict=True)
    slopes = [_enclose_slope(term, multipliers, point.precision) for term, multipliers in pairs]
    mismatch = gradient.interval
    for slope in slopes:
        mismatch = mismatch if slope is None else mismatch.add(slope, -1.0)
    for task, basis in dual.bases.items():
        _check_subspace(problem, basis.subspace, task)
        is_square = basis.basis.rank == basis.subspace.matrix.shape[1]
        if not (is_square or _is_in_row_space(dual, slopes, basis.subspace, task)):
            return Bound(np.zeros(len(evaluation.floor)), {})
    steps = np.zeros(point.W.shape[1])
    if dual.bases:
        mismatch, steps = _cancel_mismatch(mismatch, dual.bases)
        gradient = gradient._replace(distance=gradient.distance + steps)

    minorants = _bound_minorants(problem, dual, slopes, mismatch, steps, point)
    scales, part_count = problem.loss.limit_scales(samples, gradient), len(evaluation.floor)
    for limit, _ in minorants:
        scales = np.minimum(scales, limit)
    if part_count < len(scales):
        scales = scales.reshape(part_count, -1).min(axis=1).repeat(len(scales) // part_count)
    residuals, loss = evaluation.residuals, evaluation.loss
    values = [problem.loss.bound_minorant(samples, residuals, loss, gradient, scales)]
    values += [value * scales for _, value in minorants]
    stacked = _stack_parts(part_count, values)
    bounds = bound_signed_sum(stacked, 3) * (1 - samples.weight_error - TERM_WEIGHT_ERROR)
    return Bound(np.where((bounds > 0) & (bounds < math.inf), bounds, 0.0), dual.bases)


def _cancel_mismatch(
    mismatch: Interval, bases: Mapping[int, VerifiedBasis]
) -> tuple[Interval, Array]:
    """Enclose the mismatch once each basis has cancelled it; and bound each task's correction."""
    center, radius = mismatch.center.copy(), mismatch.radius + np.zeros(mismatch.center.shape)
    steps = np.zeros(center.shape[1])
    for t, basis in bases.items():
        steps[t] = basis.bound_correction(Interval(center[:, t], radius[:, t]))
        radius[:, t] = (radius[:, t] + steps[t] * basis.subspace.influence) * SAFETY
        if (columns := basis.subspace.columns) is not None:
            center[columns, t] = radius[columns, t] = 0.0
    return Interval(center, radius), steps


def _bound_minorants(
    problem: Problem,
    dual: DualPoint,
    slopes: list[Interval | None],
    mismatch: Interval,
    steps: Array,
    point: Coefficients,
) -> list[Minorant]:
    """Return each term's minorant, with the mismatch added to the slopes of its owners."""
    minorants = []
    is_owned: np.bool_ | NDArray[np.bool_] = np.False_
    for index, (term, slope) in enumerate(zip(problem.terms, slopes, strict=True)):
        if isinstance(term, FunctionalBound):
            minorants.append(_bound_rows_minorant(term, index, dual, steps, point))
            continue
        owned = np.equal(dual.owners, index)
        if isinstance(term, TotalVariation):  # its slopes must sum to 0 in every task
            summed_count = sum(basis.subspace.columns is None for basis in dual.bases.values())
            owned = owned.all() & (summed_count == len(steps))
        if owned.ndim or owned:
            part = (
                Interval(mismatch.center * owned, mismatch.radius * owned)
                if owned.ndim
                else mismatch
            )
            slope, is_owned = part if slope is None else slope.add(part), is_owned | owned
        if slope is not None:
            minorants.append(term.bound_minorant(slope, point))
    if (
        is_owned is not np.True_
        and ((np.abs(mismatch.center) + mismatch.radius != 0) & ~is_owned).any()
    ):
        minorants.append(Minorant(0.0, np.zeros(len(steps))))  # the slopes cancel only at scale 0
    return minorants


def _enclose_slope(term: Term, multipliers: Multipliers, precision: Precision) -> Interval | None:
    if isinstance(term, FunctionalBound):
        return term.enclose_slope(multipliers, precision) if isinstance(multipliers, list) else None
    if not isinstance(multipliers, np.ndarray):
        return None
    if isinstance(term, TotalVariation):
        slope = -np.diff(multipliers, axis=0, prepend=0, append=0)
        return Interval(slope, gamma(1) * np.abs(slope))
    return Interval(multipliers, 0.0)


def _check_subspace(problem: Problem, subspace: Subspace, task: int) -> None:
    """Raise ValueError unless the subspace was built from this task's design and constraints."""
    samples = problem.samples
    has_design = subspace.samples is samples and (subspace.task == task or samples.is_shared)
    belongs = has_design or not subspace.uses_samples
    for index, rows, matrix, scale in subspace.constraints:
        term = problem.terms[index]
        belongs &= isinstance(term, FunctionalBound) and np.array_equal(term.get_rows(rows), matrix)
        belongs &= scale > 0
    if not belongs or task < 0:
        raise ValueError(f"the basis for task {task} belongs to another problem")


def _is_in_row_space(
    dual: DualPoint, slopes: list[Interval | None], subspace: Subspace, task: int
) -> bool:
    """Whether R is a combination of the rows of M: each slope is one, or is 0 on the subspace."""
    stacked = {each.term_index: each.rows for each in subspace.constraints}
    columns = slice(None) if subspace.columns is None else subspace.columns
    for index, (mu, slope) in enumerate(zip(dual.multipliers, slopes, strict=True)):
        if isinstance(mu, list):
            if not np.isin(mu[task].rows[mu[task].values != 0], stacked.get(index, [])).all():
                return False
        elif slope is not None and slope.center[columns, task].any():
            return False
    return subspace.uses_samples


def _bound_rows_minorant(
    term: FunctionalBound, index: int, dual: DualPoint, steps: Array, point: Coefficients
) -> Minorant:
    """Changing mu by at most `step` in norm lowers the value by step * ||bound + |F w + c|||."""
    multipliers, values = dual.multipliers[index], np.zeros((2, len(steps)))
    for t, w in enumerate(point.W.T):
        if isinstance(multipliers, list):
            values[0, t] = term.bound_value(multipliers[t], w, point.precision)
        for each in dual.bases[t].subspace.constraints if t in dual.bases else ():
            if each.term_index == index:
                center, radius = term.enclose_rows(each.rows, w, point.precision)
                norm = bound_norm(term.bound + np.abs(center) + radius)
                values[1, t] -= steps[t] * each.scale * norm
    return Minorant(1.0, bound_signed_sum(values, 0))
