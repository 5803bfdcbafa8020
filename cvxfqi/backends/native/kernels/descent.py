"""Block coordinate descent with Anderson extrapolation, on dense, sparse or Gram columns.

It minimises a quadratic model plus the penalty of `native.separable`, for some coupled tasks.
"""

import math

import numpy as np

from cvxfqi.arrays import TINY, Array

MEMORY = 5  # sweeps between extrapolations
NEWTON_TOLERANCE = 1e-6  # on the relative step; the remaining error is its square
REGULARISATION = 1e-12  # relative; successive differences of iterates become nearly dependent
TIE_TOLERANCE = 1e-13  # a block that exceeds its threshold by rounding error only stays at 0
ROUNDING = 4e-16  # a smaller relative change of an entry is rounding error
# A group's step is repeated if the curvature along it is this many times the assumed one. Any
# value below 2 keeps the objective decreasing.
MAX_CURVATURE_RATIO = 1.3
BISECTION_COUNT = 64


def _minimise_group(
    u: Array, curvatures: Array, lower: Array, upper: Array, size: int, weight: float,
    norm: float, out: Array,
) -> None:  # fmt: skip
    """out = argmin of sum_i (curvatures_i x_i^2 - 2 u_i x_i) + 2 weight ||x|| within the bounds.

    With p = ||x||, x_i = clip(u_i p / (curvatures_i p + weight)). `norm` is an estimate of p.
    """
    for _ in range(50):  # Newton's method on sum_i (u_i / (curvatures_i p + weight))^2 = 1
        total, slope = 0.0, 0.0
        for i in range(size):
            inverse = 1 / (curvatures[i] * norm + weight)
            square = (u[i] * inverse) ** 2
            total += square
            slope += square * curvatures[i] * inverse
        change = total * (math.sqrt(total) - 1) / slope if slope > 0 else -norm
        norm = max(norm + change, 0.0)
        if abs(change) <= NEWTON_TOLERANCE * norm or norm == change == 0:
            break
    is_clipped, least_square = False, 0.0
    for i in range(size):
        out[i] = u[i] * norm / (curvatures[i] * norm + weight)
        is_clipped |= out[i] < lower[i] or out[i] > upper[i]
        least_square += max(lower[i], -upper[i], 0.0) ** 2
    if not is_clipped:
        return
    low = math.sqrt(least_square)
    high = low
    for i in range(size):
        high += abs(u[i]) / curvatures[i] if u[i] != 0 else 0.0
    for _ in range(BISECTION_COUNT):
        norm, square = math.sqrt(max(low, ROUNDING**2 * high) * high), 0.0
        for i in range(size):
            out[i] = min(max(u[i] * norm / (curvatures[i] * norm + weight), lower[i]), upper[i])
            square += out[i] * out[i]
        low, high = (norm, high) if square > norm * norm else (low, norm)


def _compute_anderson_weights(history: Array) -> Array:
    """Weights, summing to 1, for which the combined differences of the iterates are smallest."""
    A, x = np.zeros((MEMORY, MEMORY)), np.ones(MEMORY)
    for a in range(MEMORY):
        for b in range(a + 1):
            total = 0.0
            for i in range(history.shape[1]):
                total += (history[a + 1, i] - history[a, i]) * (history[b + 1, i] - history[b, i])
            A[a, b] = A[b, a] = total
        A[a, a] = A[a, a] * (1 + REGULARISATION) + TINY
    for a in range(MEMORY):
        for b in range(MEMORY):
            if b != a:
                factor = A[b, a] / A[a, a]
                x[b] -= factor * x[a]
                for c in range(MEMORY):
                    A[b, c] -= factor * A[a, c]
    total = 0.0
    for a in range(MEMORY):
        x[a] /= A[a, a]
        total += x[a]
    for a in range(MEMORY):
        x[a] /= total
    return x


