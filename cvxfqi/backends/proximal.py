"""Accelerated proximal gradient (FISTA) with restarts, for any penalty that has a prox.

W+ = prox(V - step * gradient(V), step * lam),    V+ = W+ + k / (k + 3) (W+ - W)

For a smooth loss other than the squared one, it solves the steps of `newton`.
"""

from collections.abc import Iterator

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.backends.cone_program import prove_optimum
from cvxfqi.backends.newton import generate_newton_attempts
from cvxfqi.backends.polish import has_newton_polish, polish_candidate
from cvxfqi.data.linear_algebra import replace_zero_scales
from cvxfqi.losses.base import Loss
from cvxfqi.losses.builtin import SMOOTH_LOSSES
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.momentum import RestartedMomentum
from cvxfqi.penalties.protocols import Proximable
from cvxfqi.penalties.sum_prox import SumProx
from cvxfqi.penalties.sums import get_common_row_steps
from cvxfqi.problem.regression import Regression

FIRST_ATTEMPT_ITERATION = 100  # then doubled, so that certificates take a bounded part of the time
BACKTRACKING_FACTOR, MAX_BACKTRACKING_COUNT = 0.7, 200
PREDICTION_ROUNDING = 1e3 * EPS  # of extrapolated predictions; a smaller change shows no curvature


class Proximal(Backend):
    """FISTA; unless plain, each row's step suits its column's norm, so units do not matter."""

    name = "proximal"
    allows_refinement = True
    losses: tuple[type[Loss], ...] = (SquaredLoss, *SMOOTH_LOSSES)
    protocols = (Proximable,)
    max_iteration_count = 60_000

    def __init__(self, solves_newton_steps: bool = False) -> None:
        self.solves_newton_steps = solves_newton_steps  # these need no proof of their own

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        if not problem.is_least_squares:
            inner = Proximal(solves_newton_steps=True).prepare(self.workspace, self.plain)
            yield from generate_newton_attempts(inner, problem, start, tol)
            return
        if not (self.plain or self.solves_newton_steps):
            prove_optimum(problem, self.workspace, tol)
        start = np.zeros(problem.shape) if start is None else start
        for W in self._generate_iterates(problem, start):
            attempt = Attempt(W, wrappers=() if self.plain else ("scaling",))
            if not self.plain:
                yield from polish_candidate(problem, self.workspace, attempt, tol)
            yield attempt

    def _generate_iterates(self, problem: Regression, W: Array) -> Iterator[Array]:
        """The point after 100, 200, 400, ... iterations, and the final one."""
        data, prox = problem.loss, SumProx(problem.terms, warm_start=True)
        squares = replace_zero_scales(data.column_norms().max(axis=1) ** 2)
        if self.plain:
            squares[:] = squares.max()
        steps = get_common_row_steps(problem.terms, 0.5 / squares)
        fitted = data.predict(W)
        V, fitted_V, momentum, next_attempt = (
            W,
            fitted,
            RestartedMomentum(),
            FIRST_ATTEMPT_ITERATION,
        )
        for iteration in range(1, self.max_iteration_count + 1):
            gradient = data.correlate(fitted_V - data.target, 2.0)
            # Backtrack until the step is no longer than the curvature along it allows.
            for _ in range(MAX_BACKTRACKING_COUNT):
                new = prox(V - steps * gradient, steps)
                if not np.isfinite(new).all():
                    return
                fitted_new = data.predict(new)
                move, change = new - V, np.linalg.norm(fitted_new - fitted_V)
                max_change = np.sqrt(np.vdot(move, move / steps) / 2)
                if change <= max_change + PREDICTION_ROUNDING * np.linalg.norm(fitted_new):
                    break
                steps = steps * BACKTRACKING_FACTOR
            momentum.advance(restart=np.vdot(move / steps, new - W) < 0)
            V, fitted_V = momentum.extrapolate(new, W), momentum.extrapolate(fitted_new, fitted)
            W, fitted = new, fitted_new
            if (np.abs(move) <= 2 * EPS * np.abs(W)).all():
                break
            if iteration == next_attempt:
                next_attempt *= 2
                yield W
        yield W


class ShortProximal(Proximal):
    """A short run that `auto` tries before CVXPY, on a single term that has no native solver."""

    losses = (SquaredLoss,)
    max_iteration_count = 800

    def refusal(self, problem: Regression) -> str | None:
        is_direct = len(problem.terms) == 1 and problem.terms[0].penalty.has_direct_prox
        return None if is_direct and not has_newton_polish(problem) else "another backend is faster"
