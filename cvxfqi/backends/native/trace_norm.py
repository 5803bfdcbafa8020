"""The trace norm by Douglas-Rachford splitting with Anderson acceleration, in the row space.

    W = prox of the penalty at S;  X = prox of the loss at 2 W - S;  S+ = S + X - W

The loss's prox is exact, so ill-conditioned designs need few extra iterations.
"""

import math
from collections.abc import Iterator

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.anderson import Anderson
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.native.loss_prox import Form, LossProx, choose_form
from cvxfqi.backends.polish import polish_candidate
from cvxfqi.backends.proximal import Proximal
from cvxfqi.backends.reductions.row_space import RowSpace
from cvxfqi.certificate import Dual
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.trace_norm import TraceNorm, shrink_singular_values
from cvxfqi.problem.regression import Regression

MAX_FACTORISED_SIDE = 4000  # 128 MB per inverse; larger problems use proximal gradient
MAX_DENSIFIED_ENTRIES = 30_000_000  # of wide sparse designs, with the same consequence
MIN_TOLERANCE = 1e-14  # a smaller relative residual is rounding error
# The remaining constants are empirical, and affect only speed.
RELAXATION = 1.4
MAX_GROWTH = 10  # of the objective over its value at 0, before a warm start is abandoned
RHO_SLOPE, MIN_RHO_FACTOR, MAX_RHO_FACTOR = 15, 0.15, 3
MIN_RHO_RATIO, MAX_RHO_RATIO = 0.3, 3  # a change of rho within these is not worth a factorisation
FREE_ROW_METRIC = 1e-4  # relative to the column's squared norm
FIRST_POLISH_STAGE = 3
STAGE_LENGTHS = (8, 30, 100, 100, 200, 400, 800, 1600, 3200)  # iterations between updates of rho


class TraceNormSolver:
    """Keeps the row space and the factorisations."""

    def __init__(self, problem: Regression, workspace: Workspace) -> None:
        self.workspace = workspace
        data, self.splitting, self.row_space = problem.loss, Splitting(workspace), None
        row_count = sum(design.shape[0] for design in data.distinct_designs)
        all_penalised = (
            problem.get_single_term(TraceNorm).penalty.free_directions(data.shape) is None
        )
        if all_penalised and row_count <= min(data.shape[0] / 2, MAX_FACTORISED_SIDE):
            self.row_space, self.reduced_splitting = RowSpace(problem), Splitting(workspace)
            self.reduced_W = np.zeros(self.row_space.reduced.shape)

    def generate_attempts(self, problem: Regression, W: Array, tol: float) -> Iterator[Attempt]:
        """Attempts from W, or in the row space from the last answer there."""
        if self.row_space is not None:
            self.row_space.problem = problem
            reduced = self.row_space.reduce_problem()
            for attempt in self.reduced_splitting.generate_attempts(reduced, self.reduced_W, tol):
                lifted = self.row_space.lift_solution(attempt)
                assert attempt.W is not None and lifted.W is not None
                self.reduced_W, W = attempt.W, lifted.W
                yield lifted
            # The reduction squares the designs, which can lose small directions.
            yield from polish_candidate(problem, self.workspace, Attempt(W), tol)
        if _can_factorise(problem.loss):
            yield from self.splitting.generate_attempts(problem, W, tol)
        else:
            yield from Proximal().prepare(self.workspace, plain=False).attempts(problem, W, tol)


def _can_factorise(data: WeightedData) -> bool:
    d, n, designs = data.shape[0], max(data.sample_counts), data.distinct_designs
    is_densified = designs[0].is_sparse and choose_form(data) == Form.LOW_RANK
    is_too_wide = is_densified and len(designs) * n * d > MAX_DENSIFIED_ENTRIES
    return min(n, d) <= MAX_FACTORISED_SIDE and not is_too_wide


