"""Piecewise linear losses on a working set, by a primal-dual interior-point method.

A sample and an l1 term have the same form: the maximum of a * r over an interval of a, where r is
the sample's residual or minus the coefficient. So each l1 term is one more row of the design.
The Huber loss subtracts a^2 / 4 in that maximum. For the quantile loss this is Frisch-Newton.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.native.accuracy import Accuracy
from cvxfqi.backends.native.columns import MAX_GRAM_ENTRIES
from cvxfqi.backends.native.fits import PredictionFit
from cvxfqi.backends.native.kernels.scores import L1
from cvxfqi.backends.native.protocols import EnginePenalty, QuadraticSolver
from cvxfqi.backends.native.separable import Separable
from cvxfqi.certificate import Dual
from cvxfqi.data.design import densify
from cvxfqi.data.matrices import Matrix
from cvxfqi.losses.huber import HuberLoss
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.ridge import ElasticNet, Ridge
from cvxfqi.problem.regression import Regression

MAX_ITERATION_COUNT = 100
MIN_RELATIVE_DELTA = 1e-3  # of the targets' spread; empirical
BOUNDARY_FRACTION = 0.9995  # of the longest step that keeps the variables positive
GAP_FRACTION = 1e-2  # of the relative accuracy; setting coefficients to 0 uses some of the rest
DAMPINGS = (4 * EPS, 1e-13, 1e-10, 1e-6)  # relative to the diagonal; tried in turn


def suits_interior_point(problem: Regression) -> bool:
    """Whether the penalty has only l1 and ridge terms, and the normal matrices fit in memory."""
    types, d = {type(penalty) for _, penalty in problem.terms}, problem.shape[0]
    # With a single l1 term, the support is no larger than the number of samples.
    size = min(d, 2 * max(problem.loss.sample_counts)) if types == {L1Norm} else d
    return types <= {L1Norm, Ridge, ElasticNet} and size**2 <= MAX_GRAM_ENTRIES


def is_piecewise_linear(problem: Regression) -> bool:
    """Whether the loss has too little curvature at these targets for Newton's method."""
    function = problem.loss_function
    if not isinstance(function, HuberLoss):
        return isinstance(function, QuantileLoss)
    data = problem.loss
    weight_sum = np.full(len(data.target), data.sqrt_weights**2).sum()
    return bool(function.delta < MIN_RELATIVE_DELTA * data.target_norm / np.sqrt(weight_sum))


class _Program(NamedTuple):
    """Minimise ridge . x^2 / 2 + sum_i max over lower_i <= a <= upper_i of a r_i - s_i a^2 / 2.

    s is `softness`. x is w and then, if q is not None, the intercept's part. r is
    z - columns' w - q x[-1], followed by -w[penalised].
    """

    columns: Matrix  # (K, n)
    q: Array | None
    penalised: Array
    ridge: Array  # twice the weight, for each entry of x
    z: Array  # with zeros for the penalised entries
    lower: Array
    upper: Array
    softness: Array

    def compute_objective(self, x: Array, r: Array) -> float:
        a = np.where(self.softness > 0, r / self.softness, np.copysign(np.inf, r))
        a = np.clip(a, self.lower, self.upper)
        return float(a @ (r - self.softness * a / 2) + self.ridge @ x**2 / 2)

    def multiply(self, x: Array) -> Array:
        fitted = x[: self.columns.shape[0]] @ self.columns
        return np.concatenate(
            [fitted if self.q is None else fitted + x[-1] * self.q, x[self.penalised]]
        )

    def multiply_transposed(self, a: Array) -> Array:
        n = self.columns.shape[1]
        products = self.columns @ a[:n]
        products[self.penalised] += a[n:]
        return products if self.q is None else np.append(products, self.q @ a[:n])

    def factor_normal_matrix(self, weights: Array) -> Array | None:
        """The Cholesky factor of A' diag(weights) A + diag(ridge); None if it is not finite."""
        size, n = self.columns.shape
        scaled, matrix = self.columns * np.sqrt(weights[:n]), np.empty((len(self.ridge),) * 2)
        matrix[:size, :size] = densify(scaled @ scaled.T)
        if self.q is not None:
            matrix[-1, :-1] = matrix[:-1, -1] = self.columns @ (weights[:n] * self.q)
            matrix[-1, -1] = weights[:n] @ self.q**2
        diagonal = matrix.diagonal() + self.ridge
        diagonal[self.penalised] += weights[n:]
        for damping in DAMPINGS:
            np.fill_diagonal(matrix, np.where(diagonal > 0, diagonal * (1 + damping), 1.0))
            factor, failure = dpotrf(matrix.T, lower=True, clean=False)
            if not failure:
                return factor
        return None


