"""An exact active-set method for one task, on a Gram matrix H, with Cholesky updates.

It minimises w'Hw - 2 c'w + 2 l1 . |w| + ridge ||w||^2 within lower <= w <= upper, given g = c - Hw.
A free entry moves within one linear piece of the penalty; all others are fixed.
"""

import math

import numpy as np

from cvxfqi.arrays import Array

FREE_PER_ADDITION = 16  # each step frees one more entry for every so many that are free
MIN_SQUARED_PIVOT = 1e-13  # relative; a smaller one is rounding error of a dependent column
# The least relative pivots with which a column is freed at a warm start, and as one of a batch.
MIN_WARM_PIVOT, MIN_BATCH_PIVOT = 1e-5, 1e-3
MAX_CALL_FLOPS = 2e9  # a compiled call cannot be interrupted


def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def _add_scaled(factor: float, a: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] += factor * a[i]


def _substitute_forward(U: Array, x: Array, size: int) -> None:
    """Solve U'x = x."""
    for i in range(size):
        if x[i] != 0:
            x[i] /= U[i, i]
            factor = x[i]
            for c in range(np.uint64(i + 1), np.uint64(size)):
                x[c] -= factor * U[i, c]


def _append_column(
    H: Array, square: float, U: Array, order: Array, size: int, j: int, work: Array
) -> None:
    """Extend the factor U'U = (H + ridge I)[order, order] by entry j, of diagonal `square`."""
    for i in range(size):
        work[i] = H[j, order[i]]
    _substitute_forward(U, work, size)
    for i in range(size):
        U[i, size] = work[i]
    # A dependent column gets a tiny pivot: its step is long, and ends where another is fixed.
    remainder = square - _dot(work[:size], work[:size])
    U[size, size], order[size] = math.sqrt(max(remainder, MIN_SQUARED_PIVOT * square)), j


def _remove_column(U: Array, order: Array, size: int, position: int) -> None:
    """Take a column out of the factor, and restore its shape by Givens rotations."""
    for i in range(size):
        row = U[i, max(position, i - 1) : size]
        for c in range(len(row) - 1):
            row[c] = row[c + 1]
    for i in range(position, size - 1):
        order[i] = order[i + 1]
        upper, lower = U[i, i : size - 1], U[i + 1, i : size - 1]
        length = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / length, lower[0] / length
        for c in range(len(upper)):
            a, b = upper[c], lower[c]
            upper[c], lower[c] = cosine * a + sine * b, cosine * b - sine * a


def run_active_set(
    H: Array, g: Array, w: Array, l1: Array, ridge: float, lower: Array, upper: Array,
    allowed: Array, rounding: float, U: Array, order: Array, size: int,
) -> tuple[int, bool]:  # fmt: skip
    """Update w and g until no optimality error exceeds allowed_j + rounding * sqrt(H_jj).

    U already factors the first `size` entries of `order`. Returns their new number, and whether
    the method converged within one call's limit of work.
    """
    k, buffer = len(w), np.zeros((6, len(w)))
    # `sign` is the side of 0 on which a free entry moves, and is 0 for a fixed entry.
    sign, excess, step, pending = buffer[0], buffer[1], buffer[2], buffer[3]
    norms, violations = buffer[4], buffer[5]
    for i in range(size - 1, -1, -1):
        j = order[i]
        if w[j] != 0 and lower[j] < w[j] < upper[j]:
            sign[j] = math.copysign(1.0, w[j])
        else:
            _remove_column(U, order, size, i)
            size -= 1
    for j in range(k):
        norms[j] = math.sqrt(max(H[j, j], 0.0) + ridge)
        if norms[j] == 0:
            w[j] = min(max(0.0, lower[j]), upper[j])
        elif w[j] != 0 and lower[j] < w[j] < upper[j] and sign[j] == 0:
            _append_column(H, norms[j] ** 2, U, order, size, j, step)
            if U[size, size] > MIN_WARM_PIVOT * norms[j]:  # else it stays fixed where it is
                sign[j], size = math.copysign(1.0, w[j]), size + 1
    for i in range(size):
        j = order[i]
        excess[i] = g[j] - ridge * w[j] - l1[j] * sign[j]

    for step_count in range(20 * k + 200):
        for i in range(size):
            step[i] = excess[i]
        _substitute_forward(U, step, size)
        for i in range(size - 1, -1, -1):
            total = step[i]
            for c in range(np.uint64(i + 1), np.uint64(size)):
                total -= U[i, c] * step[c]
            step[i] = total / U[i, i]
        length, blocking, breakpoint_ = 1.0, -1, 0.0
        for i in range(size):
            j = order[i]
            end = upper[j] if step[i] > 0 else lower[j]
            if l1[j] > 0 and step[i] * sign[j] < 0 and end * sign[j] < 0:
                end = 0.0
            if step[i] != 0 and (end - w[j]) / step[i] < length:
                length, blocking, breakpoint_ = max((end - w[j]) / step[i], 0.0), i, end
        for i in range(size):
            j = order[i]
            w[j] = min(max(w[j] + length * step[i], lower[j]), upper[j])
            pending[j] += length * step[i]
            excess[i] *= 1 - length
        if blocking >= 0:
            w[order[blocking]], sign[order[blocking]] = breakpoint_, 0.0
            _remove_column(U, order, size, blocking)
            size -= 1
            for i in range(blocking, size):
                excess[i] = excess[i + 1]
            continue
        for j in range(k):
            if pending[j] != 0:
                _add_scaled(-pending[j], H[j], g)
                pending[j] = 0.0
        if float(step_count) * size * (size + k) > MAX_CALL_FLOPS:
            break

        for j in range(k):
            slope = g[j] - ridge * w[j]
            upward = slope - (l1[j] if w[j] >= 0 else -l1[j]) if w[j] < upper[j] else 0.0
            downward = -slope - (l1[j] if w[j] <= 0 else -l1[j]) if w[j] > lower[j] else 0.0
            error = max(upward, downward)
            is_violated = sign[j] == 0 and norms[j] > 0 and error > allowed[j] + rounding * norms[j]
            violations[j] = math.copysign(error / norms[j], upward - downward) if is_violated else 0
        # If many entries are free, several are added at once, and share one step.
        old_size = size
        for _ in range(1 + size // FREE_PER_ADDITION):
            best, largest = -1, 0.0
            for j in range(k):
                if abs(violations[j]) > largest:
                    best, largest = j, abs(violations[j])
            if best < 0:
                break
            _append_column(H, norms[best] ** 2, U, order, size, best, step)
            is_independent = U[size, size] > MIN_BATCH_PIVOT * norms[best]
            if is_independent or size == old_size:
                sign[best] = math.copysign(1.0, w[best] if w[best] != 0 else violations[best])
                excess[size], violations[best] = violations[best] * norms[best], 0.0
                size += 1
            if not is_independent:
                break
        if size == old_size:
            return size, True
    return size, False
