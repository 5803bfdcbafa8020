"""The l1/l-infinity norm: sum over rows j of weights_j * max over t of |W_jt|."""

from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.immutable import immutable
from cvxfqi.penalties.protocols import Step
from cvxfqi.penalties.weighted import RowSeparableNorm

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class RowMaxNorm(RowSeparableNorm):
    """sum over j of weights_j * max over t of |W_jt|."""

    formula = "||W||_inf,1"
    latex = r"\lVert W \rVert_{\infty,1}"
    cone = "quadratic"

    def expression(self, W: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.sum(cp.max(cp.abs(self.build_weighted_expression(W)), axis=1))

    def value(self, W: Array) -> float:
        return float(self.apply_weights(np.abs(W).max(axis=1)).sum())

    def prox(self, V: Array, step: Step) -> Array:
        """Clip each row at the threshold that reduces its l1 norm by step * weight, or at 0."""
        removed = step * self.get_row_weights(len(V))[:, None]
        partial_sums = np.sort(np.abs(V), axis=1)[:, ::-1].cumsum(axis=1)
        candidates = (partial_sums - removed) / np.arange(1, V.shape[1] + 1)
        threshold = candidates.max(axis=1, keepdims=True, initial=0)
        return np.clip(V, -threshold, threshold) + 0.0

    def dual_norm(self, G: Array) -> float:
        """max over j of ||G[j, :]||_1 / weights_j."""
        return float(self.divide_by_weights(np.abs(G).sum(axis=1)).max())
