"""A quadratic model plus a separable penalty, by three methods of increasing initial cost.

Coordinate descent runs on the columns until it has taken as long as the Gram matrices would, and
on those until it has taken as long as a factorisation. A second-order method then finishes.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf

from cvxfqi.arrays import Array
from cvxfqi.backends.native.accuracy import Accuracy
from cvxfqi.backends.native.compiled import run_kernel
from cvxfqi.backends.native.group_newton import refine_groups
from cvxfqi.backends.native.kernels.active_set import MIN_WARM_PIVOT, run_active_set
from cvxfqi.backends.native.kernels.scores import L1, LOWER, UPPER
from cvxfqi.backends.native.quadratic import Quadratic
from cvxfqi.backends.native.separable import Separable
from cvxfqi.backends.native.sweep_budget import SweepBudget
from cvxfqi.backends.native.sweeps import Sweeps

MAX_FINISH_COUNT = 30  # of alternations between sweeps and Newton steps on groups
# The remaining constants are empirical, and affect only speed. Times are in nanoseconds.
SETUP_TIME, ENTRY_TIME, GRAM_SWEEP_TIME = 1e5, 30, 0.15
FACTORISATION_TIME, ACTIVE_SET_TIME, UPDATE_TIME = 0.025, 6.0, 0.2
GROUP_NEWTON_TIME, GROUP_NEWTON_CUBIC_TIME = 5e5, 0.3
GRAM_USE_COUNT, GRAM_USE_COUNT_IN_SEQUENCE = 1.5, 8  # the subproblems that a Gram matrix serves
MIN_SWEEP_COUNT, LOOSE_DIGIT_COUNT, FINAL_DIGIT_COUNT = 3, 2, 4  # of a subproblem
REUSED_FRACTION = 0.9  # a factor of so much of the support is updated, and not computed anew
MAX_UPDATE_COUNT = 40  # so few updates of a factor are always faster than a new one
MIN_LAPACK_SIZE = 100  # a smaller Cholesky factor is built faster by the kernel


@dataclass
class Cholesky:
    """The state of `run_active_set`: U factors the Hessian on the entries order[:size]."""

    U: Array
    order: Array
    size: int = 0

    def reserve(self, capacity: int) -> None:
        """Make room for this many entries."""
        if capacity > len(self.order):
            size, U, order = self.size, self.U, self.order
            self.U, self.order = np.empty((capacity, capacity)), np.empty(capacity, np.intp)
            self.U[:size, :size], self.order[:size] = U[:size, :size], order[:size]

    def refactor(self, H: Array, ridge: float, entries: Array) -> None:
        """Factor the longest independent prefix of `entries`."""
        matrix = H.take(entries, axis=0).take(entries, axis=1)
        matrix.flat[:: len(entries) + 1] += ridge
        min_pivots = MIN_WARM_PIVOT * np.sqrt(np.abs(matrix.diagonal()))
        L, failure = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
        is_valid = (L.diagonal() > min_pivots)[: failure - 1 if failure else None]
        self.size = size = int(np.append(is_valid, False).argmin())
        self.U[:size, :size], self.order[:size] = L.T[:size, :size], entries[:size]


class CoordinateSolver:
    """Keeps the Cholesky factors, and how fast the last sweeps converged."""

    def __init__(self, in_sequence: bool) -> None:
        self._in_sequence = in_sequence
        self._factors: dict[int, Cholesky] = {}
        self._factored_model: object = None
        self._budget = SweepBudget()
        self._sweeps_per_digit, self.is_iterating = 1.0, True

    def minimise(self, model: Quadratic, penalty: Separable, V: Array, accuracy: Accuracy) -> Array:
        """The minimiser from V."""
        allowed, rounding = penalty.compute_allowed_errors(accuracy), accuracy.rounding
        start, V, size = V, V.copy(), V.shape[1]
        identity = model.columns.version, penalty.ridge
        if identity != self._factored_model:
            self._factored_model = identity
            for factor in self._factors.values():
                factor.size = 0
        finish_time = self._estimate_finish_time(model, penalty, V)
        gram_sweep_time = V.size * (GRAM_SWEEP_TIME * size + ENTRY_TIME)

        def estimate_time_on_gram(sweep_count: float) -> float:
            return min(finish_time, SETUP_TIME + sweep_count * gram_sweep_time)

        digit_count = LOOSE_DIGIT_COUNT if accuracy.looseness > 1 else FINAL_DIGIT_COUNT
        sweep_count = MIN_SWEEP_COUNT + self._sweeps_per_digit * digit_count
        self.is_iterating = True
        has_moved = False
        if model.theta is not None:
            gram_time = model.columns.estimate_gram_time()
            is_reused = self._in_sequence and model.curvatures is None
            use_count = GRAM_USE_COUNT_IN_SEQUENCE if is_reused else GRAM_USE_COUNT
            sweep_time = model.columns.estimate_sweep_time() + ENTRY_TIME * V.size

            def is_gram_faster(sweep_count: float, setup_time: float = 0.0) -> bool:
                time = gram_time / use_count + estimate_time_on_gram(sweep_count)
                return time < setup_time + sweep_count * sweep_time

            if not is_gram_faster(sweep_count, SETUP_TIME):
                sweeps = Sweeps(model, penalty, allowed, rounding, None)
                progress = sweeps.run(V, sweep_time, accuracy.looseness, is_gram_faster)
                has_moved, sweep_count = True, progress.remaining_count
                self._sweeps_per_digit = progress.sweeps_per_digit
                if gram_time == math.inf:
                    self._budget.record_subproblem(model.columns, progress, sweep_time)
                if not progress.is_unfinished or gram_time == math.inf:
                    return V

        model.get_gram()
        for _ in range(MAX_FINISH_COUNT):
            G = model.get_gradient()
            G, has_moved = G - model.multiply(V - start) if has_moved else G.copy(), True
            # Only sweeps change the support of groups.
            if estimate_time_on_gram(sweep_count) < finish_time or not penalty.is_entrywise:
                sweeps = Sweeps(model, penalty, allowed, rounding, G)
                is_unfinished, self._sweeps_per_digit, _ = sweeps.run(
                    V, gram_sweep_time, 1.0, lambda count: count * gram_sweep_time > finish_time
                )
                if not is_unfinished:
                    break
                G = model.get_gradient() - model.multiply(V - start)
            if penalty.is_entrywise:
                self._run_active_sets(model, penalty, V, G, allowed, rounding)
                self.is_iterating = False
                break
            V = refine_groups(model, penalty, V, G, allowed)
        return V

    def _run_active_sets(
        self, model: Quadratic, penalty: Separable, V: Array, G: Array, allowed: Array,
        rounding: Array,
    ) -> None:  # fmt: skip
        """Update V and G task by task."""
        gram, size, ridge = model.get_gram(), V.shape[1], penalty.ridge
        for t, (w, g) in enumerate(zip(V, G, strict=True)):
            index = t % len(gram)
            if index not in self._factors:
                self._factors[index] = Cholesky(np.empty((0, 0)), np.empty(0, np.intp))
            factor, H = self._factors[index], gram[index]
            factor.size *= len(gram) == len(V)  # tasks that share a design share the memory
            factor.reserve(len(H))
            table = penalty.table[:, t % penalty.table.shape[1]]
            l1, lower, upper = table[L1], table[LOWER], table[UPPER]
            if abs(np.count_nonzero(w) - factor.size) > MAX_UPDATE_COUNT:
                _refresh_factor(factor, H, ridge, w, (w != 0) & (lower < w) & (w < upper))
            arguments = H, g, w, l1, ridge, lower, upper, allowed[t], rounding[t]
            for _ in range(1 + size // 50):  # each call does a limited amount of work
                factor.size, converged = run_kernel(
                    run_active_set, size * size, *arguments, factor.U, factor.order, factor.size
                )
                if converged:
                    break

    def _estimate_finish_time(self, model: Quadratic, penalty: Separable, V: Array) -> float:
        """Nanoseconds for the active-set method, or for Newton's method on groups."""
        task_count, size = V.shape
        free_count = max(int(np.count_nonzero(V)) / task_count, size / 3)
        if not penalty.is_entrywise:
            return task_count * (GROUP_NEWTON_TIME + GROUP_NEWTON_CUBIC_TIME * free_count**3)
        if not penalty.ridge:
            free_count = min(free_count, max(model.columns.data.sample_counts))
        time = FACTORISATION_TIME * free_count**2 + ACTIVE_SET_TIME * size
        if (
            len(self._factors) == task_count
            and self._factors[0].size > REUSED_FRACTION * free_count
        ):
            time = ACTIVE_SET_TIME * size / 3
        return task_count * free_count * (time + UPDATE_TIME * free_count * model.columns.new_count)


def _refresh_factor(factor: Cholesky, H: Array, ridge: float, w: Array, is_free: Array) -> None:
    """Factor anew if that is faster than the updates that the free entries call for."""
    free = np.flatnonzero(is_free)
    update_count = (
        len(free) + factor.size - 2 * np.count_nonzero(is_free[factor.order[: factor.size]])
    )
    if len(free) > MIN_LAPACK_SIZE and update_count > (1 - REUSED_FRACTION) * len(free):
        # Small entries go last: they are the likeliest to be removed, which is cheapest there.
        factor.refactor(H, ridge, free[np.argsort(-(w[free] ** 2) * H.diagonal()[free])])
    elif update_count > factor.size:
        factor.size = 0
