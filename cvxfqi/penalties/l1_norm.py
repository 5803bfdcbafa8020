"""The lasso's penalty: sum over j, t of weights_j * |W_jt|."""

from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.immutable import immutable
from cvxfqi.penalties.protocols import Step
from cvxfqi.penalties.weighted import RowSeparableNorm

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class L1Norm(RowSeparableNorm):
    """sum over j, t of weights_j * |W_jt|."""

    formula = "||W||_1"
    latex = r"\lVert W \rVert_1"
    family = "lasso"
    cone = "quadratic"
    is_task_separable = True

    def expression(self, W: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.norm1(self.build_weighted_expression(W))

    def value(self, W: Array) -> float:
        return float(self.apply_weights(np.abs(W)).sum())

    def prox(self, V: Array, step: Step) -> Array:
        """Soft-thresholding: each entry moves step * weight toward 0, and stops there."""
        threshold = step * self.get_row_weights(len(V))[:, None]
        return V - np.clip(V, -threshold, threshold)

    def dual_norm(self, G: Array) -> float:
        """max over j, t of |G_jt| / weights_j."""
        return float(self.divide_by_weights(np.abs(G)).max())