@np.errstate(all="ignore")
def _solve_program(program: _Program, tol: float) -> tuple[Array, Array]:
    """x, with exact zeros, and the dual point a, by Mehrotra's predictor-corrector method.

    `slacks` holds upper - a and a - lower, and `parts` the positive and negative parts of r.
    """
    x, a, r = np.zeros(len(program.ridge)), np.zeros(len(program.z)), program.z
    slacks, widths = np.array([program.upper, -program.lower]), program.upper - program.lower
    initial_objective = program.compute_objective(x, r)
    is_coupled = program.ridge.any() or program.softness.any()
    parts = np.maximum([r, -r], 0) + initial_objective / len(r) / widths
    signs = np.array([[-1.0], [1.0]])  # of a in the slacks

    def compute_step(changes: Array) -> tuple[Array, Array, Array, Array]:
        """The steps of x, a and the parts that change slacks * parts so; the lengths allowed."""
        scaled = changes / slacks
        right_side = weights * (
            r - program.softness * a - parts[0] + parts[1] - scaled[0] + scaled[1]
        )
        gradient = program.multiply_transposed(a + right_side) - program.ridge * x
        x_step = dpotrs(factor, gradient, lower=True)[0]
        a_step = right_side - weights * program.multiply(x_step)
        relative_step = signs * a_step / slacks
        parts_step = scaled - parts * relative_step
        shrinkage = np.array([-(parts_step / parts).min(), -relative_step.min()])
        if is_coupled:  # a quadratic term puts x and a into one equation
            shrinkage[:] = shrinkage.max()
        return x_step, a_step, parts_step, 1 / np.maximum(shrinkage / BOUNDARY_FRACTION, 1)

    for _ in range(MAX_ITERATION_COUNT):
        products = slacks * parts
        gap = products.sum()
        objective = program.compute_objective(x, r)
        if not gap > tol * objective + EPS**2 * initial_objective:
            break
        weights = 1 / ((parts / slacks).sum(axis=0) + program.softness)
        if (factor := program.factor_normal_matrix(weights)) is None:
            break
        _, a_step, parts_step, (primal, dual) = compute_step(-products)
        predicted_gap = np.vdot(parts + primal * parts_step, slacks + dual * signs * a_step)
        target = (predicted_gap / gap) ** 3 * gap / products.size
        changes = target - products - parts_step * signs * a_step
        x_step, a_step, parts_step, (primal, dual) = compute_step(changes)
        if not np.isfinite(x_step.sum() + parts_step.sum()):
            break
        x, parts = x + primal * x_step, parts + primal * parts_step
        a, slacks = a + dual * a_step, slacks + dual * signs * a_step
        r = program.z - program.multiply(x)
    # Of a coefficient's part of the objective and its dual's distance from a bound, one vanishes.
    is_zero = np.abs(r) * widths * widths < slacks.min(axis=0) * objective / len(r)
    x[program.penalised[is_zero[program.columns.shape[1] :]]] = 0
    return x, a


class InteriorPointFit(PredictionFit):
    """The quantile or Huber loss with l1 and ridge terms. theta is the program's dual point."""

    function: QuantileLoss | HuberLoss
    max_stall_count = 0  # each program is solved from scratch

    def minimise[P: EnginePenalty](
        self, solver: QuadraticSolver[P], penalty: P, V: Array, accuracy: Accuracy
    ) -> Array:
        assert isinstance(penalty, Separable)
        tol, new = GAP_FRACTION * accuracy.relative / accuracy.looseness, np.empty(V.shape)
        theta = np.empty(len(self.theta))
        for t, samples in enumerate(self.data.slices):
            x, a = _solve_program(self._build_program(t, penalty), tol)
            new[t], theta[samples] = x[: V.shape[1]], a[: self.data.sample_counts[t]] / 2
        self.set_fitted(self.columns.predict(new))
        self.theta = theta * (self.sqrt_weights > 0)
        return new

    def _build_program(self, task: int, penalty: Separable) -> _Program:
        samples, q = self.data.slices[task], self.data.designs[task].intercept_basis
        l1 = 2 * penalty.table[L1, task % penalty.table.shape[1]]
        sqrt_weights = self.sqrt_weights[samples]
        y, penalised, function = self.y[samples], np.flatnonzero(l1), self.function
        if isinstance(function, QuantileLoss):
            lower, upper, softness = function.quantile - 1, function.quantile, 0.0
        else:
            lower, upper, softness = -2 * function.delta, 2 * function.delta, 0.5
        z = (y if q is None else y - np.median(y[sqrt_weights > 0])) * sqrt_weights
        # A sample of weight 0 has a row of zeros, so any interval serves.
        widths = np.where(sqrt_weights > 0, sqrt_weights, sqrt_weights.max())
        ridge = np.zeros(len(l1) + (q is not None))
        ridge[: len(l1)] = 2 * penalty.ridge
        return _Program(
            *(self.columns.get_block(task), q, penalised, ridge),
            z=np.concatenate([z, np.zeros(len(penalised))]),
            lower=np.concatenate([lower * widths, -l1[penalised]]),
            upper=np.concatenate([upper * widths, l1[penalised]]),
            softness=np.repeat([softness, 0.0], [len(z), len(penalised)]),
        )

    def build_attempt(self, W: Array) -> Attempt:
        return super().build_attempt(W)._replace(dual=Dual(self.theta))
