"""The group lasso with overlap (Jacob, Obozinski and Vert, 2009): the support is a union of groups.

With z_j the sum of eta_g over the groups that hold row j, the norm is also the minimum over
eta >= 0 of (sum_j ||W_j||^2 / z_j + sum_g weights_g^2 eta_g) / 2. Value and prox use that form.
"""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cvxfqi.arrays import EPS, Array, validate_nonnegative_array
from cvxfqi.compilation import compile_kernel
from cvxfqi.data.immutable import immutable, set_attributes
from cvxfqi.errors import InputError
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.group_norm import GroupNorm, validate_indices
from cvxfqi.penalties.protocols import Items, Shape, Step

if TYPE_CHECKING:
    import cvxpy as cp

MAX_SWEEP_COUNT, MAX_NEWTON_STEP_COUNT = 2000, 50
SWEEP_TOLERANCE = 1e-14  # on the relative change of eta: a few dozen rounding errors
VALUE_TOLERANCE = 1e-11  # on the relative duality gap of a value: well below any solve's tol


@immutable
class OverlappingGroupNorm(AnalysedPenalty):
    """The least sum_g weights_g ||V_g||_F over parts V_g that are 0 outside group g and sum to W.

    `groups` is a list of lists of row indices, which together hold every row.
    """

    has_direct_prox = False
    formula = "||W||_overlap"
    latex = r"\lVert W \rVert_{\mathrm{overlap}}"
    cone = "second-order"
    degree = 1

    weights: Array
    # The parts, stacked: row k of the stack is a copy of row rows[k] of W.
    rows: Array
    starts: Array  # of each group in the stack
    stacked: GroupNorm

    def __init__(self, groups: Collection[Iterable[int]], weights: ArrayLike | None = None) -> None:
        if not hasattr(groups, "__len__") or not len(groups):
            raise InputError("groups must be a list of lists of row indices")
        members = [np.unique(validate_indices(g, f"groups[{i}]")) for i, g in enumerate(groups)]
        weights = np.ones(len(members)) if weights is None else weights
        weights = validate_nonnegative_array(weights, "weights")
        if weights.shape != (len(members),) or not weights.all():
            raise InputError(f"weights must be {len(members)} positive numbers, one per group")
        sizes = [len(rows) for rows in members]
        set_attributes(
            self,
            weights=weights,
            rows=np.concatenate(members),
            starts=np.cumsum([0, *sizes]),
            stacked=GroupNorm(np.repeat(np.arange(len(members)), sizes), weights),
        )

    @property
    def groups(self) -> list[Array]:
        """The rows of each group."""
        return np.split(self.rows, self.starts[1:-1])

    def check_shape(self, shape: Shape) -> None:
        if self.rows.max() >= shape[0]:
            raise InputError(f"groups holds feature {self.rows.max()} but X has only {shape[0]}")
        if len(missing := np.setdiff1d(np.arange(shape[0]), self.rows)):
            raise InputError(f"groups leaves out feature {missing[0]}; every feature needs a group")

    def expression(self, W: cp.Expression) -> Items:
        import cvxpy as cp

        count = len(self.rows)
        parts = cp.Variable((count, W.shape[1]))
        summation = sp.csr_array((np.ones(count), (self.rows, np.arange(count))))
        return [self.stacked.expression(parts), summation @ parts == W]

    def _minimise_variational_form(self, V: Array, steps: Array) -> tuple[Array, Array]:
        squares = np.einsum("jt,jt->j", V, V)
        descend = compile_kernel(_run_coordinate_descent, error_model="numpy")
        return descend(squares, steps, self.rows, self.starts, self.weights)

    def find_group_scales(self, W: Array) -> Array:
        """The eta that minimises the variational form at W."""
        return self._minimise_variational_form(W, np.zeros(len(W)))[0]

    def value(self, W: Array) -> float:
        eta, z = self._minimise_variational_form(W, np.zeros(len(W)))
        G = W / np.where(z > 0, z, 1.0)[:, None]
        inner_product = float(np.vdot(G, W))
        upper = (inner_product + float(self.weights**2 @ eta)) / 2
        if upper * self.dual_norm(G) <= inner_product * (1 + VALUE_TOLERANCE):
            return upper
        return min(upper, super().value(W))  # descent stalls where groups nearly tie

    def prox(self, V: Array, step: Step) -> Array:
        """Row j is scaled by z_j / (z_j + step), which is exactly 0 outside the active groups."""
        if not np.any(step):
            return V.copy()
        steps = np.ones(len(V)) * np.ravel(step)
        z = self._minimise_variational_form(V, steps)[1]
        return V * (z / (z + steps))[:, None] + 0.0

    def dual_norm(self, G: Array) -> float:
        """max over g of ||G[g, :]||_F / weights_g."""
        return self.stacked.dual_norm(G[self.rows])

    def row_steps(self, steps: Array) -> Array:
        return steps[:, None]

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> Array:
        bounds = np.zeros(shape[0])
        np.maximum.at(bounds, self.rows, max_value / self.stacked.get_row_weights(len(self.rows)))
        return bounds


def _run_coordinate_descent(
    squares: Array, steps: Array, rows: Array, starts: Array, weights: Array
) -> tuple[Array, Array]:
    """Coordinate descent on sum_j squares_j / (z_j + steps_j) + weights^2 . eta; (eta, z)."""
    eta, z = np.zeros(len(weights)), np.zeros(len(squares))
    others = np.empty(len(squares))
    for _ in range(MAX_SWEEP_COUNT):
        change = 0.0
        for g, weight in enumerate(weights):
            group, x = rows[starts[g] : starts[g + 1]], 0.0
            for j in group:
                others[j] = max(z[j] - eta[g], 0.0) + steps[j]
                x = max(x, np.sqrt(squares[j]) / weight - others[j])
            # Newton's method on the concave 1 / sqrt(squared_norm) = 1 / weight; x increases.
            for _ in range(MAX_NEWTON_STEP_COUNT):
                squared_norm, slope = 0.0, 0.0
                for j in group:
                    if squares[j] > 0:
                        part = squares[j] / (others[j] + x) ** 2
                        squared_norm, slope = squared_norm + part, slope + part / (others[j] + x)
                if not np.sqrt(squared_norm) > weight * (1 + 4 * EPS):
                    break
                x += squared_norm / slope * (np.sqrt(squared_norm) / weight - 1)
            for j in group:
                if squares[j] > 0:
                    change = max(change, abs(x - eta[g]) / (others[j] + max(x, eta[g])))
                z[j] = max(z[j] - eta[g], 0.0) + x
            eta[g] = x
        z[:] = 0  # recomputed, so that it is exactly 0 on rows with no active group
        for g in range(len(eta)):
            for j in rows[starts[g] : starts[g + 1]]:
                z[j] += eta[g]
        if change <= SWEEP_TOLERANCE:
            break
    return eta, z
