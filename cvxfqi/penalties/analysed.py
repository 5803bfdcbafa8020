"""A penalty as backends and the certificate see it: with known traits, and with defaults."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.labels import Labels
from cvxfqi.penalties.base import Penalty, Term
from cvxfqi.penalties.protocols import HasConjugate, HasDualNorm, Proximable, Shape, Step

if TYPE_CHECKING:
    import cvxpy as cp

# The prox step that finds a subgradient moves W by this fraction: far enough to reach a near kink.
SUBGRADIENT_STEP = 0.1
MAX_STEP = 1e280


class Multipliers(NamedTuple):
    """One task's mu, positive at an upper limit, on some rows of a feature set."""

    rows: Array
    values: Array


class TermDual(NamedTuple):
    """A term's part of 2 Z'theta, with each task's multipliers if the term has any."""

    gradient: Array
    multipliers: Sequence[Multipliers] | None = None


class AnalysedPenalty(Penalty):
    """The base of the built-in penalties, and of the wrapper around a user's penalty.

    Every default is valid for any penalty with a cost alone; overriding one makes solves faster.
    """

    nonnegative = True  # the cost is never below 0
    cone: str | None = None  # "quadratic", "second-order" or "semidefinite", if known
    is_task_separable = False  # a sum of the same function of each column of W
    has_direct_prox = True  # False if the prox is itself an iteration
    feature_labels: Labels = None  # the pandas labels of its parameters, to compare with X's
    task_labels: Labels = None

    def get_solver_options(self) -> dict[str, object]:
        """The keyword arguments that describe this penalty to a user's solver."""
        return {}

    def get_builtin_terms(self) -> tuple[Term[AnalysedPenalty], ...] | None:
        """The same penalty as a sum of built-in ones, or None if no such sum is known."""
        return (Term(1.0, self),)

    def bound_value_error(self, W: Array) -> float:
        """How far `value` may be from the cost, beyond rounding error."""
        return 0.0

    def free_directions(self, shape: Shape) -> Array | None:
        """Directions in which a column of W can move at no cost: indices (k,) or a basis (d, k)."""
        return None

    def lam_max(self, G: Array) -> float:
        """The least lam for which G is a subgradient of lam * penalty along the free directions."""
        if isinstance(self, HasDualNorm) and not isinstance(self, HasConjugate):
            return float(self.dual_norm(G))
        from cvxfqi.penalties.lam_max import compute_lam_max

        return compute_lam_max(self, G)

    # Scaling

    def row_steps(self, steps: Array) -> Step:
        """Steps that `prox` can take, at most `steps` (d,): one number, or one per row (d, 1)."""
        return float(steps.min())

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> Array | float:
        """Roughly how large each row of a feasible W can be if its cost is at most `max_value`."""
        return math.inf

    def build_scaled_statement(
        self, V: cp.Expression, scales: Array, weight: float
    ) -> tuple[cp.Expression, list[cp.Constraint]]:
        """The cost and constraints of weight * penalty(scales * V), with numbers near 1."""
        import cvxpy as cp

        from cvxfqi.penalties.rescaling import build_rescaled_statement
        from cvxfqi.penalties.statement import build_statement

        if self.degree and not self.has_constraints:
            return build_statement(self, cp.multiply(scales * weight ** (1 / self.degree), V))
        return build_rescaled_statement(self, V, scales, weight)[:2]

    # The search for a dual point

    def subgradient(self, W: Array, G: Array, weight: float) -> TermDual:
        """A subgradient of weight * penalty near W that is near G."""
        assert isinstance(self, Proximable)
        largest = np.abs(G).max()
        if not largest * MAX_STEP > (np.abs(W).max() or 1.0):  # G is 0, or the step would overflow
            return TermDual(G)
        step = SUBGRADIENT_STEP * (np.abs(W).max() or 1.0) / largest
        steps = self.row_steps(np.full(len(W), step))
        V = W + steps * G
        return TermDual((V - self.prox(V, steps * weight)) / steps)

    def admissible(self, G: Array) -> Array:
        """The part of G on which the conjugate is finite, once scaled down far enough."""
        return G
