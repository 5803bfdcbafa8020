"""Newton's method for the trace norm at a fixed rank.

With h = lam / 2 and V = A B', lam ||V||_* = min h (||A||^2 + ||B||^2), which is smooth in A and B.
"""

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.polish.damping import (
    DAMPING_DECREASE,
    DAMPING_INCREASE,
    MAX_RETRY_COUNT,
    is_improvement,
)
from cvxfqi.backends.reductions.standard_form import from_batches, to_batches
from cvxfqi.data.linear_algebra import compute_svd

MAX_DENSE_UNKNOWNS = 1200  # beyond this, conjugate gradients replace a Cholesky factorisation
CG_TOLERANCE, MAX_CG_ITERATION_COUNT = 1e-4, 1000  # an inexact Newton step still gains 4 digits
INITIAL_DAMPING = 1e-9  # Levenberg-Marquardt, relative to h
DIAGONAL_ROUNDING = 64 * EPS  # of the Hessian; rotations of A and B leave it singular
# Smaller relative singular values are rounding error: of V, and of V after a change of basis.
RANK_TOLERANCE, LIFTED_RANK_TOLERANCE = 8 * EPS, 64 * EPS
VALUE_ROUNDING = 1e-13  # values this close, relatively, are ranked by their optimality error
# A singular value within this relative margin of its threshold is kept: at the start, and at the
# end, where the margin is negative so that one that is nonzero only by rounding is dropped.
INITIAL_MARGIN, FINAL_MARGIN = 1e-3, -1e-11


class _Factors:
    """A, the best B for it, and both rebalanced so that A'A = B'B."""

    def __init__(self, Z: Array, z: Array, h: float, A: Array) -> None:
        self.Z, self.h = Z, h
        fitted = Z @ A
        system = fitted.mT @ fitted + h * np.eye(A.shape[1])
        B = from_batches(np.linalg.solve(system, fitted.mT @ z)).T
        Q, R = np.linalg.qr(B)
        _, s, rotation = compute_svd(A @ R.T)
        rotation, s = rotation[s > 0], s[s > 0]
        # A is formed by mixing columns only, which keeps each row's relative accuracy.
        self.A, self.B = A @ (R.T @ rotation.T) / np.sqrt(s), Q @ rotation.T * np.sqrt(s)
        self.V = self.A @ self.B.T
        self.residuals = z - Z @ to_batches(self.V, len(Z))
        self.correlations = from_batches(Z.mT @ self.residuals)
        self.value = float(np.vdot(self.residuals, self.residuals)) + 2 * h * s.sum()
        self.gradient = self._concatenate(
            h * self.A - self.correlations @ self.B, h * self.B - self.correlations.T @ self.A
        )
        misfit = np.linalg.norm(h * self.A - self.correlations @ self.B, axis=0) / (h * np.sqrt(s))
        self.error = float(misfit.max(initial=0))

    @staticmethod
    def _concatenate(A: Array, B: Array) -> Array:
        return np.concatenate([A.ravel(), B.ravel()])

    def multiply_hessian(self, step: Array) -> Array:
        A, B, Z = self.A, self.B, self.Z
        dA, dB = step[: A.size].reshape(A.shape), step[A.size :].reshape(B.shape)
        change = from_batches(Z.mT @ (Z @ to_batches(dA @ B.T + A @ dB.T, len(Z))))
        return self.h * step + self._concatenate(
            change @ B - self.correlations @ dB, change.T @ A - self.correlations.T @ dA
        )

    def compute_hessian(self) -> Array:
        A, B = self.A, self.B
        (k, rank), task_count = A.shape, len(B)
        grams = self.Z.mT @ self.Z
        outer = B[:, :, None] * B[:, None, :]
        outer = outer.sum(axis=0, keepdims=True) if len(grams) == 1 else outer
        AA = np.tensordot(grams, outer, (0, 0)).transpose(0, 2, 1, 3).reshape(A.size, A.size)
        gram_A = np.broadcast_to(grams @ A, (task_count, k, rank))
        AB = np.einsum("tiq,tp->iptq", gram_A, B) - np.einsum(
            "it,pq->iptq", self.correlations, np.eye(rank)
        )
        AB = AB.reshape(A.size, B.size)
        BB = np.zeros((task_count, rank, task_count, rank))
        BB[np.arange(task_count), :, np.arange(task_count)] = A.T @ gram_A
        hessian = np.block([[AA, AB], [AB.T, BB.reshape(B.size, B.size)]])
        hessian.flat[:: len(hessian) + 1] += self.h
        return hessian

    def compute_step(self, damping: float) -> Array | None:
        """The Newton step in A with `damping` * h added to the Hessian; None if not definite."""
        size, shift = len(self.gradient), damping * self.h
        if size <= MAX_DENSE_UNKNOWNS:
            hessian = self.compute_hessian()
            hessian.flat[:: size + 1] += shift + DIAGONAL_ROUNDING * hessian.diagonal()
            _, step, failed = dposv(hessian.T, -self.gradient, overwrite_a=True)
            return None if failed else step[: self.A.size].reshape(self.A.shape)
        squares = np.broadcast_to((self.Z**2).sum(axis=1), (len(self.B), len(self.A)))
        fitted = np.broadcast_to(((self.Z @ self.A) ** 2).sum(axis=1), self.B.shape)
        diagonal = self._concatenate(squares.T @ self.B**2, fitted) + self.h + shift
        system = LinearOperator(
            (size, size), lambda x: self.multiply_hessian(x) + shift * x, dtype=float
        )
        jacobi = LinearOperator((size, size), lambda x: x / diagonal, dtype=float)
        step = cg(
            system, -self.gradient, rtol=CG_TOLERANCE, maxiter=MAX_CG_ITERATION_COUNT, M=jacobi
        )[0]
        return step[: self.A.size].reshape(self.A.shape)


