"""An exact active-set method for 0.5 ||y - X w||^2 + upper . max(w, 0) + lower . max(-w, 0).

`columns` is X transposed, with rows of norm 1 or 0, and y has norm 1. The active columns are kept
as a QR factorisation, so the accuracy depends on the condition number of X, not on its square.
"""

import numba
import numpy as np

# A unit column this close to the span of the active columns differs from it by rounding only.
RANK_TOLERANCE = 1e-12
# Optimality violations below these fractions of the threshold and residual norm are rounding.
THRESHOLD_TOLERANCE = 1e-11
RESIDUAL_TOLERANCE = 1e-14
# A least-squares residual below this fraction of ||y|| is an exact fit.
EXACT_FIT_TOLERANCE = 2e-15


@numba.njit(cache=True, fastmath={"reassoc"})
def compute_dot(left, right):
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@numba.njit(cache=True)
def add_multiple(target, factor, vector):
    for index in range(len(target)):
        target[index] += factor * vector[index]


@numba.njit(cache=True)
def orthogonalise_vector(basis, size, vector):
    """Return the coordinates of vector in basis[:size], and its orthogonal remainder."""
    coordinates = np.zeros(size)
    remainder = vector.copy()
    for _ in range(2):
        for index in range(size):
            coordinate = compute_dot(basis[index], remainder)
            coordinates[index] += coordinate
            add_multiple(remainder, -coordinate, basis[index])
    return coordinates, remainder


@numba.njit(cache=True)
def append_column(basis, triangle, size, column):
    """Extend the QR factors by column. Return False if it is linearly dependent."""
    coordinates, remainder = orthogonalise_vector(basis, size, column)
    distance = np.sqrt(compute_dot(remainder, remainder))
    if distance <= RANK_TOLERANCE or size == len(basis):
        return False
    for index in range(size):
        triangle[index, size] = coordinates[index]
    triangle[size, size] = distance
    for index in range(len(column)):
        basis[size, index] = remainder[index] / distance
    return True


@numba.njit(cache=True)
def rotate_rows(matrix, row, cosine, sine, start, stop):
    for index in range(start, stop):
        first, second = matrix[row, index], matrix[row + 1, index]
        matrix[row, index] = cosine * first + sine * second
        matrix[row + 1, index] = cosine * second - sine * first


@numba.njit(cache=True)
def remove_column(basis, triangle, active, size, position):
    """Delete active[position] from the QR factors by Givens rotations."""
    for index in range(position, size - 1):
        active[index] = active[index + 1]
        for row in range(index + 2):
            triangle[row, index] = triangle[row, index + 1]
    for row in range(position, size - 1):
        length = np.hypot(triangle[row, row], triangle[row + 1, row])
        cosine, sine = triangle[row, row] / length, triangle[row + 1, row] / length
        rotate_rows(triangle, row, cosine, sine, row, size - 1)
        rotate_rows(basis, row, cosine, sine, 0, basis.shape[1])


@numba.njit(cache=True)
def solve_triangle(triangle, values):
    """Overwrite values with the solution of triangle @ x = values."""
    size = len(values)
    for row in range(size - 1, -1, -1):
        values[row] -= compute_dot(triangle[row, row + 1 : size], values[row + 1 :])
        values[row] /= triangle[row, row]


@numba.njit(cache=True)
def find_first_zero(coef, signs, has_kink, active, direction, max_step):
    """Return the step along direction at which a coefficient reaches 0, and its position."""
    step, position = max_step, -1
    for index in range(len(direction)):
        feature = active[index]
        if has_kink[feature] and signs[feature] * direction[index] < 0:
            candidate = max(-coef[feature] / direction[index], 0.0)
            if candidate < step:
                step, position = candidate, index
    return step, position