def _combine_history(weights: Array, history: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = history[MEMORY, i]
    for a in range(MEMORY - 1):
        for i in range(len(out)):
            out[i] += weights[a] * (history[a + 1, i] - history[MEMORY, i])


def _copy(source: Array, out: Array) -> None:
    for i in range(len(source)):
        out[i] = source[i]


def run_sweeps(
    values: Array, rows: Array, indices: Array, sample_curvatures: Array, is_gram: bool,
    table: Array, ridge: float, blocks: Array, group_weights: Array, task_count: int,
    w: Array, state: Array, factors: Array, max_sweep_count: int,
) -> tuple[int, float, float]:  # fmt: skip
    """Sweep until no block's step exceeds its allowed error.

    Returns the number of sweeps, and the largest ratio of the two in the first and the last sweep.

    Block b is w[blocks[b]:blocks[b + 1]], with `task_count` entries per feature. Entry e has
    (first, last, offset, slot) = indices[:, e], and the column values[first:last], which acts on
    `state` as in `kernels.columns`. If `is_gram`, the state is Z'theta, with the entry's own at
    `slot`. Otherwise it is theta, whose change is multiplied by `sample_curvatures` if there are
    any. Columns are then centred implicitly: the state at `slot` is theta's part along the
    intercept, and `loadings` has each column's. The rows of `table` are unpacked below.
    `factors` start at 1, and multiply each block's curvatures.
    """
    l1, lower, upper, allowed = table[0], table[1], table[2], table[3]
    curvatures, loadings = table[4], table[5]
    is_sparse, is_weighted = len(rows) > 0, len(sample_curvatures) > 0
    block_count = len(group_weights)

    def correlate_state(e: int) -> float:
        first, last, offset, slot = indices[0, e], indices[1, e], indices[2, e], indices[3, e]
        if is_gram:
            return state[slot]
        total = 0.0
        if is_sparse:
            for i in range(first, last):
                total += values[i] * state[offset + rows[i]]
        else:
            for i in range(last - first):
                total += values[first + i] * state[offset + i]
        return total - loadings[e] * state[slot]

    def update_state(target: Array, e: int, change: float) -> None:
        first, last, offset = indices[0, e], indices[1, e], indices[2, e]
        target[indices[3, e]] -= change * loadings[e]
        if is_sparse:
            for i in range(first, last):
                row = offset + rows[i]
                target[row] -= change * values[i] * (sample_curvatures[row] if is_weighted else 1.0)
        elif is_weighted:
            for i in range(last - first):
                target[offset + i] -= change * values[first + i] * sample_curvatures[offset + i]
        else:
            for i in range(last - first):
                target[offset + i] -= change * values[first + i]

    def shrink(e: int, value: float) -> float:
        """Soft-threshold, and stop at a bound of 0."""
        shrunk = abs(value) - l1[e]
        is_blocked = (upper[e] if value > 0 else lower[e]) == 0 or curvatures[e] == 0
        is_zero = is_blocked or shrunk <= TIE_TOLERANCE * l1[e]
        return 0.0 if is_zero else math.copysign(shrunk, value)

    work = np.empty((6, len(w)))
    old, gradient, u, scaled, new, point = work[0], work[1], work[2], work[3], work[4], work[5]
    is_moving, first_error = np.ones(block_count), math.inf
    points, states = np.empty((MEMORY + 1, len(w))), np.empty((MEMORY + 2, len(state)))
    visits_all_blocks, largest_error, new_state = True, math.inf, states[MEMORY + 1]
    for sweep in range(max_sweep_count):
        phase, largest_error = sweep % (MEMORY + 1), 0.0
        for b in range(block_count):
            if not (is_moving[b] or visits_all_blocks):
                continue
            first, weight = blocks[b], group_weights[b]
            size, old_square = blocks[b + 1] - first, 0.0
            if weight == 0 and size == 1:
                curvature = curvatures[first] + ridge
                value = shrink(first, curvatures[first] * w[first] + correlate_state(first))
                value = min(max(value / curvature if value else 0.0, lower[first]), upper[first])
                change, w[first] = value - w[first], value
                is_moving[b] = value != 0 and lower[first] < value < upper[first]
                if change != 0:
                    update_state(state, first, change)
                    if abs(change) > ROUNDING * abs(value):
                        largest_error = max(largest_error, abs(change) * curvature / allowed[first])
                continue
            for i in range(size):
                old[i], gradient[i] = w[first + i], correlate_state(first + i)
                old_square += old[i] * old[i]
            while True:  # until factors[b] times the diagonal covers the curvature along the step
                u_square, excludes_zero = 0.0, False
                for i in range(size):
                    e = first + i
                    scaled[i] = factors[b] * curvatures[e] + ridge
                    u[i] = shrink(e, factors[b] * curvatures[e] * old[i] + gradient[i])
                    u_square += u[i] * u[i]
                    excludes_zero |= lower[e] > 0 or upper[e] < 0
                is_zero = u_square <= weight * weight * (1 + TIE_TOLERANCE) and not excludes_zero
                if is_zero or weight == 0:
                    for i in range(size):
                        value = 0.0 if is_zero or u[i] == 0 else u[i] / scaled[i]
                        new[i] = min(max(value, lower[first + i]), upper[first + i])
                else:
                    norm = math.sqrt(old_square)
                    _minimise_group(
                        u, scaled, lower[first:], upper[first:], size, weight, norm, new
                    )
                error = assumed = actual = is_moving[b] = 0.0
                for i in range(size):
                    e, change = first + i, new[i] - old[i]
                    if new[i] != w[e]:
                        update_state(state, e, new[i] - w[e])
                        w[e] = new[i]
                    if abs(change) > ROUNDING * abs(new[i]):
                        error += (scaled[i] * change / allowed[e]) ** 2
                        assumed += scaled[i] * change * change
                    is_moving[b] += new[i] != 0 and lower[e] < new[i] < upper[e]
                if factors[b] * task_count >= size or error <= 1:
                    break
                for i in range(size):
                    change = new[i] - old[i]
                    actual += change * (gradient[i] - correlate_state(first + i) + ridge * change)
                if not actual > MAX_CURVATURE_RATIO * assumed:
                    break
                factors[b] = min(factors[b] * actual / assumed, size / task_count)
            largest_error = max(largest_error, math.sqrt(error))
        first_error = first_error if sweep else largest_error
        if largest_error <= 1 and visits_all_blocks:
            return sweep + 1, first_error, largest_error
        visits_all_blocks = largest_error <= 1 or phase == MEMORY
        _copy(w, points[phase])
        _copy(state, states[phase])
        if phase < MEMORY:
            continue

        weights, increase = _compute_anderson_weights(points), 0.0
        _combine_history(weights, points, point)
        _combine_history(weights, states, new_state)
        for e in range(len(w)):  # keep each entry within its linear piece of the penalty
            value = min(max(point[e], lower[e]), upper[e])
            if (l1[e] > 0 and value * w[e] < 0) or w[e] == 0:
                value = 0.0
            if value != point[e]:
                update_state(new_state, e, value - point[e])
                point[e] = value
        for b in range(block_count):
            new_square = old_square = growth = 0.0
            for e in range(blocks[b], blocks[b + 1]):
                change, slot = point[e] - w[e], indices[3, e]
                new_square += point[e] * point[e]
                old_square += w[e] * w[e]
                growth += change * (point[e] + w[e])
                increase += 2 * l1[e] * (abs(point[e]) - abs(w[e]))
                increase += change * (new_state[slot] + state[slot]) * (loadings[e] - is_gram)
            if growth != 0:
                norm_sum = math.sqrt(new_square) + math.sqrt(old_square)
                increase += growth * (ridge + 2 * group_weights[b] / norm_sum)
        for i in range(0 if is_gram else len(state) - task_count):
            growth = (new_state[i] - state[i]) * (new_state[i] + state[i])
            increase += growth / sample_curvatures[i] if is_weighted else growth
        if increase < 0:
            _copy(point, w)
            _copy(new_state, state)
    return max_sweep_count, first_error, max(largest_error, 1 + ROUNDING)
