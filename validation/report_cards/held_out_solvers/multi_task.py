"""Shared algorithms for 0.5 sum_t ||y_t - X_t w_t||^2 plus a group norm or the trace norm."""

import numba
import numpy as np

from .active_set import add_multiple, compute_dot
from .barrier import GroupBarrier, TraceBarrier, follow_central_path
from .lasso import centre_array, convert_to_dense, replace_zeros, solve_least_squares

# One order of magnitude below the relative gap that a correct solver promises.
TARGET_GAP = 1e-8
# Above this many coefficients, first-order iterations are cheaper than dense Newton steps.
NEWTON_COEFFICIENT_COUNT = 300


def split_tasks(X, Y):
    """Return the lists of designs and targets for a shared design."""
    return [X] * Y.shape[1], list(Y.T)


def stack_tasks(X, y):
    """Return arrays of shapes (T, d, n) and (T, n), with tall tasks reduced by QR."""
    feature_count = X[0].shape[1]
    row_count = min(max(map(len, y)), feature_count + 1)
    columns, targets = np.zeros((len(y), feature_count, row_count)), np.zeros((len(y), row_count))
    for task, (design, target) in enumerate(zip(X, y, strict=True)):
        data = np.column_stack([convert_to_dense(design), convert_to_dense(target)])
        if len(data) > row_count:
            data = np.linalg.qr(data, mode="r")
        columns[task, :, : len(data)], targets[task, : len(data)] = data[:, :-1].T, data[:, -1]
    return columns, targets


def build_block_design(columns):
    """Return the matrix that maps W.ravel() to the concatenated predictions."""
    task_count, feature_count, _ = columns.shape
    blocks = np.einsum("tjn,ts->tnjs", columns, np.eye(task_count))
    return blocks.reshape(-1, feature_count * task_count)


def compute_residuals(columns, targets, W):
    """Return the residuals (T, n) and the negative gradient (d, T)."""
    residuals = targets - np.vecmat(W.T, columns)
    return residuals, np.matvec(columns, residuals).T


def is_optimal(residuals, negative_gradient, W, penalty, dual_norm):
    """Test the duality gap at the residuals, scaled to be dual feasible."""
    factor, loss = 1 / max(dual_norm, 1.0), np.sum(residuals**2) / 2
    gap = (1 - factor) ** 2 * loss + penalty - factor * np.sum(negative_gradient * W)
    return gap <= TARGET_GAP * (loss + penalty)


def get_round_count(coefficient_count):
    """Return how many gap evaluations precede the Newton method, whose cost is cubic."""
    return int(25 * max(1, coefficient_count / NEWTON_COEFFICIENT_COUNT) ** 2)


@numba.njit(cache=True)
def run_block_sweeps(columns, residuals, W, order, boundaries, thresholds, curvatures, count):
    """Run block proximal gradient steps, updating W and residuals in place."""
    trial = np.zeros(W.shape)
    for _ in range(count):
        for group in range(len(thresholds)):
            members = order[boundaries[group] : boundaries[group + 1]]
            square_sum = 0.0
            for feature in members:
                for task in range(W.shape[1]):
                    value = compute_dot(columns[task, feature], residuals[task])
                    trial[feature, task] = value + curvatures[group] * W[feature, task]
                    square_sum += trial[feature, task] ** 2
            factor = 0.0
            if np.sqrt(square_sum) > thresholds[group]:
                factor = (1 - thresholds[group] / np.sqrt(square_sum)) / curvatures[group]
            for feature in members:
                for task in range(W.shape[1]):
                    change = factor * trial[feature, task] - W[feature, task]
                    if change != 0:
                        add_multiple(residuals[task], -change, columns[task, feature])
                        W[feature, task] = factor * trial[feature, task]


def convert_groups(groups, feature_count):
    """Return the group label of each feature."""
    labels = np.arange(feature_count)
    for label, members in enumerate([] if groups is None else groups):
        labels[list(members)] = label
    return labels


def compute_group_norms(matrix, labels):
    return np.sqrt(np.bincount(labels, np.sum(matrix**2, axis=1)))


