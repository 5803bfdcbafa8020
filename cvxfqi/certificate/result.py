"""The Certificate: what is known about one point."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.dual import Dual, merge_duals

# An estimated bound is discarded if a point's value is lower than it by more than this fraction:
# the first for a feasible point, and the second for one that may gain from a small violation.
MAX_ESTIMATE_ERROR, MAX_ESTIMATE_ERROR_IF_VIOLATED = 1e-9, 1e-6


class Parts(NamedTuple):
    """A Certificate's numbers for each task if the problem separates by task, or else for all."""

    values: Array
    roundings: Array
    floors: Array
    violations: Array
    lower_bounds: Array
    sample_counts: tuple[int, ...] = ()

    def compute_gaps(self) -> Array:
        """Return an upper bound on each part's value - optimum."""
        return np.maximum(self.values - self.lower_bounds, 0) + self.roundings

    def find_converged(self, tol: float, allowance: Array | float = 0.0) -> Array:
        """Return whether each part's gap is at most tol * value + floor + allowance."""
        limits = tol * np.abs(self.values) + self.floors + allowance
        return (self.compute_gaps() <= limits) & (limits < math.inf)


class Improvement(NamedTuple):
    """Coefficients that lower the objective of one small task by the fraction `excess`."""

    task: int
    excess: float
    W: Array


@dataclass(frozen=True, eq=False)
class Certificate:
    """What is known about one point. A small gap proves it good; a large one proves nothing.

    value        the loss plus lam * penalty, within `rounding`
    lower_bound  at most the optimum if `proved`; otherwise an estimate, and `reason` says why
    violation    the largest relative excess over a constraint
    floor        the gap that rounding the coefficients of an exact fit can cause
    parts        the same numbers by task, if the problem separates by task
    improvement  for coupled tasks, evidence that a small one is not optimal given the others
    """

    value: float
    lower_bound: float
    violation: float
    floor: float
    rounding: float
    proved: bool
    tol: float
    dual: Dual | None = field(repr=False)
    reason: str = ""
    parts: Parts | None = field(default=None, repr=False)
    improvement: Improvement | None = field(default=None, repr=False)

    @classmethod
    def from_parts(
        cls, parts: Parts, tol: float, dual: Dual | None = None, reason: str = ""
    ) -> Certificate:
        """Sum the parts. The bound is proved unless there is a `reason` why not."""
        if len(parts.values) == 1:
            value, rounding, floor, violation, bound = [each.item() for each in parts[:5]]
        else:  # each sum is rounded once
            value, rounding, floor, _, bound = [math.fsum(each.tolist()) for each in parts[:5]]
            violation = max(parts.violations.tolist())
            rounding, bound = rounding + math.ulp(value), math.nextafter(bound, min(bound, 0.0))
        return cls(value, bound, violation, floor, rounding, not reason, tol, dual, reason, parts)

    @property
    def objective(self) -> float:
        """The value, or infinity at a point that is not feasible within `tol`."""
        return self.value if self.feasible(self.tol) else math.inf

    @property
    def gap(self) -> float:
        """objective - lower_bound, plus the objective's own rounding error."""
        return max(self.objective - self.lower_bound, 0.0) + self.rounding

    def get_parts(self) -> Parts:
        """Return `parts`, or the totals as one part."""
        if self.parts is not None:
            return self.parts
        totals = self.value, self.rounding, self.floor, self.violation, self.lower_bound
        return Parts._make([*np.array(totals)[:, None], ()])

    def feasible(self, tol: float) -> bool:
        """Return whether every constraint holds within a factor 1 + tol."""
        return self.violation <= tol

    def within(self, tol: float) -> bool:
        """Return whether the point is feasible and gap <= tol * objective + floor, task by task."""
        if self.improvement is not None and self.improvement.excess > tol:
            return False
        return self.feasible(tol) and self.has_gap_within(tol)

    def has_gap_within(self, tol: float) -> bool:
        """Return whether value - lower_bound <= tol * value + floor in each part."""
        gap = max(self.value - self.lower_bound, 0.0) + self.rounding
        if self.parts is None or len(self.parts.values) == 1:
            return gap <= tol * abs(self.value) + self.floor < math.inf
        return gap <= 2 * tol * self.value + self.floor and bool(
            self.parts.find_converged(tol).all()
        )

    def with_bound(self, other: Certificate) -> Certificate:
        """Return this point with the better of two lower bounds for the same problem."""
        bounds = other.get_parts().lower_bounds
        return self.with_lower_bounds(bounds, other.dual, other.reason)

    def with_lower_bounds(self, bounds: Array, dual: Dual | None, reason: str = "") -> Certificate:
        """Return this point with each part's better bound; with a `reason`, they are estimates."""
        parts = self.get_parts()
        is_better = bounds > parts.lower_bounds
        if reason:
            error = MAX_ESTIMATE_ERROR_IF_VIOLATED if self.violation else MAX_ESTIMATE_ERROR
            slack = error * np.abs(parts.values) + parts.floors + parts.roundings
            is_better &= bounds <= parts.values + slack
            if self.proved:  # a sufficient proof is worth more than a closer estimate
                is_better &= ~parts.find_converged(self.tol)
        elif not self.proved and parts._replace(lower_bounds=bounds).find_converged(self.tol).all():
            is_better[:] = True
        better_count = np.count_nonzero(is_better)
        if not better_count:
            return self
        if better_count < len(bounds):
            bounds = np.where(is_better, bounds, parts.lower_bounds)
            reason = reason or self.reason
            if self.dual is not None and dual is not None:
                dual = merge_duals(self.dual, dual, is_better, parts.sample_counts)
        parts = Parts(*parts[:4], bounds, parts.sample_counts)
        merged = Certificate.from_parts(parts, self.tol, dual, reason)
        return merged if self.improvement is None else replace(merged, improvement=self.improvement)
