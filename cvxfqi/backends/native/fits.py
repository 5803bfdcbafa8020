"""The state of a loss at the engine's current point, and how to lower it on a working set.

theta is minus half of the loss's gradient with respect to Z W; for least squares, the residual.
"""

import numpy as np

from cvxfqi.arrays import EPS, TINY, Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.native.accuracy import GRADIENT_ROUNDING, Accuracy
from cvxfqi.backends.native.columns import Columns
from cvxfqi.backends.native.protocols import EnginePenalty, QuadraticSolver
from cvxfqi.backends.native.quadratic import Quadratic
from cvxfqi.losses.elementwise import ElementwiseLoss, SmoothLoss
from cvxfqi.problem.regression import Regression

MAX_NEWTON_STEP_COUNT, MAX_HALVING_COUNT = 50, 40
# Damping raises the curvature of samples on the flat parts of a loss; see `compute_curvatures`.
INITIAL_DAMPING, MIN_DAMPING, DAMPING_FACTOR = 0.1, 1e-6, 10
OBJECTIVE_ROUNDING = 64 * EPS  # a step that raises the objective by less is not rejected
MAX_FORCING, FORCING_FACTOR = 0.1, 3  # how much of the optimality error a step's model may keep
EXACT_FIT_LOSS = 1e-12  # relative to ||z||^2; a loss from a Gram matrix is off by a few eps of that
# Relative to a typical target. A larger gradient can leave a residual above its rounding error.
EXACT_FIT_ROUNDING = EPS / 2
# The remaining constants are empirical, and affect only speed.
MAX_LOOSE_STEP_COUNT = 2  # on a working set that is known to be incomplete
# A Gram matrix of so many multiplications is reused while the curvatures change by less than this
# fraction, and each step multiplies the error by at most this ratio.
MIN_REUSED_GRAM_WORK, MAX_CURVATURE_CHANGE, MAX_REUSE_RATIO = 5e6, 0.15, 0.2


class Fit:
    """A loss at the current point. V is that point on the working set of its `Columns`."""

    columns: Columns
    theta: Array
    losses: Array  # of each task
    squares: Array | float = 0.0  # each task's ||z||^2, for least squares
    rounding: Array  # the rounding error of Z_j'theta, per unit of ||Z_j||
    max_stall_count = 3  # of further tries on one working set, before the certificate decides

    def compute_gradient(self) -> Array:
        """Z'theta on all features, as a (T, d) matrix."""
        return np.ascontiguousarray(self.columns.data.correlate(self.theta).T)

    def minimise[P: EnginePenalty](
        self, solver: QuadraticSolver[P], penalty: P, V: Array, accuracy: Accuracy
    ) -> Array:
        """Move to the minimiser on the working set, and return it."""
        raise NotImplementedError

    def is_exact(self) -> bool:
        """Whether some task's loss is near its rounding error."""
        return min((self.losses - EXACT_FIT_LOSS * self.squares).tolist()) < 0

    def gains_from_guess(self, solver: QuadraticSolver) -> bool:
        """Whether `advance` is likely to save time."""
        return False

    def advance(self, penalty: EnginePenalty, V: Array, new: Array) -> Array:
        """Move toward a guess at the minimiser, and return the point reached."""
        return V

    def build_attempt(self, W: Array) -> Attempt:
        """The attempt for the current point W (d, T)."""
        return Attempt(W)


class ResidualFit(Fit):
    """Least squares, by its residual."""

    def __init__(
        self, problem: Regression, columns: Columns, fitted: Array, is_refined: bool
    ) -> None:
        """If `is_refined`, the steps will be short, so the residual can keep all its digits."""
        self.data, self.columns = problem.loss, columns
        self.squares = self.data.sum_by_task(self.data.target**2)
        self._least_rounding = GRADIENT_ROUNDING * np.sqrt(self.squares)
        if is_refined:  # the error of z - Z W is spread out, so a column correlates little with it
            self._least_rounding = EXACT_FIT_ROUNDING * np.sqrt(
                self.squares / self.data.sample_counts
            )
        self._set_residual(self.data.target - fitted)

    def _set_residual(self, theta: Array) -> None:
        self.theta, self.losses = theta, self.data.sum_by_task(theta * theta)
        self.rounding = GRADIENT_ROUNDING * np.sqrt(self.losses) + self._least_rounding

    def minimise[P: EnginePenalty](
        self, solver: QuadraticSolver[P], penalty: P, V: Array, accuracy: Accuracy
    ) -> Array:
        model = Quadratic(self.columns, self.theta)
        return self.advance(penalty, V, solver.minimise(model, penalty, V, accuracy))

    def gains_from_guess(self, solver: QuadraticSolver) -> bool:
        return solver.is_iterating

    def advance(self, penalty: EnginePenalty, V: Array, new: Array) -> Array:
        self._set_residual(self.theta - self.columns.predict(new - V))
        return new


