"""Ridge, ||W||_F^2, and the elastic net."""

from typing import TYPE_CHECKING, Self

import numpy as np

from cvxfqi.arrays import Array, validate_nonnegative_number
from cvxfqi.data.immutable import immutable, set_attributes
from cvxfqi.errors import InputError
from cvxfqi.penalties.analysed import AnalysedPenalty, TermDual
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.protocols import Shape, Step

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class Ridge(AnalysedPenalty):
    """The sum of the squares of W."""

    formula = "||W||^2"
    latex = r"\lVert W \rVert_F^2"
    cone = "quadratic"
    degree: float | None = 2
    is_task_separable = True

    def expression(self, W: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.sum_squares(W)

    def value(self, W: Array) -> float:
        return float(np.vdot(W, W))

    def prox(self, V: Array, step: Step) -> Array:
        return V / (1 + 2 * step)

    def conjugate(self, G: Array) -> float:
        return self.value(G) / 4

    def lam_max(self, G: Array) -> float:
        return np.inf if G.any() else 0.0

    def subgradient(self, W: Array, G: Array, weight: float) -> TermDual:
        """The gradient at W, whatever G is."""
        return TermDual(2 * weight * W)

    def row_steps(self, steps: Array) -> Array:
        return steps[:, None]

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> float:
        return max_value**0.5

    def get_row_blocks(self, d: int) -> Array:
        return np.arange(d)

    def restrict_rows(self, rows: Array) -> Self:
        return self


@immutable
class ElasticNet(Ridge):
    """l1_ratio * ||W||_1 + (1 - l1_ratio) / 2 * ||W||_F^2, as in scikit-learn and glmnet."""

    degree = None
    l1_ratio: float

    def __init__(self, l1_ratio: float = 0.5) -> None:
        r = validate_l1_ratio(l1_ratio)
        set_attributes(
            self,
            l1_ratio=r,
            formula=f"({r:g} * ||W||_1 + {(1 - r) / 2:g} * ||W||^2)",
            latex=rf"({r:g}\,{L1Norm.latex} + {(1 - r) / 2:g}\,{Ridge.latex})",
        )

    def expression(self, W: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return self.l1_ratio * cp.norm1(W) + (1 - self.l1_ratio) / 2 * cp.sum_squares(W)

    def value(self, W: Array) -> float:
        return float(self.l1_ratio * np.abs(W).sum() + (1 - self.l1_ratio) / 2 * np.vdot(W, W))

    def prox(self, V: Array, step: Step) -> Array:
        return L1Norm().prox(V, step * self.l1_ratio) / (1 + step * (1 - self.l1_ratio))

    def dual_norm(self, G: Array) -> float:
        """max |G_jt| if l1_ratio is 1; otherwise 0, since the conjugate is finite everywhere."""
        return float(np.abs(G).max()) if self.l1_ratio == 1 else 0.0

    def conjugate(self, G: Array) -> float:
        """||soft_threshold(G, l1_ratio)||^2 / (2 (1 - l1_ratio)), within the domain."""
        if self.l1_ratio == 1:
            return 0.0
        excess = L1Norm().prox(G, self.l1_ratio)
        return float(np.vdot(excess, excess)) / (2 * (1 - self.l1_ratio))

    def lam_max(self, G: Array) -> float:
        return float(np.abs(G).max()) / self.l1_ratio if self.l1_ratio else super().lam_max(G)

    def subgradient(self, W: Array, G: Array, weight: float) -> TermDual:
        smooth = weight * (1 - self.l1_ratio) * W
        return TermDual(
            smooth + L1Norm().subgradient(W, G - smooth, weight * self.l1_ratio).gradient
        )

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> float:
        r = self.l1_ratio
        return min(
            max_value / r if r else np.inf, (max_value / (1 - r)) ** 0.5 if r < 1 else np.inf
        )


def validate_l1_ratio(l1_ratio: float) -> float:
    """A number from 0 to 1."""
    ratio = validate_nonnegative_number(l1_ratio, "l1_ratio")
    if ratio > 1:
        raise InputError(f"l1_ratio is {ratio:g}; it must be between 0 and 1")
    return ratio
