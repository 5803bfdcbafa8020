"""Ridge regression by conjugate gradients, with ever more accurate preconditioners.

They are the diagonal, while that is faster than a factorization; a factorization of the Gram
matrix, which usually needs no iteration; and a QR factorization. A single solve of a large dense
problem first tries the first two in float32.
"""

import math
from collections.abc import Iterator

import numpy as np

from cvxfqi.arrays import EPS, LARGEST, Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.native.normal_equations import NormalEquations, SinglePrecisionEquations, Solve
from cvxfqi.certificate import Dual
from cvxfqi.data.factor import MAX_DENSE_ENTRIES
from cvxfqi.data.linear_algebra import divide_where_positive
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.data.workspace import Workspace
from cvxfqi.problem.regression import Regression

MAX_ITERATION_COUNT = 20_000  # with the diagonal, if no factorization fits in memory
MAX_REFINEMENT_COUNT = 12  # with a factorization, which gains digits in each iteration or fails
MIN_ITERATION_BUDGET = 10  # few designs need fewer iterations, and a failed trial wastes three
MIN_RATE_SAMPLE = 3  # iterations before their rate of convergence is trusted
MIN_SINGLE_PRECISION_TIME = 4  # in iterations; a faster factorization does not repay the conversion
# A warm start may be within tol already. Its gap must still fall by this factor, or fitted
# Q-iteration would mistake an unchanged answer for convergence.
MIN_GAP_REDUCTION = 1e-6
ROUNDING_GAP = EPS**2  # relative; the gap is quadratic in the error of the coefficients
MAX_CHOLESKY_COUNT = 3  # after this many values of lam, one eigendecomposition serves the rest


class RidgeSolver:
    """Keeps the factorization, or the last iterate."""

    def __init__(self, problem: Regression, workspace: Workspace) -> None:
        data = problem.loss
        self.equations = equations = NormalEquations(data)
        is_dense = not data.designs[0].is_sparse
        sizes = equations.sizes[: len(data.distinct_designs)]
        image_sizes = equations.image_sizes[: len(sizes)]
        self.can_factorize = is_dense or int(sizes @ sizes) <= MAX_DENSE_ENTRIES
        self.can_densify = is_dense or (sizes + image_sizes) @ sizes <= MAX_DENSE_ENTRIES
        self.iteration_budget = float(MAX_ITERATION_COUNT)
        if self.can_factorize:
            is_amortized = is_dense and workspace.in_sequence
            self.iteration_budget = 0 if is_amortized else equations.estimate_factorization_time()
        self.tries_single_precision = is_dense and self.iteration_budget > MIN_SINGLE_PRECISION_TIME
        self.x: Array | None = None
        self.solve: Solve = np.copy
        self.lam, self.lam_count = math.nan, 0

    def generate_attempts(self, problem: Regression, W: Array, tol: float) -> Iterator[Attempt]:
        """Yield attempts that start from the last iterate, not from W."""
        data, lam = problem.loss, problem.terms[0].weight
        if self.tries_single_precision:
            self.tries_single_precision = False
            yield from self._solve_in_single_precision(data, lam, tol)
        elif iterate := self._iterate_with_diagonal(self.equations, data, lam, tol):
            yield iterate.build_attempt()
        if self.can_factorize:
            self.iteration_budget = 0
            yield from self._solve_by_factorization(data, lam, tol)

    def _iterate_with_diagonal(
        self, equations: NormalEquations, data: WeightedData, lam: float, tol: float
    ) -> Iterate | None:
        """Return the last iterate, or None if a factorization is the faster way to reach tol."""
        if self.iteration_budget < MIN_ITERATION_BUDGET:
            return None
        iterate, solve = Iterate(equations, data, lam, self.x), equations.factorize_diagonal(lam)
        converged = iterate.minimize(solve, tol, self.iteration_budget, self.can_factorize)
        self.x = iterate.x
        return iterate if converged or not self.can_factorize else None

    def _solve_in_single_precision(
        self, data: WeightedData, lam: float, tol: float
    ) -> Iterator[Attempt]:
        """Yield the float32 answer, and then that refined in float64 if refinement converges."""
        with np.errstate(all="ignore"):  # data beyond the range of float32 give no attempt
            rounded = SinglePrecisionEquations(data)
            if iterate := self._iterate_with_diagonal(rounded, data, lam, tol):
                x, solve = iterate.x, rounded.factorize_diagonal(lam)
            else:
                solve = rounded.factorize_gram(lam)
                x = solve(rounded.get_right_side(data))
        if np.abs(x).max() < LARGEST:
            yield self._build_tentative_attempt(data, lam, x)
            iterate = Iterate(self.equations, data, lam, x)
            if iterate.minimize(solve, tol, self.iteration_budget, may_stop=True):
                yield iterate.build_attempt()

    def _build_tentative_attempt(self, data: WeightedData, lam: float, x: Array) -> Attempt:
        if self.equations.in_feature_space:
            return Attempt(x.reshape(data.shape, order="F"), tentative=True)
        return Attempt(data.correlate(x), Dual(lam * x), tentative=True)

    def _solve_by_factorization(
        self, data: WeightedData, lam: float, tol: float
    ) -> Iterator[Attempt]:
        equations = self.equations
        if lam != self.lam:
            self.lam, self.lam_count = lam, self.lam_count + 1
            is_path = self.lam_count > MAX_CHOLESKY_COUNT
            self.solve = (equations.factorize_spectrum if is_path else equations.factorize_gram)(
                lam
            )
        x = self.solve(equations.get_right_side(data))
        yield self._build_tentative_attempt(data, lam, x)
        iterate = Iterate(equations, data, lam, x)
        if iterate.minimize(self.solve, tol, MAX_REFINEMENT_COUNT) or not self.can_densify:
            yield iterate.build_attempt()
        if self.can_densify:
            self.solve, iterate = equations.factorize_stack(lam), Iterate(equations, data, lam)
            iterate.minimize(self.solve, tol, MAX_REFINEMENT_COUNT)
            yield iterate.build_attempt()


