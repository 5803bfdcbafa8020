"""A dual point while the search moves it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.dual import Dual
from cvxfqi.certificate.factored_basis import FactoredBasis
from cvxfqi.losses import elementwise
from cvxfqi.losses.base import Loss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.penalties.analysed import Multipliers, TermDual
from cvxfqi.proof import verifier
from cvxfqi.proof.losses import ElementwiseLoss, enclose_slopes
from cvxfqi.proof.rounding import Interval
from cvxfqi.proof.samples import Gradient, Precision, Samples

MAX_DUAL_ENTRY = 1e140  # a larger entry is a failed step; its square would be near overflow
MAX_REFLECTION_ROUNDS = 20  # most proposals need one, and some have no such point nearby
MAX_SCALING_LOSS = 1e-3  # of tol: up to this, the verifier may scale v into the limits instead


class Proposal(NamedTuple):
    """The vector v = 2 h theta = gradient.vector + low_part, and the terms' parts of X'v.

    The low part holds what one float64 per sample cannot; it is used at doubled precision only.
    """

    samples: Samples
    precision: Precision
    gradient: Gradient
    low_part: Array | None = None
    term_duals: Sequence[TermDual] | None = None

    def to_dual(self) -> Dual:
        """Return the point in the units that backends and users see."""
        return Dual(self.gradient.vector / (2 * self.samples.divisors), self.term_duals)

    def compute_mismatch(self) -> Array:
        """Return the part of X'v that no term has taken."""
        center = self.gradient.interval.center
        return (
            center - sum(each.gradient for each in self.term_duals) if self.term_duals else center
        )

    def move(self, step: Array) -> Proposal:
        """Return the proposal at v + step."""
        step = step if self.low_part is None else step + self.low_part
        moved = make_proposal(self.samples, self.precision, self.gradient.vector, step)
        return moved._replace(term_duals=self.term_duals)

    def cancel_mismatch(self, bases: Mapping[int, FactoredBasis]) -> Proposal:
        """Return the nearest proposal whose mismatch is 0 along each task's basis."""
        samples, mismatch = self.samples, self.compute_mismatch()
        step, term_duals = np.zeros(len(samples.h)), list(self.term_duals or [])
        for t, basis in bases.items():
            delta, offset = basis.Q @ basis.solve_mismatch(mismatch[:, t]), 0
            if basis.subspace.uses_samples:
                offset = samples.sizes[t]
                step[samples.slices[t]] = -samples.h[samples.slices[t]] * delta[:offset]
            for index, rows, F, scale in basis.subspace.constraints:
                mu, offset = scale * delta[offset : offset + len(rows)], offset + len(rows)
                term_duals[index] = _add_multipliers(term_duals[index], t, rows, mu, F)
        moved = self._replace(term_duals=term_duals or None)
        return moved.move(step) if step.any() else moved

    def enter_domain(
        self, loss: ElementwiseLoss, bases: Mapping[int, FactoredBasis], tol: float
    ) -> Proposal:
        """Return a nearby proposal within the loss's slope limits, with room for its errors.

        It alternates reflection at the limits with the projections that restore the equalities.
        """
        proposal, samples, (lower, upper) = self, self.samples, loss.slope_limits
        for _ in range(MAX_REFLECTION_ROUNDS):
            gradient, mismatch = proposal.gradient, proposal.compute_mismatch()
            distance, radius = gradient.distance.copy(), gradient.interval.radius + 0 * mismatch
            for t, basis in bases.items():
                distance[t] += basis.verified.bound_correction(
                    Interval(mismatch[:, t], radius[:, t])
                )
            gradient = gradient._replace(distance=2 * distance)
            if loss.limit_scales(samples, gradient).min() > 1 - MAX_SCALING_LOSS * tol:
                break
            u, spread = enclose_slopes(samples, gradient)
            excess = u - np.clip(u, lower + 4 * spread, upper - 4 * spread)
            proposal = proposal.move(np.where(samples.h > 0, -2 * samples.h**2 * excess, 0.0))
            proposal = proposal.cancel_mismatch(bases) if bases else proposal
        return proposal


def compute_dual_vector(
    function: Loss, y: Array, statement: verifier.Problem, evaluation: verifier.Evaluation
) -> Array:
    """Return v = -h^2 loss'(prediction, y), which is dual optimal if the point is optimal."""
    samples, residuals = statement.samples, evaluation.residuals.center
    if type(function) is SquaredLoss:
        return 2 * samples.weights * residuals
    assert isinstance(function, elementwise.ElementwiseLoss)
    slopes = function.compute_slopes(statement.loss.offsets - residuals, y)
    return np.where(samples.h > 0, -samples.weights * slopes, 0.0)


def make_proposal(
    samples: Samples, precision: Precision, vector: Array, addend: Array | None = None
) -> Proposal:
    """Return the proposal at vector + addend, less what the intercepts forbid."""
    high, low = vector if addend is None else vector + addend, None
    if not np.abs(high).max() < MAX_DUAL_ENTRY:
        high = vector = np.zeros_like(vector)
        addend = None
    if samples.intercept:
        shift = _spread_sums(samples, np.add.reduceat(high, samples.starts))
        high, addend = high - shift, -shift if addend is None else addend - shift
    if precision == Precision.DOUBLED:
        low = np.zeros_like(high) if addend is None else (vector - high) + addend
        if samples.intercept:
            low -= _spread_sums(samples, samples.sum_tasks_exactly(high, low))
    return Proposal(samples, precision, samples.enclose_gradient(high, precision, low), low)


def _spread_sums(samples: Samples, sums: Array) -> Array:
    """Return the smallest vector that has these sums by task."""
    return samples.weights * samples.spread(sums / samples.h_norms**2)


def _add_multipliers(dual: TermDual, task: int, rows: Array, mu: Array, F: Array) -> TermDual:
    assert dual.multipliers is not None
    gradient, multipliers = dual.gradient.copy(), list(dual.multipliers)
    gradient[:, task] += mu @ F
    old_rows, old_mu = multipliers[task]
    merged, indices = np.unique(np.concatenate([old_rows, rows]), return_inverse=True)
    multipliers[task] = Multipliers(merged, np.bincount(indices, np.concatenate([old_mu, mu])))
    return TermDual(gradient, multipliers)
