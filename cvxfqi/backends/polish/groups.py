"""Newton's method for a sum of group norms, in variational form.

With h = lam / 2, lam ||v|| = min over eta >= 0 of ||v||^2 / eta + h^2 eta. For fixed eta the
problem is a ridge regression, so what remains is smooth and convex in eta alone:

    f(eta) = sum_t z_t' (I + Z_t diag(eta) Z_t')^-1 z_t + h^2 sum_g eta_g

At its minimum r_t = (I + ...)^-1 z_t is the residual and v_t = eta * Z_t' r_t, with exact zeros.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dtrtri

from cvxfqi.arrays import Array
from cvxfqi.backends.polish.damping import (
    DAMPING_DECREASE,
    DAMPING_INCREASE,
    MAX_RETRY_COUNT,
    is_improvement,
)
from cvxfqi.backends.reductions.standard_form import from_batches, to_batches

# Levenberg-Marquardt damping, relative to the Hessian's diagonal: initial, least, after a failure.
INITIAL_DAMPING, MIN_DAMPING, RETRY_DAMPING = 1e-10, 1e-13, 1e-4
VALUE_ROUNDING = 1e-11  # values this close, relatively, are ranked by their optimality error
# A group is 0 if its parts of the kernel matrix and of the objective are both below these.
NEGLIGIBLE_KERNEL, NEGLIGIBLE_VALUE = 1e-11, 1e-12
MAX_CHOLESKY_TRACE = 1e5  # up to this, I + Z diag(eta) Z' keeps 11 digits of the identity
MIN_DUAL_NORM = 1e-3  # limits the rescaling of the Hessian for a group with no gradient
INACTIVE_MARGIN = 1e-3  # a group this near its threshold is kept, for Newton's method to decide


class _Point(NamedTuple):
    eta: Array
    value: float
    whitened: Array  # L^-1 Z, where L L' = I + Z diag(eta) Z'
    correlations: Array  # Z'r
    dual_norms: Array  # ||Z_g' r|| / h, which is 1 on the support and at most 1 off it
    residuals: Array

    @property
    def error(self) -> float:
        return float(
            np.where(self.eta > 0, np.abs(self.dual_norms - 1), self.dual_norms - 1).max(initial=0)
        )


def minimise_groups(
    Z: Array, z: Array, labels: Array, lam: float, V: Array, tol: float, step_count: int
) -> tuple[Array, Array]:
    """V and the residuals, after at most `step_count` steps; shapes as in `StandardForm`."""
    h, group_count = lam / 2, labels.max(initial=-1) + 1
    squares = np.einsum("pmk,pmk->pk", Z, Z).max(axis=0)

    def evaluate_point(eta: Array) -> _Point:
        inverse_root, whitened = _whiten(Z, eta[labels], squares)
        v = inverse_root @ z
        correlations = whitened.mT @ v
        dual_norms = (
            np.sqrt(np.bincount(labels, (correlations**2).sum(axis=(0, 2)), group_count)) / h
        )
        value = float(np.vdot(v, v)) + h * h * eta.sum()
        return _Point(eta, value, whitened, correlations, dual_norms, inverse_root.mT @ v)

    point, damping = (
        evaluate_point(np.sqrt(np.bincount(labels, (V * V).sum(axis=1), group_count)) / h),
        INITIAL_DAMPING,
    )
    for _ in range(step_count):
        if point.error <= tol:
            break
        free_groups = np.flatnonzero((point.eta > 0) | (point.dual_norms > 1))
        hessian, gradient = _compute_derivatives(point, labels, free_groups, h)
        for _ in range(MAX_RETRY_COUNT):
            eta = point.eta.copy()
            eta[free_groups] = _compute_nonnegative_step(
                hessian, gradient, eta[free_groups], damping
            )
            trial = evaluate_point(eta)
            if is_improvement(trial, point, VALUE_ROUNDING):
                break
            damping = max(damping * DAMPING_INCREASE, RETRY_DAMPING)
        else:
            break
        point, damping = trial, max(damping / DAMPING_DECREASE, MIN_DAMPING)

    # At a degenerate optimum, such as lam_max, rounding leaves a zero group slightly nonzero.
    negligible = np.bincount(labels, point.eta[labels] * squares, group_count) < NEGLIGIBLE_KERNEL
    eta = np.where(negligible & (point.eta * h * h < NEGLIGIBLE_VALUE * point.value), 0, point.eta)
    return eta[labels, None] * from_batches(point.correlations) + 0.0, point.residuals


def _whiten(Z: Array, eta: Array, squares: Array) -> tuple[Array, Array]:
    """L^-1 and L^-1 Z, for L L' = I + Z diag(eta) Z'."""
    (designs, m, _), active = Z.shape, np.flatnonzero(eta)
    roots = np.sqrt(eta[active])
    scaled = Z[:, :, active] * roots
    if eta @ squares < MAX_CHOLESKY_TRACE:
        lower = np.linalg.cholesky(scaled @ scaled.mT + np.eye(m))
        inverse = np.array([dtrtri(each.T)[0].T for each in lower])
        return inverse, inverse @ Z
    # Forming L L' would lose the identity beside the large terms; a QR factorisation keeps it.
    identity = np.broadcast_to(np.eye(m), (designs, m, m))
    Q = np.linalg.qr(np.concatenate([scaled.mT, identity], axis=1))[0]
    inverse = Q[:, len(active) :].mT
    whitened = inverse @ Z
    large = eta[active] * squares[active] > 1
    whitened[:, :, active[large]] = Q[:, np.flatnonzero(large)].mT / roots[large]
    return inverse, whitened


def _compute_derivatives(
    point: _Point, labels: Array, free_groups: Array, h: float
) -> tuple[Array, Array]:
    """The Hessian and gradient of f / h^2 in the free groups."""
    is_free = np.zeros(len(point.eta), bool)
    is_free[free_groups] = True
    columns = np.flatnonzero(is_free[labels])
    columns = columns[np.argsort(labels[columns], kind="stable")]
    B, c = point.whitened[:, :, columns], point.correlations[:, columns] / h
    if len(B) == 1:
        hessian = (B[0].T @ B[0]) * (c[0] @ c[0].T)
    else:
        stacked = (B * c.mT).reshape(-1, len(columns))
        hessian = stacked.T @ stacked
    if len(columns) > len(free_groups):
        starts = np.searchsorted(labels[columns], free_groups)
        hessian = np.add.reduceat(np.add.reduceat(hessian, starts), starts, axis=1)
    # 1 / dual_norms is nearly linear in eta, so solving 1 / dual_norms = 1 takes fewer steps.
    dual_norms = np.maximum(point.dual_norms[free_groups], MIN_DUAL_NORM)
    scaling = np.sqrt(dual_norms + 1) / dual_norms
    return hessian * np.outer(scaling, scaling), 1 - point.dual_norms[free_groups] ** 2


def _compute_nonnegative_step(hessian: Array, gradient: Array, eta: Array, damping: float) -> Array:
    """A damped Newton step in which entries that would become negative are fixed at 0."""
    diagonal = hessian.diagonal().copy()
    free = np.flatnonzero(diagonal > 0)
    right_side = hessian @ eta + damping * diagonal * eta - gradient
    new = np.zeros_like(eta)
    while len(free):
        system = hessian[free[:, None], free]
        system.flat[:: len(free) + 1] += damping * diagonal[free]
        _, values, failed = dposv(system.T, right_side[free], overwrite_a=True)
        if failed:
            return eta
        if values.min() >= 0:
            new[free] = values
            break
        free = free[values > 0]
    return new


def remove_inactive_groups(Z: Array, z: Array, labels: Array, lam: float, V: Array) -> Array:
    """V with each group set to 0 that is better at 0 than anywhere along its own direction."""
    coefficients = to_batches(V, len(Z))
    correlations = from_batches(Z.mT @ (z - Z @ coefficients))
    curvature = from_batches(np.einsum("pmk,pmk->pk", Z, Z)[:, :, None] * coefficients**2)
    gain = np.bincount(labels, (correlations * V + curvature).sum(axis=1))
    penalty_values = lam / 2 * np.sqrt(np.bincount(labels, (V * V).sum(axis=1)))
    return V * (gain > penalty_values * (1 - INACTIVE_MARGIN))[labels, None]
