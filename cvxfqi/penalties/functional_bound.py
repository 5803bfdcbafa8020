"""The constraint |phi . w + c| <= bound, for every row (phi, c) of a set and every column w of W.

Its conjugate at G = F'mu is at most bound * ||mu||_1 - c . mu, for any such multipliers mu.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import EPS, Array, validate_finite_array, validate_nonnegative_number
from cvxfqi.conic.feasibility import check_bound_feasibility
from cvxfqi.conic.projection import project_onto_bound
from cvxfqi.data.feature_sets import NO_ROWS, FeatureMatrix, FeatureOracle, FeatureSet, Oracle
from cvxfqi.data.immutable import copy_with, immutable, set_attributes
from cvxfqi.data.labels import get_labels
from cvxfqi.data.matrices import Matrix, MatrixLike
from cvxfqi.errors import InputError, UnsupportedError
from cvxfqi.penalties.analysed import AnalysedPenalty, Multipliers, TermDual
from cvxfqi.penalties.protocols import Items, Shape, Step

if TYPE_CHECKING:
    import cvxpy as cp

MAX_FEATURES = 10_000  # a dense d x d matrix then takes 800 MB
# Rows within this relative distance of the bound may get a multiplier, to allow for an inexact W.
NEAR_ACTIVE_TOLERANCE = 1e-3
TIE_PERTURBATION = 1e-6  # the relative change of F w that makes an oracle return a tied row


@immutable
class FunctionalBound(AnalysedPenalty):
    """max over rows phi of |phi . w + offset| <= bound.

    `features` is a matrix with a row per (state, action), or an oracle that maps a direction to
    the phi that maximises phi . direction. `offset` is one number, or one per row of a matrix.
    """

    family = "bounded_least_squares"
    cone = "quadratic"
    has_cost, has_constraints, is_task_separable = False, True, True
    feature_set: FeatureSet
    features: Matrix | Oracle  # the read-only matrix, or the oracle
    bound: float

    def __init__(
        self, features: MatrixLike | Oracle | FeatureOracle, bound: float, offset: ArrayLike = 0.0
    ) -> None:
        feature_set = _make_feature_set(features, offset)
        set_attributes(
            self,
            feature_set=feature_set,
            features=feature_set.matrix
            if isinstance(feature_set, FeatureMatrix)
            else feature_set.oracle,
            feature_labels=get_labels(features, 1),
        )
        self._set_bound(bound)

    def _set_bound(self, bound: float) -> None:
        bound = validate_nonnegative_number(bound, "bound")
        values = "F w" + " + c" * self.feature_set.has_offset
        set_attributes(
            self,
            bound=bound,
            formula=f"[max |{values}| <= {bound:g}]",
            latex=rf"[\lVert {values} \rVert_\infty \le {bound:g}]",
        )

    @property
    def offset(self) -> Array | float | None:
        """The offset c; None if an affine oracle returns one with each row."""
        return self.feature_set.offset

    @classmethod
    def from_affine_oracle(cls, oracle: Oracle, bound: float) -> FunctionalBound:
        """For an offset per row: oracle((w, a)) returns the (phi, c) maximising phi . w + a c."""
        return cls(FeatureOracle(oracle, None), bound)

    def with_bound(self, bound: float) -> FunctionalBound:
        """The same feature set, with its cached span and rows, under another bound."""
        other = copy_with(self)
        other._set_bound(bound)
        return other

    def get_solver_options(self) -> dict[str, object]:
        return {"offset": self.feature_set.offset} if self.feature_set.has_offset else {}

    def find_violated_rows(self, w: Array, tolerance: float, count: int | None = None) -> Array:
        """Indices of rows with |phi . w + c| > (1 + tolerance) * bound; the `count` largest."""
        return self.feature_set.find_violated_rows(w, self.bound * (1 + tolerance), count)

    def get_rows(self, indices: Array) -> tuple[Array, Array]:
        """The features (k, d) and offsets (k,) of some rows."""
        return self.feature_set.get_rows(indices)

    def check_shape(self, shape: Shape) -> None:
        if shape[0] > MAX_FEATURES:
            raise UnsupportedError(
                f"a functional bound takes up to {MAX_FEATURES} features, since it needs dense "
                f"d x d matrices; X has {shape[0]}"
            )
        if self.feature_set.d not in (0, shape[0]):
            raise InputError(f"features has {self.feature_set.d} columns but X has {shape[0]}")

    def expression(self, W: cp.Expression) -> Items:
        if not isinstance(self.feature_set, FeatureMatrix):
            raise UnsupportedError("an oracle's rows cannot be listed in one CVXPY statement")
        values = self.feature_set.matrix @ W
        if self.feature_set.has_offset:
            values = values + self.feature_set.offset[:, None]
        return [values <= self.bound, values >= -self.bound]

    def value(self, W: Array) -> float:
        return 0.0

    def prox(self, V: Array, step: Step) -> Array:
        """The projection of each column onto the feasible set, in the metric 1 / step."""
        scales = np.sqrt(np.ravel(step) / np.max(step)) if np.ndim(step) else np.ones(len(V))
        M = np.diag(scales)
        columns = [project_onto_bound(self.feature_set, self.bound, v / scales, M) for v in V.T]
        if not all(column.solved for column in columns):
            self.raise_if_infeasible()
        return np.array([column.u * scales for column in columns]).T

    def row_steps(self, steps: Array) -> Array:
        return steps[:, None]

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> Array:
        span = self.feature_set.span
        limit = self.bound + np.abs(self.get_rows(span.rows)[1]).max()
        is_bounded = ~span.null.any(axis=1) & (limit > 0)
        return np.divide(limit, span.column_scales, out=np.full(shape[0], np.inf), where=is_bounded)

    def raise_if_infeasible(self) -> None:
        """Raise InfeasibleError if multipliers with F'mu = 0 show that no w meets the bound."""
        check_bound_feasibility(self.feature_set, self.bound)

    def free_directions(self, shape: Shape) -> Array | None:
        null = self.feature_set.span.null
        return null if null.size else None

    def build_term_dual(self, multipliers: Sequence[Multipliers]) -> TermDual:
        """The gradient F'mu that goes with each task's multipliers."""
        columns = [self.feature_set.get_rows(rows)[0].T @ mu for rows, mu in multipliers]
        return TermDual(np.array(columns).T, multipliers)

    def subgradient(self, W: Array, G: Array, weight: float) -> TermDual:
        """Fit G by the rows at or near their limit, each with the sign of its side."""
        return self.build_term_dual(
            [self._fit_multipliers(w, g) for w, g in zip(W.T, G.T, strict=True)]
        )

    def _fit_multipliers(self, w: Array, g: Array) -> Multipliers:
        from scipy.optimize import nnls

        features, best = self.feature_set, Multipliers(NO_ROWS, np.zeros(0))
        span = features.span
        if not g.any() or not len(span.basic):
            return best
        limit = self.bound * (1 - NEAR_ACTIVE_TOLERANCE) - EPS * (self.bound == 0)
        rows = features.find_violated_rows(w, limit, 20 * len(w))
        # An oracle returns one row per call. Perturbing w along the misfit of g reveals tied rows.
        for _ in range(4 * len(w) if isinstance(features, FeatureOracle) else 1):
            F, c = features.get_rows(rows)
            values = F @ w + c
            signs = np.where(values < 0, -1.0, 1.0)
            slack = np.maximum(self.bound - np.abs(values), 0)
            # The gap grows by the bound per unit of misfit, and by a row's slack per unit of mu.
            fitted = span.multiplier_map @ (F.T * signs)[span.basic]
            system = np.vstack([fitted, slack / (self.bound or 1)])
            target = np.append(span.multiplier_map @ g[span.basic], 0)
            if len(rows):
                best = Multipliers(rows, signs * nnls(system, target, maxiter=50 * len(rows))[0])
            direction, misfit = np.zeros(len(w)), (g - F.T @ best.values)[span.basic]
            direction[span.basic] = span.multiplier_map.T @ (span.multiplier_map @ misfit)
            largest = np.abs(features.find_extreme_rows(direction, offset=0.0)[1]).max()
            perturbed = w + direction * (TIE_PERTURBATION * self.bound / (largest or 1))
            tied = features.find_violated_rows(perturbed, 0.0, 2)
            if np.isin(tied, rows).all():
                break
            rows = np.union1d(rows, tied)
        return best

    def lam_max(self, G: Array) -> float:
        raise UnsupportedError("a bound is a constraint: lam does not scale it, so has no lam_max")


def _make_feature_set(
    features: MatrixLike | Oracle | FeatureOracle, offset: ArrayLike
) -> FeatureMatrix | FeatureOracle:
    if isinstance(features, FeatureOracle):
        return features
    if not callable(features):
        return FeatureMatrix(features, offset)
    offsets = validate_finite_array(offset, "offset")
    if offsets.ndim:
        raise InputError("an oracle takes one offset; see FunctionalBound.from_affine_oracle")
    return FeatureOracle(features, float(offsets))