@numba.njit(cache=True)
def solve_face(basis, triangle, active, size, y, signs, upper, lower):
    """Return the minimiser for fixed active features and signs, and its residual."""
    values, residual = orthogonalise_vector(basis, size, y)
    if compute_dot(residual, residual) < EXACT_FIT_TOLERANCE**2:
        residual = np.zeros(len(y))
    shift = np.zeros(size)
    for row in range(size):
        feature = active[row]
        shift[row] += upper[feature] if signs[feature] > 0 else -lower[feature]
        shift[row] /= triangle[row, row]
        add_multiple(shift[row + 1 :], -shift[row], triangle[row, row + 1 : size])
        add_multiple(residual, shift[row], basis[row])
        values[row] -= shift[row]
    solve_triangle(triangle, values)
    return values, residual


@numba.njit(cache=True)
def find_violator(columns, residual, upper, lower, signs, blocked):
    """Return the inactive feature that violates optimality most, or -1, and its sign."""
    largest = RESIDUAL_TOLERANCE * np.sqrt(compute_dot(residual, residual))
    violator, sign = -1, 0.0
    for feature in range(len(columns)):
        if signs[feature] == 0 and not blocked[feature]:
            correlation = compute_dot(columns[feature], residual)
            threshold = upper[feature] if correlation > 0 else lower[feature]
            violation = abs(correlation) - threshold * (1 + THRESHOLD_TOLERANCE)
            if violation > largest:
                largest, violator, sign = violation, feature, np.sign(correlation)
    return violator, sign


@numba.njit(cache=True)
def run_active_set(columns, y, upper, lower, coef):
    """Overwrite the feasible starting point coef with a minimiser."""
    feature_count, row_count = columns.shape
    capacity = min(feature_count, row_count)
    basis, triangle = np.zeros((capacity, row_count)), np.zeros((capacity, capacity))
    active = np.zeros(capacity, np.int64)
    signs = np.zeros(feature_count)
    blocked, has_kink = np.zeros(feature_count, np.bool_), np.zeros(feature_count, np.bool_)
    size = np.int64(0)
    for feature in range(feature_count):
        has_kink[feature] = upper[feature] + lower[feature] > 0
        if coef[feature] != 0 and append_column(basis, triangle, size, columns[feature]):
            active[size], signs[feature] = feature, np.sign(coef[feature])
            size += 1
        else:
            coef[feature] = 0.0
    entering = -1
    for _ in range(1000 + 100 * capacity):
        direction, residual = solve_face(basis, triangle, active, size, y, signs, upper, lower)
        for index in range(size):
            direction[index] -= coef[active[index]]
        step, position = find_first_zero(coef, signs, has_kink, active, direction, 1.0)
        for index in range(size):
            coef[active[index]] += step * direction[index]
        if position >= 0:
            leaving = active[position]
            # A feature that leaves as soon as it enters was selected by rounding error.
            blocked[leaving] = leaving == entering and step == 0
            coef[leaving] = signs[leaving] = 0.0
            remove_column(basis, triangle, active, size, position)
            size -= 1
            continue
        if entering >= 0 and signs[entering] != 0:
            blocked[:] = False
        entering, sign = find_violator(columns, residual, upper, lower, signs, blocked)
        if entering < 0:
            break
        if not append_column(basis, triangle, size, columns[entering]):
            # Exchange it for an active column along a direction that keeps X w constant.
            direction, _remainder = orthogonalise_vector(basis, size, columns[entering])
            solve_triangle(triangle, direction)
            slope = upper[entering] if sign > 0 else lower[entering]
            for index in range(size):
                direction[index] *= -sign if abs(direction[index]) > 10 * RANK_TOLERANCE else 0.0
                feature = active[index]
                threshold = upper[feature] if signs[feature] > 0 else -lower[feature]
                slope += direction[index] * threshold
            step, position = find_first_zero(coef, signs, has_kink, active, direction, np.inf)
            if position < 0 or slope >= 0:
                blocked[entering] = True
                continue
            for index in range(size):
                coef[active[index]] += step * direction[index]
            coef[active[position]] = signs[active[position]] = 0.0
            remove_column(basis, triangle, active, size, position)
            size -= 1
            if not append_column(basis, triangle, size, columns[entering]):
                blocked[entering] = True
                continue
            coef[entering] = sign * step
        active[size], signs[entering] = entering, sign
        size += 1
