"""Newton's method for a quadratic model plus group norms, on the entries at which it is smooth.

Each task's Hessian is H_t + diag(ridge + weight_g / ||W_g||), and the norms subtract one term of
rank 1 per group, which couples the tasks. A Schur complement on the groups solves the system.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.native.quadratic import Quadratic
from cvxfqi.backends.native.separable import Separable

MAX_STEP_COUNT, MAX_HALVING_COUNT = 15, 12
DAMPING = 1e-13  # relative to the diagonal; it makes a singular direction's step long but finite
VALUE_ROUNDING = 16 * EPS


def refine_groups(
    model: Quadratic, penalty: Separable, V: Array, G: Array, allowed: Array
) -> Array:
    """A point at least as good as V, at which G is Z'theta. No entry leaves 0 or a bound."""
    assert penalty.labels is not None
    l1, lower, upper = penalty.table[:3]
    for _ in range(MAX_STEP_COUNT):
        norms = penalty.compute_group_norms(V)[penalty.labels]
        norms[norms == 0] = np.inf
        shrinkage = penalty.ridge + penalty.group_weights[penalty.labels] / norms
        is_free = (V != 0) & (lower < V) & (upper > V)
        excess = (G - shrinkage * V - l1 * np.sign(V)) * is_free
        if (np.abs(excess) <= allowed / V.size).all():
            break
        step = _solve_newton_system(model, penalty, V / norms, norms, is_free, excess)
        if step is None or (new := _search_line(model, penalty, V, G, step)) is None:
            break
        V, G = new, G - model.multiply(new - V)
    return V


def _solve_newton_system(
    model: Quadratic, penalty: Separable, directions: Array, norms: Array, is_free: Array,
    excess: Array,
) -> Array | None:  # fmt: skip
    """The step; None if rounding errors make the Hessian indefinite."""
    assert penalty.labels is not None
    gram, curvatures = model.get_gram(), penalty.group_weights[penalty.labels] / norms
    groups = np.unique(penalty.labels[curvatures > 0])
    schur, right_side, solved_tasks = np.eye(len(groups)), np.zeros(len(groups)), []
    for t in np.flatnonzero(is_free.any(axis=1)):
        free = np.flatnonzero(is_free[t])
        hessian = gram[t % len(gram)][free[:, None], free]
        hessian.flat[:: len(free) + 1] += penalty.ridge + curvatures[free]
        hessian.flat[:: len(free) + 1] *= 1 + DAMPING
        radial = directions[t, free] * np.sqrt(curvatures[free])
        basis = radial[:, None] * (penalty.labels[free, None] == groups)
        _, solved, failed = dposv(hessian, np.column_stack([excess[t, free], basis]))
        if failed:
            return None
        right_side += basis.T @ solved[:, 0]
        schur -= basis.T @ solved[:, 1:]
        solved_tasks.append((t, free, solved))
    if len(groups):
        _, right_side, failed = dposv(schur, right_side)
        if failed:
            return None
    step = np.zeros(excess.shape)
    for t, free, solved in solved_tasks:
        step[t, free] = solved[:, 0] + solved[:, 1:] @ right_side
    return step


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _search_line(
    model: Quadratic, penalty: Separable, V: Array, G: Array, step: Array
) -> Array | None:
    """A better point along the step, with entries and groups that pass through 0 stopped there."""
    labels, (l1, lower, upper) = penalty.labels, penalty.table[:3]
    assert labels is not None
    # The step lengths at which each entry reaches 0, or its group comes radially to 0.
    radial = np.bincount(labels, (V * step).sum(axis=0))
    is_shrinking = (radial < 0) & (penalty.group_weights > 0)
    by_group = np.where(is_shrinking, -(penalty.compute_group_norms(V) ** 2) / radial, np.inf)
    by_entry = np.where((V * step < 0) & (l1 > 0), -V / step, np.inf)
    to_zero = np.minimum(by_entry, by_group[labels])
    to_bound = (np.where(step > 0, upper, lower) - V) / step
    first_kink = min(to_zero.min(), to_bound.min(initial=1, where=step != 0) * (1 + 4 * EPS))
    lengths = [length for length in (1, 0.5, 0.25) if length > first_kink]
    lengths += [min(first_kink, 1) / 2**power for power in range(MAX_HALVING_COUNT)]
    value = penalty.compute_value(V)
    for length in lengths:
        new = penalty.project(np.where(to_zero <= length, 0.0, V + length * step))
        loss_change = np.vdot(new - V, model.multiply(new - V) - 2 * G)
        if loss_change + penalty.compute_value(new) <= value * (1 + VALUE_ROUNDING):
            return new
    return None