class GramFit(Fit):
    """Least squares on all features, by Z'Z and Z'z alone, so that no step reads the samples."""

    def __init__(self, problem: Regression, columns: Columns, W: Array, is_refined: bool) -> None:
        """If `is_refined`, the gradient comes from the residual, which loses fewer digits."""
        data, order = problem.loss, columns.features[0]
        self.columns, self.correlations = columns, data.correlations.T.take(order, axis=1)
        self.squares = data.sum_by_task(data.target**2)
        self.rounding, V = GRADIENT_ROUNDING * np.sqrt(self.squares), W.take(order, axis=1)
        if is_refined:
            self._set_gradient(V, data.correlate(data.residuals(W.T)).T.take(order, axis=1))
        else:
            self._set_gradient(V, self.correlations - Quadratic(columns, None).multiply(V))

    def _set_gradient(self, V: Array, gradient: Array) -> None:
        self.gradient = gradient
        self.losses = np.maximum(self.squares - np.vecdot(V, self.correlations + gradient), 0)

    def compute_gradient(self) -> Array:
        G = np.empty(self.gradient.shape)
        G[:, self.columns.features[0]] = self.gradient
        return G

    def minimise[P: EnginePenalty](
        self, solver: QuadraticSolver[P], penalty: P, V: Array, accuracy: Accuracy
    ) -> Array:
        model = Quadratic(self.columns, None, gradient=self.gradient)
        new = solver.minimise(model, penalty, V, accuracy)
        self._set_gradient(new, self.gradient - model.multiply(new - V))
        return new


class PredictionFit(Fit):
    """The base for other losses. A prediction is (Z W) / sqrt_weight plus its task's offset."""

    def __init__(self, problem: Regression, columns: Columns, fitted: Array) -> None:
        function, data = problem.loss_function, problem.loss
        assert isinstance(function, ElementwiseLoss)
        self.function, self.data, self.columns = function, data, columns
        self.y = np.concatenate(problem.tasks.y)
        self.sqrt_weights = np.full(len(self.y), data.sqrt_weights)
        self.weights = self.sqrt_weights**2
        self.inverse_weights = 1 / np.where(self.sqrt_weights > 0, self.sqrt_weights, np.inf)
        self.set_fitted(fitted)

    def set_fitted(self, fitted: Array) -> None:
        """Move to the point with this Z W, and to its best intercepts."""
        data = self.data
        self.predictions, self.offsets = fitted * self.inverse_weights, np.zeros(data.shape[1])
        for t, samples in enumerate(() if data.intercept_basis is None else data.slices):
            arguments = self.predictions[samples], self.y[samples], self.weights[samples]
            self.offsets[t] = self.function.fit_intercept(*arguments)
            self.predictions[samples] += self.offsets[t]
        values = self.function.compute_values(self.predictions, self.y)
        self.losses = data.sum_by_task(self.weights * values)
        self._set_slopes(self.function.compute_slopes(self.predictions, self.y))

    def _set_slopes(self, slopes: Array) -> None:
        self.theta = slopes * (self.data.sqrt_weights / -2)
        self.rounding = GRADIENT_ROUNDING * np.sqrt(self.data.sum_by_task(self.theta**2))

    def build_attempt(self, W: Array) -> Attempt:
        if self.data.intercept_basis is None:
            return Attempt(W)
        means = np.array([Z.means for Z in self.data.designs])
        return Attempt(W, intercept=self.offsets - np.vecdot(means, W.T))


