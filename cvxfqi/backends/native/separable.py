"""Any sum of l1, ridge, box and group terms, as one penalty:

    2 sum_jt l1_j |W_jt| + ridge ||W||^2 + 2 sum_g group_weights_g ||W_g||,   lower <= W <= upper

Coefficients are transposed throughout the engine: a row per task.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.native.accuracy import Accuracy
from cvxfqi.backends.native.compiled import run_kernel
from cvxfqi.backends.native.kernels.scores import (
    L1,
    LOWER,
    NORM_WEIGHT,
    UNPENALISED_NORM,
    UPPER,
    fill_allowed_errors,
    score_entries,
    score_groups,
)
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.box import Box, NonNegative
from cvxfqi.penalties.group_norm import GroupNorm
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.ridge import ElasticNet, Ridge
from cvxfqi.penalties.sparse_group import SparseGroupNorm
from cvxfqi.problem.regression import Regression

SEPARABLE_PENALTIES = (L1Norm, Ridge, ElasticNet, Box, NonNegative, GroupNorm, SparseGroupNorm)


class Separable(NamedTuple):
    """The penalty on all rows, or on a working set.

    `table` is (5, 1 or T, K). It stacks l1, the two bounds, the sum of a row's l1 and group
    weights, and ||Z_j|| where that sum and the ridge are 0.
    """

    table: Array
    ridge: float
    has_bounds: bool
    labels: Array | None  # (K,): each row's group; ascending on a working set
    group_weights: Array

    @property
    def is_entrywise(self) -> bool:
        """Whether there is no group term, so that the tasks are independent."""
        return self.labels is None

    @property
    def is_sparse(self) -> bool:
        """Whether any row has an l1 or group weight."""
        return bool(self.table[NORM_WEIGHT].any())

    def project(self, W: Array) -> Array:
        """The nearest feasible point."""
        if not self.has_bounds:
            return W.copy()
        return np.minimum(np.maximum(W, self.table[LOWER]), self.table[UPPER], order="C")

    def compute_value(self, W: Array) -> float:
        """The penalty at a feasible W."""
        value = 2 * float((self.table[L1] * np.abs(W)).sum())
        if self.labels is not None:
            value += 2 * float(self.group_weights @ self.compute_group_norms(W))
        return value + self.ridge * float(np.vdot(W, W)) if self.ridge else value

    def compute_group_norms(self, W: Array) -> Array:
        """||W_g|| for each group."""
        assert self.labels is not None
        return np.sqrt(np.bincount(self.labels, (W * W).sum(axis=0)))

    def restrict(self, features: Array) -> Separable:
        """The penalty on a working set, in which each group's rows are adjacent."""
        labels, group_weights = self.labels, self.group_weights
        if labels is not None:
            labels = labels[features[0]]
            is_first = np.ones(len(labels), bool)
            is_first[1:] = labels[1:] != labels[:-1]
            labels, group_weights = is_first.cumsum() - 1, group_weights[labels[is_first]]
        table = take_features(self.table, features)
        return Separable(table, self.ridge, self.has_bounds, labels, group_weights)

    def compute_allowed_errors(self, accuracy: Accuracy) -> Array:
        """The error that each entry of the gradient may have, as a (T, K) matrix."""
        allowed = np.empty((len(accuracy.scales), self.table.shape[2]))
        run_kernel(fill_allowed_errors, allowed.size, self.table, accuracy[:5], allowed)
        return allowed

    def score_blocks(
        self, G: Array, W: Array, accuracy: Accuracy, set_count: int
    ) -> tuple[Array, Array]:
        """Each block's optimality error over the allowed one, and whether it is in the support."""
        shape = set_count, W.shape[1] if self.labels is None else len(self.group_weights)
        scores, is_support = np.empty(shape), np.zeros(shape, bool)
        arguments = G, W, self.table, self.ridge, accuracy[:5], scores, is_support
        if self.labels is None:
            run_kernel(score_entries, W.size, *arguments)
        else:
            run_kernel(score_groups, W.size, *arguments, self.labels, self.group_weights)
        return scores, is_support


def take_features(array: Array, features: Array) -> Array:
    """array[..., t, features[t]] for each t, where either may have one row for all tasks."""
    if len(features) == 1:
        return array.take(features[0], axis=-1)
    *stack_shape, row_count, d = array.shape
    indices = features if row_count == 1 else features + np.arange(0, row_count * d, d)[:, None]
    return array.reshape(*stack_shape, -1).take(indices, axis=-1)


def list_group_norms(penalties: Sequence[Penalty]) -> list[GroupNorm]:
    """The group norms in these penalties."""
    parts = [p.group_norm if isinstance(p, SparseGroupNorm) else p for p in penalties]
    return [part for part in parts if isinstance(part, GroupNorm)]


def is_separable(penalties: Sequence[Penalty], d: int) -> bool:
    """Whether these penalties add up to a `Separable`."""
    if not all(type(penalty) in SEPARABLE_PENALTIES for penalty in penalties):
        return False
    if len(penalties) < 2:
        return True
    partitions = [norm.get_row_blocks(d) for norm in list_group_norms(penalties)]
    return all(np.array_equal(partitions[0], other) for other in partitions[1:])


def build_separable(problem: Regression) -> Separable:
    """The problem's penalty, for whose terms `is_separable` holds."""
    (d, task_count), designs = problem.shape, problem.loss.distinct_designs
    table, ridge, labels, boxes = np.zeros((5, 1, d)), 0.0, None, []
    l1, row_weights = table[L1, 0], table[NORM_WEIGHT, 0]
    for weight, penalty in problem.terms:
        if isinstance(penalty, Box):
            boxes.append(penalty)
        elif isinstance(penalty, L1Norm):
            l1 += weight / 2 if penalty.weights is None else weight / 2 * penalty.weights
        elif isinstance(penalty, ElasticNet | SparseGroupNorm):
            l1 += weight / 2 * penalty.l1_ratio
            weight *= 1 - penalty.l1_ratio
        if isinstance(penalty, Ridge):
            ridge += weight / 2 if isinstance(penalty, ElasticNet) else weight
        for norm in list_group_norms([penalty]):
            row_weights += weight / 2 * norm.get_row_weights(d)
            labels = norm.get_row_blocks(d).astype(np.intp)

    group_weights = np.zeros(0 if labels is None else labels.max() + 1)
    if labels is not None:
        group_weights[labels] = row_weights
    row_weights += l1
    if len(group_weights) == d and task_count == 1:  # the norm of one entry is its magnitude
        l1[:], labels = row_weights, None
    has_unpenalised_rows = not ridge and not row_weights.all()
    if (has_unpenalised_rows and len(designs) > 1) or not all(b.is_task_separable for b in boxes):
        table = table.repeat(task_count, axis=1)
    if has_unpenalised_rows:
        table[UNPENALISED_NORM] = np.array([Z.norms for Z in designs]) * (row_weights == 0)
    table[LOWER], table[UPPER] = -np.inf, np.inf
    for box in boxes:
        table[LOWER] = np.maximum(table[LOWER], box.lower.T)
        table[UPPER] = np.minimum(table[UPPER], box.upper.T)
    return Separable(table, ridge, bool(boxes), labels, group_weights)
