"""The prox of a sum of penalties, by Dykstra's method with restarted momentum."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.momentum import RestartedMomentum
from cvxfqi.penalties.protocols import Expressible, Proximable, RowGenerated, Step

MAX_SWEEP_COUNT, MAX_WARM_SWEEP_COUNT = 2000, 10
TOLERANCE = 1e-14  # on the change in a sweep, relative to V: a few dozen rounding errors
WARM_TOLERANCE = 1e-2  # the same, relative to the change in V since the last call
ZERO_TOLERANCE = 1e-7  # a relative entry below this stays 0 if any term's prox set it to 0


class SumProx:
    """prox(V, step) of sum_i weight_i * penalty_i, where each penalty is Proximable.

    It is block coordinate ascent on each term's dual variable; these sum to V - W. With
    `warm_start`, for one iterative solver, each call continues from the previous call's duals.
    """

    def __init__(
        self, terms: Sequence[tuple[float, Expressible]], warm_start: bool = False
    ) -> None:
        self._terms = [(w if p.has_cost else 1.0, cast(Proximable, p)) for w, p in terms]
        # Constraints go last, and explicit ones last of all, so that they hold after any sweep.
        ranks = [(p.has_constraints, not isinstance(p, RowGenerated)) for _, p in terms]
        self._order = sorted(range(len(ranks)), key=ranks.__getitem__)
        self._warm_start = warm_start
        self._previous: tuple[Array, Array] | None = None

    def __call__(self, V: Array, step: Step) -> Array:
        if len(self._terms) <= 1:
            for weight, penalty in self._terms:
                V = penalty.prox(V, step * weight)
            return V
        metric = 1 / np.sqrt(step) if np.all(step) else 1.0
        tolerance, max_sweep_count = TOLERANCE * np.abs(V * metric).max(), MAX_SWEEP_COUNT
        duals = np.zeros((len(self._terms), *V.shape))
        if self._previous is not None:
            previous_V, duals = self._previous
            tolerance = max(tolerance, WARM_TOLERANCE * np.abs((V - previous_V) * metric).max())
            max_sweep_count = MAX_WARM_SWEEP_COUNT
        extrapolated, momentum = duals, RestartedMomentum()
        for _ in range(max_sweep_count):
            previous_duals = duals
            W, duals = self.run_sweep(V - extrapolated.sum(axis=0), extrapolated, step)
            change = (duals - extrapolated) * metric
            if not np.abs(change).max() > tolerance:
                break
            momentum.advance(restart=np.vdot(change * metric, duals - previous_duals) < 0)
            extrapolated = momentum.extrapolate(duals, previous_duals)
        if self._warm_start:
            self._previous = V, duals
        return W

    def run_sweep(self, W: Array, duals: Array, step: Step) -> tuple[Array, Array]:
        """Apply each term's prox at W plus its dual; return W, with exact zeros, and the duals."""
        duals, zeros = duals.copy(), np.zeros(W.shape, bool)
        for i in self._order:
            weight, penalty = self._terms[i]
            point = W + duals[i]
            W = penalty.prox(point, step * weight)
            duals[i], zeros = point - W, zeros | (W == 0)
        negligible = np.abs(W) <= ZERO_TOLERANCE * max(np.abs(W).max(), np.abs(duals).max())
        return np.where(zeros & negligible, 0.0, W), duals
