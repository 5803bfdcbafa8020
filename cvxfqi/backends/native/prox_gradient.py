"""A quadratic model plus a `Clustering` penalty, by FISTA with Newton steps on the clusters.

While the entries keep their ties and their order, the penalty is linear in the clusters' common
magnitudes, so one linear system gives the minimiser.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dposv

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.native.accuracy import Accuracy
from cvxfqi.backends.native.clustering import Clustering
from cvxfqi.backends.native.columns import MAX_GRAM_ENTRIES
from cvxfqi.backends.native.quadratic import Quadratic
from cvxfqi.momentum import RestartedMomentum

MAX_ITERATION_COUNT, MAX_BACKTRACKING_COUNT = 5000, 200
BACKTRACKING_FACTOR = 0.7
MAX_HALVING_COUNT = 10
DAMPING = 1e-13  # relative to the diagonal; it makes a singular direction's step long but finite
ROUNDING = 64 * EPS
# The remaining constants are empirical, and affect only speed.
CHECK_INTERVAL, NEWTON_INTERVAL = 3, 15  # iterations between convergence tests, and Newton steps
EXPECTED_ITERATION_COUNT = 40
ITERATION_TIME, ASSEMBLY_TIME, FACTORISATION_TIME = 1e5, 10, 0.015  # nanoseconds


class ProxGradientSolver:
    """Keeps the factor by which the Hessian exceeds its diagonal."""

    is_iterating = True

    def __init__(self) -> None:
        self._step_factor = 1.0

    def minimise(
        self, model: Quadratic, penalty: Clustering, V: Array, accuracy: Accuracy
    ) -> Array:
        """The minimiser from V."""
        gram_time = model.columns.estimate_gram_time()
        sweep_time = model.columns.estimate_sweep_time()
        if model.is_gram_compact and gram_time < EXPECTED_ITERATION_COUNT * sweep_time:
            diagonal = model.get_gram().diagonal(axis1=1, axis2=2)[:, : V.shape[1]]
        else:
            diagonal = model.diagonal
        unit_steps = penalty.limit_steps(diagonal.max(axis=0) + penalty.ridge)
        allowed = penalty.compute_allowed_errors(accuracy)
        self._step_factor = min(self._step_factor / BACKTRACKING_FACTOR**2, 1.0)

        def multiply(D: Array) -> Array:
            return model.multiply(D) + penalty.ridge * D if penalty.ridge else model.multiply(D)

        G, elapsed_time = model.get_gradient() - penalty.ridge * V, 0.0
        point, point_G, momentum = V, G, RestartedMomentum()
        for iteration in range(1, MAX_ITERATION_COUNT + 1):
            for _ in range(MAX_BACKTRACKING_COUNT):
                steps = self._step_factor * unit_steps
                new = penalty.apply_prox(point + steps * point_G, steps)
                move = new - point
                scaled_move, change = move / steps, multiply(move)
                if not np.vdot(move, change) > np.vdot(move, scaled_move) * (1 + ROUNDING):
                    break
                self._step_factor *= BACKTRACKING_FACTOR
            new_G = point_G - change
            # The error of the optimality condition at `new`, for the prox's subgradient.
            excess = scaled_move - change
            is_checked = iteration % CHECK_INTERVAL == 0
            if is_checked and not (np.abs(excess) > allowed + ROUNDING * np.abs(new) / steps).any():
                break
            momentum.advance(restart=np.vdot(scaled_move, new - V) < 0)
            point, point_G = momentum.extrapolate(new, V), momentum.extrapolate(new_G, G)
            V, G = new, new_G
            if iteration % NEWTON_INTERVAL:
                continue
            elapsed_time += NEWTON_INTERVAL * (ITERATION_TIME + sweep_time)
            if elapsed_time < _estimate_newton_time(model, V):
                continue
            elapsed_time = 0.0
            if (step := _compute_newton_step(model, penalty, V, G, excess)) is not None:
                V, G, momentum = V + step, G - multiply(step), RestartedMomentum()
                point, point_G = V, G
        return new


def _estimate_newton_time(model: Quadratic, V: Array) -> float:
    """Nanoseconds for `_compute_newton_step`."""
    cluster_count = len(np.unique(np.abs(V)))
    if cluster_count**2 > MAX_GRAM_ENTRIES:
        return np.inf
    time_per_entry = ASSEMBLY_TIME + FACTORISATION_TIME * cluster_count
    return model.columns.estimate_sweep_time() + time_per_entry * cluster_count**2


def _compute_newton_step(
    model: Quadratic, penalty: Clustering, V: Array, G: Array, excess: Array
) -> Array | None:
    """The step to the minimiser with V's clusters, if that lowers the objective."""
    entries = np.flatnonzero(V)
    magnitudes, labels = np.unique(np.abs(V.flat[entries]), return_inverse=True)
    if not len(entries) or (len(magnitudes) > len(model.columns.data.target) and not penalty.ridge):
        return None
    size, signs = V.shape[1], np.sign(V.flat[entries])
    hessian = np.diag(penalty.ridge * np.bincount(labels))
    for t in range(len(V)):
        own = np.flatnonzero(entries // size == t)
        own = own[np.argsort(labels[own], kind="stable")]
        clusters, starts = np.unique(labels[own], return_index=True)
        layout = signs[own], entries[own] % size, np.append(starts, len(own))
        basis = sp.csr_array(layout, shape=(len(clusters), size))
        hessian[np.ix_(clusters, clusters)] += model.project_hessian(t, basis)
    hessian.flat[:: len(hessian) + 1] *= 1 + DAMPING
    _, solution, failed = dposv(hessian, np.bincount(labels, signs * excess.flat[entries]))
    if failed:
        return None
    step = np.zeros(V.shape)
    step.flat[entries] = signs * solution[labels]
    slope = np.vdot(step, G + penalty.ridge * V)
    curvature, value = np.vdot(step, model.multiply(step)), penalty.compute_value(V)
    for length in 0.5 ** np.arange(MAX_HALVING_COUNT):
        loss_change = length * (length * curvature - 2 * slope)
        if loss_change + penalty.compute_value(V + length * step) <= value * (1 + ROUNDING):
            return length * step
    return None