class Iterate:
    """x and its image, which is -theta = Z W - z in the feature space and W in the sample space.

    The image is updated, never recomputed, so that (W, theta) stay an accurate primal-dual pair.
    Their relative gap is ||residual||^2 / (lam (||image||^2 + lam ||x||^2)) in each task.
    """

    def __init__(
        self, equations: NormalEquations, data: WeightedData, lam: float, start: Array | None = None
    ) -> None:
        self.equations, self.data, self.lam = equations, data, lam
        self.residual = equations.get_right_side(data)
        self.x = np.zeros(len(self.residual))
        self.image = -data.target if equations.in_feature_space else np.zeros(math.prod(data.shape))
        if start is not None:  # the line search discards a start that does not suit the targets
            self._search_line(start, True)

    def _dot(self, a: Array, b: Array) -> Array:
        return np.add.reduceat(a * b, self.equations.starts)

    def _measure_squares(self, x: Array, image: Array) -> Array:
        return np.add.reduceat(image**2, self.equations.image_starts) + self.lam * self._dot(x, x)

    def _search_line(self, direction: Array, is_active: Array | bool) -> None:
        equations = self.equations
        image = equations.multiply(direction)
        slopes = self._dot(self.residual, direction) * is_active
        steps = divide_where_positive(slopes, self._measure_squares(direction, image), 0)
        self.x = self.x + steps.repeat(equations.sizes) * direction
        self.image = self.image + steps.repeat(equations.image_sizes) * image
        self.residual = -equations.multiply_transposed(self.image) - self.lam * self.x
        if not equations.in_feature_space:
            self.residual += self.data.target

    def _measure_gaps(self) -> Array:
        squares = self._dot(self.residual, self.residual)
        objectives = self.lam * self._measure_squares(self.x, self.image)
        return np.where(objectives > 0, divide_where_positive(squares, objectives, 0), squares > 0)

    @np.errstate(all="ignore")  # a failed factorization gives infinities, and no convergence
    def minimize(self, solve: Solve, tol: float, budget: float, may_stop: bool = False) -> bool:
        """Iterate at most `budget` times, and return whether the relative gaps are within tol.

        With `may_stop`, the budget is for the iterations that the observed rate still predicts.
        """
        gaps = initial_gaps = self._measure_gaps()
        targets = np.clip(MIN_GAP_REDUCTION * gaps, ROUNDING_GAP, tol / 2)
        direction, previous_products = np.zeros(len(self.x)), np.zeros(len(gaps))
        for count in range(int(2 * budget if may_stop else budget)):
            if not (is_active := gaps > targets).any():
                break
            if count == 1:  # the gap at 0 says nothing about the rate
                initial_gaps = gaps
            elif may_stop and count >= MIN_RATE_SAMPLE:
                predicted = gaps * (gaps / initial_gaps) ** (budget / (count - 1))
                if (predicted > targets)[is_active].any():
                    break
            preconditioned = solve(self.residual)
            products = self._dot(self.residual, preconditioned)
            momentum = divide_where_positive(products, previous_products, 0)
            momentum = momentum.repeat(self.equations.sizes)
            direction, previous_products = preconditioned + momentum * direction, products
            self._search_line(direction, is_active)
            gaps = self._measure_gaps()
        return bool((gaps <= tol / 2).all())

    def build_attempt(self) -> Attempt:
        """Return the point and its dual point."""
        W, theta = self.x, -self.image
        if not self.equations.in_feature_space:
            W, theta = self.image, self.lam * self.x
        return Attempt(W.reshape(self.data.shape, order="F"), Dual(theta))