def minimise_low_rank(
    Z: Array, z: Array, lam: float, V: Array, tol: float, step_count: int
) -> tuple[Array, Array]:
    """V and the residuals, after at most `step_count` steps; shapes as in `StandardForm`."""
    h, rows = lam / 2, Z.reshape(Z.shape[0] * Z.shape[1], len(V))
    if V.size > MAX_DENSE_UNKNOWNS and len(V) > 2 * len(rows):
        # V lies in the span of the designs' rows.
        basis, R = np.linalg.qr(rows.T)
        reduced = R.T.reshape(*Z.shape[:2], -1)
        V, residuals = minimise_low_rank(reduced, z, lam, basis.T @ V, tol, step_count)
        _, s, Vt = compute_svd(V)
        right = Vt[s > LIFTED_RANK_TOLERANCE * s[0]]
        return basis @ (V @ right.T) @ right, residuals
    point = _Factors(Z, z, h, _truncate_factor(Z, z, h, V, margin=INITIAL_MARGIN))
    damping = INITIAL_DAMPING
    for _ in range(step_count):
        if point.error <= tol:
            break
        for _ in range(MAX_RETRY_COUNT):
            step = point.compute_step(damping + min(point.error, 1.0))
            if step is not None:
                trial = _Factors(Z, z, h, point.A + step)
                if is_improvement(trial, point, VALUE_ROUNDING):
                    break
            damping = max(damping * DAMPING_INCREASE, min(point.error, 1.0))
        else:
            break
        point, damping = trial, damping / DAMPING_DECREASE
        truncated = _truncate_factor(
            Z, z, h, point.V, margin=min(point.error, INITIAL_MARGIN) + FINAL_MARGIN / 10
        )
        if truncated.shape[1] < point.A.shape[1] and point.error > tol:
            smaller = _Factors(Z, z, h, truncated)
            point = smaller if smaller.value <= point.value * (1 + VALUE_ROUNDING) else point
    truncated = _truncate_factor(Z, z, h, point.V, margin=FINAL_MARGIN)
    if truncated.shape[1] < point.A.shape[1]:
        smaller = _Factors(Z, z, h, truncated)
        point = smaller if smaller.value <= point.value * (1 + VALUE_ROUNDING) else point
    return point.V + 0.0, point.residuals


def _truncate_factor(Z: Array, z: Array, h: float, V: Array, margin: float) -> Array:
    """The factor A of V, without each singular value that is better at 0 than anywhere else."""
    _, s, Vt = compute_svd(V)
    kept = s > RANK_TOLERANCE * s.max(initial=0)
    s, Vt = s[kept], Vt[kept]
    scaled = V @ Vt.T
    correlations = from_batches(Z.mT @ (z - Z @ to_batches(V, len(Z))))
    curvature = (((Z @ scaled) ** 2).sum(axis=1) * Vt.T**2).sum(axis=0)
    kept = (scaled * (correlations @ Vt.T)).sum(axis=0) + curvature > h * s * (1 - margin)
    return scaled[:, kept] / np.sqrt(s[kept])
