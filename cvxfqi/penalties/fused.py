"""The fused lasso's penalty: the total variation of each column of W along the features."""

from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.compilation import compile_kernel
from cvxfqi.data.immutable import immutable
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.protocols import Shape, Step

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class FusedLasso(AnalysedPenalty):
    """sum over j, t of |W[j + 1, t] - W[j, t]|. Add an L1Norm for runs of zeros too."""

    formula = "||diff(W)||_1"
    latex = r"\sum_j \lVert W_{j+1} - W_j \rVert_1"
    cone = "quadratic"
    degree = 1
    is_task_separable = True

    def expression(self, W: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.norm1(W[1:] - W[:-1]) if W.shape[0] > 1 else cp.Constant(0.0)

    def value(self, W: Array) -> float:
        return float(np.abs(np.diff(W, axis=0)).sum())

    def prox(self, V: Array, step: Step) -> Array:
        """Exact, with neighbours that fuse exactly equal."""
        if not np.any(step):
            return V.copy()
        weights = np.ones(len(V)) / np.ravel(step)
        return compile_kernel(_denoise_total_variation)(
            np.ascontiguousarray(V.T, dtype=float), weights
        ).T

    def free_directions(self, shape: Shape) -> Array:
        return np.ones((shape[0], 1))

    def dual_norm(self, G: Array) -> float:
        """The largest partial sum of a column, for columns that sum to 0."""
        return float(np.abs(np.cumsum(G[:-1], axis=0)).max(initial=0))

    def row_steps(self, steps: Array) -> Array:
        return steps[:, None]


def _denoise_total_variation(signals: Array, weights: Array) -> Array:
    """For each row v: argmin of sum_j weights_j (w_j - v_j)^2 / 2 + sum_j |w_{j+1} - w_j|.

    The partial sums of weights * (v - w) stay within [-1, 1]. A run of equal w grows while some
    value keeps them there, and then ends where the violated limit was last tight.
    """
    out = np.empty_like(signals)
    d = len(weights)
    for v, w in zip(signals, out):  # noqa: B905 (Numba's zip has no `strict`)
        start, start_sum = 0, 0.0
        while start < d:
            weight_sum, total, low, high, low_end, high_end = (
                0.0,
                start_sum,
                -np.inf,
                np.inf,
                start,
                start,
            )
            for j in range(start, d):
                weight_sum, total = weight_sum + weights[j], total + weights[j] * v[j]
                slack = 1.0 if j < d - 1 else 0.0
                lower, upper = (total - slack) / weight_sum, (total + slack) / weight_sum
                if upper < low:
                    run_value, end, start_sum = low, low_end, 1.0
                    break
                if lower > high:
                    run_value, end, start_sum = high, high_end, -1.0
                    break
                if lower >= low:
                    low, low_end = lower, j
                if upper <= high:
                    high, high_end = upper, j
                run_value, end = lower, j
            w[start : end + 1] = run_value
            start = end + 1
    return out