class NewtonFit(PredictionFit):
    """A smooth loss, by proximal Newton steps with a backtracking line search."""

    function: SmoothLoss

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, problem: Regression, columns: Columns, fitted: Array) -> None:
        super().__init__(problem, columns, fitted)
        self.damping = INITIAL_DAMPING
        self.curvatures = self.function.compute_curvatures(self.predictions, self.y, self.damping)

    def minimise[P: EnginePenalty](
        self, solver: QuadraticSolver[P], penalty: P, V: Array, accuracy: Accuracy
    ) -> Array:
        is_loose = accuracy.looseness > 1
        last_error = ratio = 0.0
        for step_count in range(MAX_LOOSE_STEP_COUNT if is_loose else MAX_NEWTON_STEP_COUNT):
            # The certificate centres theta by the sample weights, and not by the curvatures.
            G = self.columns.correlate(self.data.remove_intercept(self.theta))
            error = max(
                penalty.score_blocks(G, V, accuracy, 1)[0].max(), self._score_intercepts(accuracy)
            )
            if step_count and not error > 1:
                break
            # Quadratic convergence: a model may keep the square of the relative error.
            ratio = error / last_error if last_error else 0.0
            forcing = min(MAX_FORCING, max(FORCING_FACTOR * error * accuracy.relative, ratio**2))
            model_accuracy, last_error = accuracy.scale(max(forcing * error, 0.5)), error
            self._update_curvatures(must_update=ratio > MAX_REUSE_RATIO)
            model = Quadratic(self.columns, self.theta)
            new = solver.minimise(model, penalty, V, model_accuracy)
            V, has_moved = self._search_line(penalty, V, new)
            if not has_moved:
                break
        return V

    def gains_from_guess(self, solver: QuadraticSolver) -> bool:
        return self.columns.curvatures is not None

    def advance(self, penalty: EnginePenalty, V: Array, new: Array) -> Array:
        return self._search_line(penalty, V, new)[0]

    def _update_curvatures(self, must_update: bool) -> None:
        """Keep the last curvatures if they have a costly Gram matrix and have changed little."""
        curvatures = self.curvatures / 2
        old, known = self.columns.curvatures, self.columns.gram_size
        if old is not None and not must_update and known**2 * len(old) > MIN_REUSED_GRAM_WORK:
            change = self.weights @ np.abs(curvatures - old)
            if change < MAX_CURVATURE_CHANGE * (self.weights @ curvatures):
                return
        self.columns.set_curvatures(np.maximum(curvatures, EPS * curvatures.max() + TINY))

    def _score_intercepts(self, accuracy: Accuracy) -> float:
        """The largest slope of the loss in an intercept, over the allowed one."""
        if self.data.intercept_basis is None:
            return 0.0
        slopes = self.data.sum_by_task(self.data.intercept_basis * self.theta)
        allowed = (accuracy.relative / GRADIENT_ROUNDING + 1) * self.rounding
        return float(np.max(np.abs(slopes) / (allowed + TINY)))

    @np.errstate(over="ignore", invalid="ignore")
    def _search_line(self, penalty: EnginePenalty, V: Array, new: Array) -> tuple[Array, bool]:
        """Move toward `new` as far as the objective decreases; return whether that is anywhere."""
        fitted, offset_steps = self.columns.predict(new - V), np.zeros(len(V))
        curvatures = self.columns.curvatures
        steps = fitted * self.inverse_weights
        if self.data.intercept_basis is not None and curvatures is not None:
            remainders = self.data.sum_by_task(
                self.sqrt_weights * (self.theta - curvatures * fitted)
            )
            offset_steps = remainders / self.data.sum_by_task(self.weights * curvatures)
            steps += offset_steps.repeat(self.data.sample_counts)
        objective, length = self.losses.sum() + penalty.compute_value(V), 1.0
        for _ in range(MAX_HALVING_COUNT):
            point = new if length == 1 else penalty.project(V + length * (new - V))
            predictions = self.predictions + (steps if length == 1 else length * steps)
            factor = 1 / DAMPING_FACTOR if length == 1 else 1 / length
            damping = min(max(self.damping * factor, MIN_DAMPING), 1.0)
            values, slopes, new_curvatures = self.function.compute_derivatives(
                predictions, self.y, damping
            )
            losses = self.data.sum_by_task(self.weights * values)
            if losses.sum() + penalty.compute_value(point) <= objective * (1 + OBJECTIVE_ROUNDING):
                break
            length /= 2
        else:
            return V, False
        has_moved = length**2 * (steps @ steps) > EPS**2 * (predictions @ predictions)
        self.damping, self.curvatures = damping, new_curvatures
        self.predictions, self.losses = predictions, losses
        self.offsets += length * offset_steps
        self._set_slopes(slopes)
        return point, bool(has_moved)
