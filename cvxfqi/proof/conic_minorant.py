"""A lower bound on a squared loss plus a cone program, from a dual point of the program alone.

Let r be the weighted residual at W, e = r - theta, G = 2 X'(h theta), and a the change of the
weighted predictions from W to V. Then

    loss(V) = ||r||^2 - ||e||^2 - <G, V - W> + ||e - a||^2

The last term is at least 0. It is also at least ||a||^2 / 2 - ||e||^2, and on a tall design
||a||^2 is at least a diagonal quadratic form of V - W. With that curvature, an error in the dual
point's equations for W lowers the bound only by its square.
"""

import math
from typing import NamedTuple

import numpy as np

from cvxfqi.proof.conic import MIN_SCALE, Addend, ConeVerifier, round_up
from cvxfqi.proof.conic_loss import build_residual
from cvxfqi.proof.losses import SquaredLoss
from cvxfqi.proof.rounding import (
    SAFETY,
    TINY,
    Array,
    Indices,
    Matrix,
    bound_least_eigenvalue,
    bound_norm,
    gamma,
)
from cvxfqi.proof.samples import Gradient, Samples
from cvxfqi.proof.verifier import Evaluation, Problem

MIN_EIGENVALUE = 1e-9  # for columns of norm near 1; a smaller curvature gives a poor bound
MAX_FACTOR = 2.0**200  # products of a few numbers between its inverse and itself are normal floats


class LossMinorant(NamedTuple):
    """A least-squares problem, a point, X'(2 h theta), and the result of `bound_curvature`."""

    problem: Problem
    evaluation: Evaluation
    gradient: Gradient
    curvature: Array


def bound_curvature(samples: Samples) -> Array:
    """D (d, T) with ||h (X_t v + b)||^2 >= sum_j D_jt v_j^2, for all v and any intercept b."""
    task_count = len(samples.sizes)
    columns = [
        _bound_task_curvature(samples.matrices[t], samples.h[samples.slices[t]], samples.intercept)
        for t in range(1 if samples.is_shared else task_count)
    ]
    return np.array(columns).T.repeat(task_count // len(columns), axis=1)


def _bound_task_curvature(X: Matrix, h: Array, intercept: bool) -> Array:
    """By Weyl's inequality, after an exact scaling of the columns by powers of 2."""
    (sample_count, d), failure = X.shape, np.zeros(X.shape[1])
    if sample_count < d + intercept:
        return failure
    try:
        with np.errstate(under="raise", over="raise"):
            matrix, error, weight = build_residual(X, np.zeros(sample_count), h * h, 1.0, intercept)
            matrix, error = matrix[:, :-1], error[:, :-1]
            scales = np.ldexp(1.0, -(np.frexp((matrix * matrix).sum(axis=0))[1] // 2))
            matrix, error = matrix * scales, error * scales
    except FloatingPointError:
        return failure
    gram = matrix.T @ matrix
    if not isinstance(gram, np.ndarray):
        gram, error = gram.toarray(), error.data
    shift = np.linalg.eigvalsh(gram)[0] * 0.9
    # An entry of the Gram matrix is within gamma(n) ||column i|| ||column j|| of its exact value.
    eigenvalue = bound_least_eigenvalue(gram, shift) - round_up(gamma(sample_count) * gram.trace())
    if not (
        eigenvalue > MIN_EIGENVALUE and 1 / MAX_FACTOR < scales.min() <= scales.max() < MAX_FACTOR
    ):
        return failure
    singular_value = max(math.sqrt(eigenvalue) / SAFETY - bound_norm(error), 0.0)
    return (singular_value / scales[-d:]) ** 2 * (weight / SAFETY)


@np.errstate(all="ignore")
def bound_penalised_loss(
    minorant: LossMinorant,
    weight: float,
    verifier: ConeVerifier,
    W_indices: Indices,
    x: Array,
    z: Array,
) -> float:
    """A lower bound on loss(V) + weight * (the program's minimum at V) over all V; or -inf.

    `weight` may have one rounding. `W_indices` locates V in x, and z is the program's dual point.
    """
    (samples, loss, _), evaluation, gradient, curvature = minorant
    if type(loss) is not SquaredLoss or not 1 / MAX_FACTOR < weight < MAX_FACTOR:
        return -math.inf
    value, ones = loss.enclose_value(samples, evaluation.residuals), np.ones(len(samples.sizes))
    lower = loss.bound_minorant(samples, evaluation.residuals, value, gradient, ones)
    upper = value.center + value.radius
    # With curvature, ||r||^2 - 2 ||e||^2 = 2 (||r||^2 - ||e||^2) - ||r||^2.
    constants = np.where(curvature.any(axis=0), 2 * lower - upper, lower)
    constant = math.fsum(constants) - round_up(gamma(16) * float((np.abs(lower) + upper).sum()))
    # The loss is not negative, so objective / weight >= ratio * loss + the program's objective.
    ratio = (1 - samples.weight_error - gamma(4)) / weight
    addend, x = Addend(*np.zeros((3, len(x)))), x.copy()
    x[W_indices] = evaluation.point.W
    addend.slope[W_indices] = slope = -ratio * gradient.interval.center
    slope_error = ratio * gradient.interval.radius + gamma(1) * np.abs(slope)
    addend.slope_error[W_indices] = round_up(slope_error)
    scaled_curvature = ratio * curvature / SAFETY
    addend.curvature[W_indices] = np.where(scaled_curvature > MIN_SCALE, scaled_curvature, 0.0)
    parts = ratio * constant, verifier.bound(x, z, addend)
    quotient = sum(parts) - round_up(gamma(2) * sum(map(abs, parts)))
    bound = weight * quotient - gamma(4) * abs(weight * quotient) - TINY
    return bound if math.isfinite(bound) else -math.inf
