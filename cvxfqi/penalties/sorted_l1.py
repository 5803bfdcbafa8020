"""The sorted l1 norm of SLOPE and OSCAR: sum over j of weights_j * (the j-th largest |w|)."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, validate_nonnegative_array
from cvxfqi.data.immutable import immutable, set_attributes
from cvxfqi.errors import InputError
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.protocols import Shape, Step

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class SortedL1Norm(AnalysedPenalty):
    """sum over tasks t and ranks j of weights_j * (the j-th largest entry of |w_t|).

    `weights` has one entry per feature. It is non-increasing and non-negative, and not all 0.
    """

    formula = "||W||_sorted"
    latex = r"\lVert W \rVert_{\mathrm{sorted}}"
    cone = "quadratic"
    degree = 1
    is_task_separable = True

    weights: Array

    def __init__(self, weights: ArrayLike) -> None:
        vector = validate_nonnegative_array(weights, "weights")
        if vector.ndim != 1 or not vector.any():
            raise InputError("weights must be a vector with at least one positive entry")
        for j in np.flatnonzero(np.diff(vector) > 0)[:1]:
            raise InputError(f"weights must not increase, but weights[{j + 1}] > weights[{j}]")
        set_attributes(self, weights=vector.copy())

    def check_shape(self, shape: Shape) -> None:
        if len(self.weights) != shape[0]:
            raise InputError(f"weights has {len(self.weights)} entries for {shape[0]} features")

    def get_solver_options(self) -> dict[str, object]:
        return {"weights": self.weights}

    def expression(self, W: cp.Expression) -> list[cp.Expression]:
        import cvxpy as cp

        return [cp.dotsort(cp.abs(W[:, t]), self.weights) for t in range(W.shape[1])]

    def value(self, W: Array) -> float:
        return float(np.sum(self.weights @ _sort_magnitudes(W)))

    def prox(self, V: Array, step: Step) -> Array:
        """Subtract step * weights from the sorted magnitudes, make them monotone, and clip at 0."""
        from scipy.optimize import isotonic_regression

        W = np.zeros(V.shape)
        for w, v in zip(W.T, V.T, strict=True):
            order = np.argsort(-np.abs(v))
            shifted = np.abs(v[order]) - step * self.weights
            w[order] = np.maximum(isotonic_regression(shifted, increasing=False).x, 0)
        return np.sign(V) * W

    def dual_norm(self, G: Array) -> float:
        """max over k and t of (the sum of the k largest |G_jt|) / (the sum of k weights)."""
        return float(np.max(_sort_magnitudes(G).cumsum(axis=0) / self.weights.cumsum()[:, None]))

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> float:
        return max_value / self.weights[0]


def _sort_magnitudes(W: Array) -> Array:
    return np.sort(np.abs(W), axis=0)[::-1]
