"""The trace norm: the sum of the singular values of diag(weights) W."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg.lapack import dsyevd

from cvxfqi.arrays import EPS, Array
from cvxfqi.data.immutable import immutable
from cvxfqi.data.linear_algebra import compute_svd
from cvxfqi.momentum import RestartedMomentum
from cvxfqi.penalties.protocols import Step
from cvxfqi.penalties.weighted import WeightedNorm

if TYPE_CHECKING:
    import cvxpy as cp

MAX_ITERATION_COUNT = 20_000
# Above this relative squared threshold, the Gram matrix gives the kept values to 12 digits.
MIN_GRAM_THRESHOLD = 1e-4


@immutable
class TraceNorm(WeightedNorm):
    """The sum of the singular values of diag(weights) W."""

    formula = "||W||_*"
    latex = r"\lVert W \rVert_*"
    family = "trace_norm"
    cone = "semidefinite"

    def expression(self, W: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.normNuc(self.build_weighted_expression(W))

    def value(self, W: Array) -> float:
        return float(np.linalg.svd(self.apply_weights(W), compute_uv=False).sum())

    def prox(self, V: Array, step: Step) -> Array:
        """Soft-thresholding of the singular values.

        With weights, projected gradient on the dual: W = V - step * diag(weights) S, ||S||_2 <= 1.
        That ends after one pass for the steps that `row_steps` gives.
        """
        if self.weights is None:
            return shrink_singular_values(V, step)
        weights = self.weights[:, None]
        largest = float(np.max(step * weights**2))
        if largest == 0:
            return V.copy()
        fraction = step * weights**2 / largest
        S = extrapolated = np.zeros_like(V)
        momentum = RestartedMomentum()
        for _ in range(MAX_ITERATION_COUNT):
            point = weights * V + (1 - fraction) * extrapolated
            low_rank = shrink_singular_values(point, largest)
            S, previous = point - low_rank, S
            if np.abs((1 - fraction) * (S - extrapolated)).max() <= 16 * EPS * np.abs(point).max():
                break
            momentum.advance(restart=np.vdot(extrapolated - S, S - previous) > 0)
            extrapolated = momentum.extrapolate(S, previous)
        return np.where(weights > 0, self.divide_by_weights(low_rank), V)

    def dual_norm(self, G: Array) -> float:
        """The largest singular value of diag(1 / weights) G."""
        G = self.divide_by_weights(G)
        scale = np.abs(G).max()
        if scale == 0:
            return 0.0
        G = (G if G.shape[0] >= G.shape[1] else G.T) / scale
        return float(scale * np.sqrt(np.linalg.eigvalsh(G.T @ G)[-1]))

    def row_steps(self, steps: Array) -> Step:
        if self.weights is None or not self.weights.any():
            return float(steps.min())
        penalised = self.weights > 0
        common = (steps * self.weights**2)[penalised].min()
        return np.divide(common, self.weights**2, out=steps.copy(), where=penalised)[:, None]


def shrink_singular_values(V: Array, threshold: Step) -> Array:
    """U max(s - threshold, 0) V', of exactly that rank."""
    if V.shape[0] < V.shape[1]:
        return shrink_singular_values(V.T, threshold).T
    gram = V.T @ V
    failed = True
    if threshold * threshold > MIN_GRAM_THRESHOLD * gram.trace():
        squares, vectors, failed = dsyevd(gram.T, lower=True, overwrite_a=True)
    if failed:
        _, s, Vt = compute_svd(V)
        squares, vectors = s[::-1] ** 2, Vt[::-1].T
    first = squares.searchsorted(threshold * threshold, "right")
    kept = vectors[:, first:].T
    # Mixing V's columns keeps each row's relative accuracy, and a zero row stays zero.
    return ((kept.T * (1 - threshold / np.sqrt(squares[first:]))) @ (kept @ V.T)).T