class Splitting:
    """The iteration, on W' * sqrt(rho) * weights, for which the penalty's prox is one SVD."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.rho = 0.0
        self.loss_prox: LossProx | None = None

    def generate_attempts(self, problem: Regression, W: Array, tol: float) -> Iterator[Attempt]:
        """Attempts from W."""
        data, h = problem.loss, problem.terms[0].weight / 2
        penalty = problem.get_single_term(TraceNorm).penalty
        weights = penalty.get_row_weights(len(W))[:, None]
        free, G = weights[:, 0] == 0, data.correlate(data.residuals(W))
        # The lower the rank of the designs, the weaker the coupling of X and W should be.
        rank_fraction = np.minimum(data.sample_counts, len(W)).mean() / len(W)
        rho_factor = float(np.clip(RHO_SLOPE * rank_fraction**2, MIN_RHO_FACTOR, MAX_RHO_FACTOR))
        if not self.rho or not W.any():
            excess = penalty.dual_norm(G) / h - 1
            if excess <= MIN_TOLERANCE and not W.any() and not free.any():
                yield Attempt(W)
            curvature = np.sum(data.predict(G) ** 2) / (np.sum((G * weights) ** 2) or 1)
            self.rho = self.rho or rho_factor * (float(curvature) or 1.0) / max(excess, 0.1)
        max_error, S, previous_error, is_warm = tol, None, np.inf, W.any()
        penalised = np.flatnonzero(~free) if free.any() else None
        for stage, iteration_count in enumerate(STAGE_LENGTHS):
            if S is None:
                loss_prox = self.loss_prox = self.loss_prox or self._factorise(data, weights[:, 0])
                scales, offsets = loss_prox.scales, loss_prox.compute_offsets(data)
                threshold, anderson = h / math.sqrt(self.rho), Anderson(W.size)
                S = np.ascontiguousarray(W.T * scales + G.T / scales)
            for _ in range(iteration_count):
                V, previous_S = _shrink_columns(S, threshold, penalised), S
                change = loss_prox.apply_maps(2 * V - S) + offsets - V
                error = math.sqrt(np.vdot(change, change)) / threshold
                if error <= max_error:
                    theta = data.residuals(((V + change) / scales).T)
                    yield Attempt((V / scales).T, Dual(theta))
                    max_error = error / 10
                    if error < MIN_TOLERANCE:
                        break
                S = anderson.extrapolate(S + RELAXATION * change, change)
            W = (V / scales).T
            # From a poor rho, extrapolation can go so far that the penalty exceeds the loss at 0.
            if is_warm and 2 * h * np.linalg.norm(W * weights) > MAX_GROWTH * data.target_norm**2:
                self.rho, self.loss_prox = 0.0, None
                yield from self.generate_attempts(problem, np.zeros_like(W), tol)
                return
            stalled, previous_error = error > 0.1 * previous_error, error
            if stage >= FIRST_POLISH_STAGE and stalled:
                yield from polish_candidate(problem, self.workspace, Attempt(W), tol)
            # The splitting is fastest when W and the gradient have equal norms in the metric.
            G, W_norm = ((previous_S - V) * scales).T, np.linalg.norm(W * weights)
            gradient_norm = np.linalg.norm(G[~free] / weights[~free])
            new_rho = float(rho_factor * gradient_norm / W_norm) if W_norm else self.rho * 10
            if new_rho > 0 and not MIN_RHO_RATIO < new_rho / self.rho < MAX_RHO_RATIO:
                self.rho, self.loss_prox, S = new_rho, None, None
                del loss_prox  # it is as large as the designs, and its successor will be too
        yield Attempt(W)

    def _factorise(self, data: WeightedData, weights: Array) -> LossProx:
        metric, free = self.rho * weights**2, weights == 0
        if free.any():  # a weak coupling lets the loss's prox fit these rows at once
            squares = data.column_norms()[free].max(axis=1) ** 2
            metric[free] = np.where(squares > 0, FREE_ROW_METRIC * squares, 1.0)
        return LossProx(data, np.sqrt(metric))


def _shrink_columns(S: Array, threshold: float, columns: Array | None) -> Array:
    """Shrink the singular values of some columns of S, or of all."""
    if columns is None:
        return shrink_singular_values(S, threshold)
    shrunk = S.copy()
    shrunk[:, columns] = shrink_singular_values(S[:, columns], threshold) if len(columns) else 0
    return shrunk