def solve_penalised_groups(X, y, labels, thresholds):
    """Run block coordinate descent, then Newton's method on a working set if the gap is large."""
    columns, targets = stack_tasks(X, y)
    W = np.zeros((len(labels), len(y)))
    order, sizes = np.argsort(labels), np.bincount(labels)
    boundaries = np.concatenate([[0], np.cumsum(sizes)])
    curvatures = np.bincount(labels, np.sum(columns**2, axis=2).max(axis=0))
    for group in np.flatnonzero(sizes > 1):
        curvatures[group] = np.linalg.svdvals(columns[:, labels == group]).max() ** 2
    curvatures = replace_zeros(curvatures)
    for _ in range(get_round_count(W.size)):
        residuals, negative_gradient = compute_residuals(columns, targets, W)
        scores = compute_group_norms(negative_gradient, labels) / thresholds
        penalty = thresholds @ compute_group_norms(W, labels)
        if is_optimal(residuals, negative_gradient, W, penalty, scores.max()):
            return W
        run_block_sweeps(columns, residuals, W, order, boundaries, thresholds, curvatures, 40)
    selected = (compute_group_norms(W, labels) > 0) | (scores > 0.9)
    while True:
        features = selected[labels]
        local_labels = (np.cumsum(selected) - 1)[labels[features]]
        barrier = GroupBarrier(np.repeat(local_labels, len(y)), thresholds[selected])
        design = build_block_design(columns[:, features])
        W[features] = follow_central_path(design, targets.ravel(), barrier).reshape(-1, len(y))
        negative_gradient = compute_residuals(columns, targets, W)[1]
        scores = compute_group_norms(negative_gradient, labels) / thresholds
        if np.all(selected | (scores <= 1)):
            return W
        selected |= scores > 0.9


def solve_groups(X, y, lam, groups=None, weights=None):
    """Return W for the group lasso. Unpenalised features are eliminated by least squares."""
    labels = convert_groups(groups, X[0].shape[1])
    thresholds = lam * (np.ones(labels.max() + 1) if weights is None else convert_to_dense(weights))
    free = thresholds[labels] == 0
    if not free.any():
        return solve_penalised_groups(X, y, labels, thresholds)
    designs, targets, fits = [], [], []
    for design, target in zip(map(convert_to_dense, X), y, strict=True):
        data = np.column_stack([design[:, ~free], target])
        fits.append(solve_least_squares(design[:, free], data))
        projected = data - design[:, free] @ fits[-1]
        # What remains of a column in the span of the free columns is rounding error.
        projected *= np.linalg.norm(projected, axis=0) > 1e-13 * np.linalg.norm(data, axis=0)
        designs.append(projected[:, :-1])
        targets.append(projected[:, -1])
    W = np.zeros((len(labels), len(y)))
    if not free.all():
        local_labels = np.unique(labels[~free], return_inverse=True)[1]
        W[~free] = solve_penalised_groups(
            designs, targets, local_labels, thresholds[thresholds > 0]
        )
    for task, fit in enumerate(fits):
        W[free, task] = fit[:, -1] - fit[:, :-1] @ W[~free, task]
    return W


def shrink_singular_values(matrix, threshold):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return (left * np.maximum(values - threshold, 0)) @ right


def iterate_fista(columns, targets, lam, prox):
    """Yield every tenth iterate of FISTA with gradient restarts."""
    step = 1 / (np.linalg.svdvals(columns).max() ** 2 or 1.0)
    W = point = np.zeros(columns.shape[1::-1])
    age = 0
    while True:
        for _ in range(10):
            updated = prox(point + step * compute_residuals(columns, targets, point)[1], step * lam)
            age = 0 if np.vdot(point - updated, updated - W) > 0 else age + 1
            W, point = updated, updated + age / (age + 3) * (updated - W)
        yield W


def solve_trace_norm(X, y, lam):
    """Run FISTA, then Newton's method if the duality gap is still large."""
    if lam == 0:
        return solve_groups(X, y, 0.0)
    columns, targets = stack_tasks(X, y)
    shape = columns.shape[1::-1]
    iterates = iterate_fista(columns, targets, lam, shrink_singular_values)
    for _ in range(get_round_count(5 * shape[0] * shape[1])):
        W = next(iterates)
        residuals, negative_gradient = compute_residuals(columns, targets, W)
        dual_norm = np.linalg.svdvals(negative_gradient)[0] / lam
        if is_optimal(residuals, negative_gradient, W, lam * np.linalg.svdvals(W).sum(), dual_norm):
            return W
    barrier = TraceBarrier(shape, lam)
    return follow_central_path(build_block_design(columns), targets.ravel(), barrier).reshape(shape)


def solve_centred(solve, X, y, *arguments):
    """Return (W, intercepts) from a multi-task solver that fits no intercept."""
    designs, column_means = zip(*map(centre_array, X), strict=True)
    targets, target_means = zip(*map(centre_array, y), strict=True)
    W = solve(designs, targets, *arguments)
    return W, np.array(target_means) - np.vecdot(column_means, W.T)
