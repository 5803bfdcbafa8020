"""Norms that tie coefficients to equal magnitudes, plus unweighted l1 and ridge terms.

They are the sorted l1 norm, the row maximum and the total variation. Soft-thresholding keeps their
ties and signs, so the prox of the sum is that of the norm followed by soft-thresholding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import TINY, Array
from cvxfqi.backends.native.accuracy import Accuracy
from cvxfqi.backends.native.kernels.scores import L1
from cvxfqi.backends.native.separable import build_separable
from cvxfqi.data.immutable import copy_with
from cvxfqi.data.linear_algebra import replace_zero_scales
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.fused import FusedLasso
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.ridge import ElasticNet, Ridge
from cvxfqi.penalties.row_max import RowMaxNorm
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.problem.regression import Regression

type ClusteringNorm = SortedL1Norm | RowMaxNorm | FusedLasso
CLUSTERING_NORMS = (SortedL1Norm, RowMaxNorm, FusedLasso)

FIXED_STEP_FACTOR = 1e-30  # a relative step so short that the prox leaves an entry at 0


class Clustering(NamedTuple):
    """2 weight norm(W) + 2 l1 ||W||_1 + ridge ||W||^2, on all rows or on a working set."""

    norm: ClusteringNorm
    weight: float
    l1: float
    ridge: float
    column_norms: Array  # (K,): the largest over the tasks
    # For the total variation on a working set: each row's index in a sequence of `length` rows,
    # in which one row of zeros stands for each gap.
    positions: Array | None = None
    length: int = 0

    @property
    def labels(self) -> None:
        """Each feature is a block."""

    @property
    def is_entrywise(self) -> bool:
        """All tasks have the same working set."""
        return False

    @property
    def is_sparse(self) -> bool:
        """Whether rows can stay at 0."""
        return self.l1 > 0 or not isinstance(self.norm, FusedLasso)

    def project(self, W: Array) -> Array:
        """A copy: there is no constraint."""
        return W.copy(order="C")

    def restrict(self, features: Array) -> Clustering:
        """The penalty on a working set, with the other rows at 0."""
        rows, norm = features[0], self.norm
        restricted = self._replace(column_norms=self.column_norms[rows])
        if isinstance(norm, SortedL1Norm):
            return restricted._replace(norm=copy_with(norm, weights=norm.weights[: len(rows)]))
        if isinstance(norm, RowMaxNorm):
            return restricted._replace(norm=norm.restrict_rows(rows))
        is_selected = np.zeros(len(self.column_norms), bool)
        is_selected[rows] = True
        counts = np.cumsum(is_selected | np.append(True, is_selected[:-1]))
        return restricted._replace(positions=counts[rows] - 1, length=counts[-1])

    def _embed(self, W: Array, fill: float = 0.0) -> Array:
        """W, transposed, as the norm takes it."""
        if self.positions is None:
            return W.T
        embedded = np.full((self.length, len(W)), fill)
        embedded[self.positions] = W.T
        return embedded

    def compute_value(self, W: Array) -> float:
        """The penalty at W."""
        norms = self.weight * self.norm.value(self._embed(W)) + self.l1 * np.abs(W).sum()
        return float(2 * norms + self.ridge * np.vdot(W, W))

    def limit_steps(self, curvatures: Array) -> Array:
        """Steps (K,) of at most 1 / curvatures that `apply_prox` can take."""
        curvatures = replace_zero_scales(curvatures)
        is_uniform = isinstance(self.norm, SortedL1Norm) or (
            self.l1 and type(self.norm) is FusedLasso
        )
        return 1 / (np.full(len(curvatures), curvatures.max()) if is_uniform else curvatures)

    def apply_prox(self, U: Array, steps: Array) -> Array:
        """The prox of half the norms; the ridge term is left to the gradient."""
        norm_steps = steps[0] * self.weight
        if not isinstance(self.norm, SortedL1Norm):
            norm_steps = self._embed(steps[None], FIXED_STEP_FACTOR * steps.min()) * self.weight
        W = self.norm.prox(self._embed(U), norm_steps)
        W = (W if self.positions is None else W[self.positions]).T
        return np.copysign(np.maximum(np.abs(W) - self.l1 * steps, 0), W) if self.l1 else W

    def compute_allowed_errors(self, accuracy: Accuracy) -> Array:
        """The error that each entry of the gradient may have, as a (T, K) matrix."""
        norm, size, task_count = self.norm, len(self.column_norms), len(accuracy.scales)
        # A dual norm adds up the errors of the entries that are tied.
        entry_weights: Array | float
        if isinstance(norm, SortedL1Norm):
            entry_weights = norm.weights.mean()
        elif isinstance(norm, FusedLasso):
            entry_weights = 1 / size
        else:
            entry_weights = norm.get_row_weights(size) / task_count
        weights = self.weight * entry_weights + self.l1
        scales = accuracy.scales[:, None]
        per_norm = accuracy.rounding[:, None] + np.where(weights, 0, accuracy.per_norm * scales)
        absolute = accuracy.absolute * scales + per_norm * self.column_norms + TINY
        return accuracy.relative * weights + absolute

    def score_blocks(
        self, G: Array, W: Array, accuracy: Accuracy, set_count: int
    ) -> tuple[Array, Array]:
        """How far a proximal gradient step moves each row, and whether the row is nonzero."""
        steps = self.limit_steps(self.column_norms**2 + self.ridge)
        errors = np.abs(self.apply_prox(W + steps * (G - self.ridge * W), steps) - W) / steps
        scores = (errors / self.compute_allowed_errors(accuracy)).max(axis=0)
        sizes = np.abs(G).sum(axis=0)  # they rank the rows that do not move
        scores = np.where(scores > 0, scores, sizes / (sizes.max() + TINY) - 1)
        return scores[None], (W.any(axis=0) | (not self.is_sparse))[None]


def is_clustering(penalties: Sequence[Penalty]) -> bool:
    """Whether these penalties add up to a `Clustering`."""
    others = [penalty for penalty in penalties if type(penalty) not in CLUSTERING_NORMS]
    return len(others) == len(penalties) - 1 and all(
        type(penalty) in (Ridge, ElasticNet)
        or (type(penalty) is L1Norm and penalty.weights is None)
        for penalty in others
    )


def build_clustering(problem: Regression) -> Clustering:
    """The problem's penalty, for whose terms `is_clustering` holds."""
    rest = build_separable(problem)
    ((weight, norm),) = [(w, p) for w, p in problem.terms if isinstance(p, CLUSTERING_NORMS)]
    column_norms = problem.loss.column_norms().max(axis=1)
    return Clustering(norm, weight / 2, float(rest.table[L1, 0, 0]), rest.ridge, column_norms)
