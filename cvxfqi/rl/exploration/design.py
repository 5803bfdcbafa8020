"""The D-optimal design of a feature set, and the coordinates in which it is the identity."""

import numpy as np

from cvxfqi.arrays import EPS, Array, validate_finite_array
from cvxfqi.data.feature_sets import FeatureOracle
from cvxfqi.errors import InputError
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.rl.exploration.simulator import Features, Simulator, map_feature_sets

# A relative singular value is zero below the first threshold, and nonzero above the second.
ZERO_THRESHOLD, NONZERO_THRESHOLD = 1e-12, 1e-9
LEVERAGE_SLACK = 1.05
SPAN_TOLERANCE = 1e-6  # a larger component outside the span is no rounding error


class Design:
    """Weights rho on some features that maximise log det of Lambda = sum rho phi phi'.

    `whiten`, of shape (rank, d), turns Lambda into I. By the Kiefer-Wolfowitz theorem the design
    is optimal when no whitened feature is longer than sqrt(rank); it stops within 5% of that in the
    square. An oracle cannot maximise a length, so there the longest feature is sought by ascent.
    """

    def __init__(self, features: Features, dimension: int) -> None:
        if not callable(features):
            features = validate_finite_array(features, "features")
        self.features = features
        bound_set = FunctionalBound(self.features, 1.0).feature_set
        if bound_set.d not in (0, dimension):
            raise InputError(f"the feature set has {bound_set.d} columns, not {dimension} features")
        bound_set.bind(dimension)
        is_explicit = not isinstance(bound_set, FeatureOracle)
        indices = np.arange(len(bound_set)) if is_explicit else bound_set.span.rows
        self.points = bound_set.get_rows(indices)[0]
        self._find_span()
        self.weights = np.full(len(self.points), 1 / len(self.points))
        while self.rank:
            self._optimise_weights()
            new_points = [] if is_explicit else self._find_high_leverage_features()
            if not new_points:
                break
            self.points = np.vstack([self.points, *new_points])
            self.weights = np.append(self.weights, np.full(len(new_points), 1 / len(self.points)))
            self.weights /= self.weights.sum()

    def _find_span(self) -> None:
        column_scales = np.abs(self.points).max(axis=0)
        column_scales[column_scales == 0] = 1
        R = np.linalg.qr(self.points / column_scales, mode="r")
        _, singular_values, axes = np.linalg.svd(R)
        self.rank = int(np.count_nonzero(singular_values > ZERO_THRESHOLD * singular_values[0]))
        condition = singular_values[0] / singular_values[self.rank - 1] if self.rank else 1.0
        if condition * NONZERO_THRESHOLD > 1:
            raise InputError(
                f"the features have condition number {condition:.2g} after scaling each one; above "
                f"{1 / NONZERO_THRESHOLD:g}, float64 cannot determine their rank"
            )
        self.rounding_error = 16 * EPS * condition  # the rounding error in a whitened feature
        self.whiten = axes[: self.rank] / singular_values[: self.rank, None] / column_scales
        self._null_basis = axes[self.rank :] / column_scales

    def _optimise_weights(self) -> None:
        """Titterington's iteration: multiply each weight by its point's leverage over the rank."""
        rows = self.points @ self.whiten.T
        while True:
            update = np.linalg.inv(np.linalg.cholesky(rows.T * self.weights @ rows))
            rows, self.whiten = rows @ update.T, update @ self.whiten
            leverages = np.einsum("ij,ij->i", rows, rows)
            if leverages.max() <= LEVERAGE_SLACK * self.rank:
                return
            self.weights *= leverages / self.rank

    def _find_high_leverage_features(self) -> list[Array]:
        """Local maxima of the convex ||phi||^2, by ascent from each axis, with excess leverage."""
        maxima = {}
        for direction in np.eye(self.rank):
            length = 0.0
            while True:
                feature = self.find_extreme_feature(direction @ self.whiten)
                direction = self.whiten @ feature
                if direction @ direction <= length * 1.001:
                    break
                length = direction @ direction
            if direction @ direction > 1.001 * LEVERAGE_SLACK * self.rank:
                maxima[feature.tobytes()] = feature
        return list(maxima.values())

    def whiten_features(self, features: Array) -> Array:
        """One feature, or a row each, in whitened coordinates."""
        if self._null_basis.size and np.abs(features @ self._null_basis.T).max() > SPAN_TOLERANCE:
            raise InputError(
                "feature() gave a vector outside the span of its layer's feature_set()"
            )
        return features @ self.whiten.T

    def find_extreme_feature(self, theta: Array) -> Array:
        """The feature with the largest |theta . phi|."""
        rows = self.features
        if callable(rows):
            rows = np.array([np.array(rows(sign * theta), dtype=float) for sign in (1, -1)])
        return rows[np.abs(rows @ theta).argmax()]

    def functional_norm(self, theta: Array) -> float:
        """max over the feature set of |theta . phi|."""
        return abs(float(self.find_extreme_feature(theta) @ theta))

    def draw_weights(self, rng: np.random.Generator) -> Array:
        """A draw from N(0, Lambda^+), which is isotropic in whitened coordinates."""
        return rng.standard_normal(self.rank) @ self.whiten


def compute_layer_designs(mdp: Simulator) -> list[Design]:
    """Return the D-optimal design of each layer's feature set."""
    return map_feature_sets(mdp, lambda features: Design(features, mdp.dimension))
