"""How far each entry or group is from its optimality condition, in units of the error allowed.

G = Z'theta and W are (T, K). `table` and `ridge` are as in `Separable`, and `accuracy` is the first
five fields of `Accuracy`. A score is negative if the condition holds with a margin.
"""

import math

import numpy as np

from cvxfqi.arrays import TINY, Array

type AccuracyFields = tuple[float, float, float, Array, Array]

L1, LOWER, UPPER, NORM_WEIGHT, UNPENALISED_NORM = range(5)  # the indices in a table
LEAST_SCORE = -1e300  # of an entry that cannot move; finite, so that it ranks above -inf


def _compute_error(slope: float, w: float, l1: float, lower: float, upper: float) -> float:
    """How fast the objective falls in the better feasible direction of one entry."""
    upward = slope - (l1 if w >= 0 else -l1)
    downward = -slope - (l1 if w <= 0 else -l1)
    return max(upward if w < upper else -math.inf, downward if w > lower else -math.inf)


def _fill_task_errors(table: Array, accuracy: AccuracyFields, t: int, out: Array) -> None:
    (relative, absolute, per_norm, scales, rounding), row = accuracy, t % table.shape[1]
    weights, norms = table[NORM_WEIGHT, row], table[UNPENALISED_NORM, row]
    absolute, per_norm = absolute * scales[t] + TINY, per_norm * scales[t] + rounding[t]
    for j in range(len(out)):
        out[j] = relative * weights[j] + absolute + per_norm * norms[j]


def fill_allowed_errors(table: Array, accuracy: AccuracyFields, out: Array) -> None:
    """Set `out` to the error that each entry of G may have."""
    for t in range(len(out)):
        _fill_task_errors(table, accuracy, t, out[t])


def score_entries(
    G: Array, W: Array, table: Array, ridge: float, accuracy: AccuracyFields, scores: Array,
    is_support: Array,
) -> None:  # fmt: skip
    """Set each entry's score, and mark those that are neither 0 nor at a bound.

    If `scores` has one row for several tasks, it gets their largest score.
    """
    allowed = np.empty(W.shape[1])
    for t in range(len(W)):
        g, w, row, is_first = G[t], W[t], t % table.shape[1], t < len(scores)
        l1, lower, upper = table[L1, row], table[LOWER, row], table[UPPER, row]
        score, support = scores[t % len(scores)], is_support[t % len(scores)]
        _fill_task_errors(table, accuracy, t, allowed)
        for j in range(len(w)):
            error = _compute_error(g[j] - ridge * w[j], w[j], l1[j], lower[j], upper[j])
            score[j] = max(LEAST_SCORE if is_first else score[j], error / allowed[j])
        for j in range(len(w)):
            support[j] |= (w[j] != 0) & (w[j] < upper[j]) & (w[j] > lower[j])


def score_groups(
    G: Array, W: Array, table: Array, ridge: float, accuracy: AccuracyFields, scores: Array,
    is_support: Array, labels: Array, group_weights: Array,
) -> None:  # fmt: skip
    """Set each group's score, and mark the nonzero groups. `labels` gives each row's group."""
    d = W.shape[1]
    by_row, by_group = np.zeros((5, d)), np.zeros((3, len(group_weights)))
    squares, shrinkage, errors = by_row[0], by_row[1], by_row[2]
    allowed, row_allowed = by_row[3], by_row[4]
    for t in range(len(W)):
        for j in range(d):
            squares[j] += W[t, j] * W[t, j]
    for j in range(d):
        by_group[0, labels[j]] += squares[j]
    for j in range(d):
        square = by_group[0, labels[j]]
        shrinkage[j] = ridge + (group_weights[labels[j]] / math.sqrt(square) if square else 0.0)
    for t in range(len(W)):
        g, w, row = G[t], W[t], t % table.shape[1]
        l1, lower, upper = table[L1, row], table[LOWER, row], table[UPPER, row]
        _fill_task_errors(table, accuracy, t, allowed)
        for j in range(d):
            error = _compute_error(g[j] - shrinkage[j] * w[j], w[j], l1[j], lower[j], upper[j])
            errors[j] += max(error, 0.0) ** 2
        for j in range(d):
            row_allowed[j] = max(row_allowed[j], allowed[j])
    for j in range(d):
        by_group[1, labels[j]] += errors[j]
        by_group[2, labels[j]] = max(by_group[2, labels[j]], row_allowed[j])
    for group in range(len(group_weights)):
        is_support[0, group] = by_group[0, group] > 0
        radius = 0.0 if is_support[0, group] else group_weights[group]
        scores[0, group] = (math.sqrt(by_group[1, group]) - radius) / by_group[2, group]


def summarise_scores(
    scores: Array, is_support: Array, is_selected: Array
) -> tuple[float, int, int, int]:
    """The largest score, and three counts, each the largest over the rows of `scores`.

    They count the support, the unselected support, and the other unselected scores above 1. The
    support's scores are then set to infinity.
    """
    largest, support_count, missing_count, violator_count = 0.0, 0, 0, 0
    for p in range(len(scores)):
        score, support, selected = scores[p], is_support[p], is_selected[p]
        supported = missing = violators = 0
        for j in range(len(score)):
            if support[j] or score[j] > 1:
                largest = max(largest, score[j])
                supported += int(support[j])
                missing += int(support[j] and not selected[j])
                violators += int(not (support[j] or selected[j]))
                score[j] = math.inf if support[j] else score[j]
        support_count, missing_count = max(support_count, supported), max(missing_count, missing)
        violator_count = max(violator_count, violators)
    return largest, support_count, missing_count, violator_count
