"""One layer's regression: the least-norm interpolant within a functional bound."""

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends import BackendLike
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.problem.regression import Regression
from cvxfqi.rl.exploration.design import Design
from cvxfqi.rl.exploration.loop import Step
from cvxfqi.solving import solve

# The distance that counts as in the span. Whitened features have length at most about sqrt(d).
SPAN_TOLERANCE = 1e-6
MAX_COEFFICIENT_NORM = 2.0
# The exact backup may be the only point within the bound; this gives solvers an interior.
BOUND_SLACK = 1e-6


class Layer:
    """A few whitened rows B that span the layer's data, each with the step it came from.

    In the user's coordinates, `interpolant @ y` fits targets y with the least norm, and the columns
    of `free` are an orthonormal basis of the null space of the data. The norm is that of the
    whitened coordinates, or of the user's with `whiten=False`.
    """

    def __init__(self, design: Design, whiten: bool) -> None:
        self.design, self.whiten = design, whiten
        self.rows = np.zeros((0, design.rank))
        self.steps: list[Step] = []
        self._factorise()
        self._update_derived_arrays()

    def project_onto_rows(self, row: Array) -> tuple[Array, float]:
        """The coefficients of a whitened feature on the stored rows, and its distance from them."""
        residual = self.null @ row
        return row @ self.inverse, float(residual @ residual) ** 0.5

    def add(self, row: Array, step: Step) -> None:
        coefficients, distance = self.project_onto_rows(row)
        self.rows = np.vstack([self.rows, row])
        self.steps.append(step)
        if distance > max(1.0, float(np.linalg.norm(coefficients))):
            self._update_factorisation(row, coefficients, distance)
        else:
            self._factorise()
        self._update_derived_arrays()

    def _factorise(self) -> None:
        left, singular_values, right = np.linalg.svd(self.rows)
        rank = np.count_nonzero(singular_values > SPAN_TOLERANCE / 10)
        self.inverse = right[:rank].T / singular_values[:rank] @ left[:, :rank].T
        self.null, self.left_null = right[rank:], left[:, rank:].T

    def _update_factorisation(self, row: Array, coefficients: Array, distance: float) -> None:
        """Greville's update, in d^2 steps rather than d^3; stable for a row far from the span."""
        normal = self.null @ row / distance
        column = normal @ self.null / distance
        self.inverse = np.column_stack([self.inverse - np.outer(column, coefficients), column])
        self.left_null = np.column_stack([self.left_null, np.zeros(len(self.left_null))])
        # Reflect the new direction onto the first basis vector, and drop that.
        normal[0] += np.copysign(1, normal[0])
        self.null = self.null[1:] - np.outer(normal[1:] / abs(normal[0]), normal @ self.null)

    def _update_derived_arrays(self) -> None:
        amplification = max(1.0, float(np.linalg.norm(self.inverse)))
        self.rounding_error = self.design.rounding_error * amplification
        self.successors = [step.successor for step in self.steps]
        self.interpolant = self.design.whiten.T @ self.inverse
        self.free = (self.null @ self.design.whiten).T
        if not self.whiten:
            self.free = np.linalg.qr(self.free)[0]
            self.interpolant -= self.free @ (self.free.T @ self.interpolant)

    def bounded(self, theta: Array, radius: float, backend: BackendLike) -> Array:
        """theta + N v for the least ||v|| with max |phi . (theta + N v)| <= radius; N is `free`."""
        # The rows (phi'N, phi . theta), in units of the radius.
        basis, features = np.column_stack([self.free, theta / radius]), self.design.features
        if callable(features):
            bound = FunctionalBound.from_affine_oracle(lambda v: features(basis @ v) @ basis, 1.0)
        else:
            rows = features @ basis
            bound = FunctionalBound(rows[:, :-1], 1.0, offset=rows[:, -1])
        free_count = self.free.shape[1]
        problem = Regression(np.eye(free_count), np.zeros(free_count), bound)
        return theta + radius * self.free @ solve(problem, backend, BOUND_SLACK).coef
