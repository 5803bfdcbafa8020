"""Path-following Newton methods, which are insensitive to column units and conditioning.

A barrier has `size` terms, `compute_value(coef, mu)`, `compute_penalty(coef)`, and
`linearise(coef, mu)`, which returns (A, b) with Hessian A.T @ A and gradient -A.T @ b.
"""

import numpy as np
from scipy import linalg

from .lasso import convert_to_dense, replace_zeros, solve_least_squares

# A point on the central path has a duality gap of at most 2 * mu * size.
TARGET_GAP = 5e-9
# A squared residual below this fraction of ||y||^2 is rounding error.
EXACT_FIT_LOSS = 1e-28


def follow_central_path(X, y, barrier):
    """Minimise 0.5 ||y - X w||^2 plus the penalty or constraint that barrier smooths."""
    coef, residual = np.zeros(X.shape[1]), y
    mu = y @ y / (2 * barrier.size)
    while mu > 0:
        for _ in range(50):
            root_hessian, targets = barrier.linearise(coef, mu)
            system = np.vstack([X, root_hessian])
            scales = replace_zeros(np.linalg.norm(system, axis=0))
            direction = linalg.lstsq(
                system / scales,
                np.concatenate([residual, targets]),
                cond=1e-14,
                lapack_driver="gelsy",
                check_finite=False,
            )[0]
            direction /= scales
            decrement = np.sum((system @ direction) ** 2)
            change, value = X @ direction, barrier.compute_value(coef, mu)
            for step in 0.5 ** np.arange(30):
                increase = step * change @ (step * change / 2 - residual)
                increase += barrier.compute_value(coef + step * direction, mu) - value
                if increase <= -0.1 * step * decrement:
                    break
            else:
                break
            coef = coef + step * direction
            residual = y - X @ coef
            if decrement <= mu:
                break
        objective = residual @ residual / 2 + barrier.compute_penalty(coef)
        if mu * barrier.size <= max(TARGET_GAP * objective, EXACT_FIT_LOSS * (y @ y)):
            break
        mu /= 30
    return coef


def smooth_norms(norms, mu):
    """Return the barrier's value, its derivative divided by norms, and its second derivative."""
    root = np.hypot(norms, mu)
    value = np.sum(root - mu * np.log1p(root / mu))
    return value, 1 / (mu + root), mu / (root * (mu + root))


class GroupBarrier:
    """The sum over g of thresholds[g] * ||coef[labels == g]||."""

    def __init__(self, labels, thresholds):
        self.labels, self.size = labels, len(thresholds)
        self.thresholds = thresholds[labels]
        self.same_group = labels[:, None] == labels

    def compute_norms(self, coef):
        return np.sqrt(np.bincount(self.labels, (self.thresholds * coef) ** 2))

    def compute_penalty(self, coef):
        return self.compute_norms(coef).sum()

    def compute_value(self, coef, mu):
        return smooth_norms(self.compute_norms(coef), mu)[0]

    def linearise(self, coef, mu):
        norms = self.compute_norms(coef)[self.labels]
        _, tangential, radial = smooth_norms(norms, mu)
        unit = self.thresholds * coef / replace_zeros(norms)
        root = np.outer((np.sqrt(radial) - np.sqrt(tangential)) * unit, unit) * self.same_group
        root += np.diag(np.sqrt(tangential))
        return root * self.thresholds, -unit * norms * tangential / np.sqrt(radial)


class TraceBarrier:
    """lam times the trace norm of coef.reshape(shape)."""

    def __init__(self, shape, lam):
        self.shape, self.lam, self.size = shape, lam, min(shape)

    def compute_norms(self, coef):
        return self.lam * np.linalg.svd(coef.reshape(self.shape), compute_uv=False)

    def compute_penalty(self, coef):
        return self.compute_norms(coef).sum()

    def compute_value(self, coef, mu):
        return smooth_norms(self.compute_norms(coef), mu)[0]

    def linearise(self, coef, mu):
        left, values, right = np.linalg.svd(self.lam * coef.reshape(self.shape))
        size, diagonal = self.size, np.arange(self.size)
        _, tangential, radial = smooth_norms(values, mu)
        # basis[i, j] is the matrix outer(left[:, i], right[j]), in which the Hessian is sparse.
        basis = np.einsum("ai,jb->ijab", left, right).reshape(*self.shape, -1)
        root = np.empty_like(basis)
        root[size:, :size] = basis[size:, :size] * np.sqrt(tangential)[:, None]
        root[:size, size:] = basis[:size, size:] * np.sqrt(tangential)[:, None, None]
        # Divided differences of the derivative, in a form without cancellation.
        padded = np.maximum(values, 1e-9 * mu)
        roots = np.hypot(padded, mu)
        sums = padded[:, None] + padded
        cross = np.outer(padded, roots) + np.outer(roots, padded)
        symmetric = np.sqrt(mu * (1 + mu * sums / cross) * np.outer(tangential, tangential))
        skew = np.sqrt(np.add.outer(padded * tangential, padded * tangential) / sums)
        square = basis[:size, :size]
        root[:size, :size] = ((symmetric + skew) / 2)[..., None] * square
        root[:size, :size] += ((symmetric - skew) / 2)[..., None] * square.transpose(1, 0, 2)
        targets = np.zeros(self.shape)
        targets[diagonal, diagonal] = -values * tangential / np.sqrt(radial)
        return self.lam * root.reshape(len(coef), -1), targets.ravel()


class IntervalBarrier:
    """The constraint lower <= rows @ coef <= upper, which 0 must satisfy strictly."""

    def __init__(self, rows, lower, upper):
        self.rows, self.lower, self.upper, self.size = rows, lower, upper, len(rows)

    def compute_penalty(self, coef):
        return 0.0

    def compute_value(self, coef, mu):
        values = self.rows @ coef
        slacks = np.concatenate([self.upper - values, values - self.lower])
        return -mu * np.log(slacks).sum() if slacks.min() > 0 else np.inf

    def linearise(self, coef, mu):
        values = self.rows @ coef
        above, below = 1 / (self.upper - values), 1 / (values - self.lower)
        root = np.hypot(above, below)
        return np.sqrt(mu) * root[:, None] * self.rows, np.sqrt(mu) * (below - above) / root


def solve_bounded(X, y, features, bound):
    """Minimise ||y - X w||^2 subject to abs(features @ w) <= bound."""
    X, y, features = convert_to_dense(X), convert_to_dense(y), convert_to_dense(features)
    coef = solve_least_squares(X, y)
    if np.all(np.abs(features @ coef) <= bound):
        return coef
    if bound == 0:
        scales = replace_zeros(np.linalg.norm(features, axis=0))
        rows = features / scales
        rows /= replace_zeros(np.linalg.norm(rows, axis=1))[:, None]
        basis = linalg.null_space(rows) / scales[:, None]
        return basis @ solve_least_squares(X @ basis, y)
    return follow_central_path(X, y, IntervalBarrier(features / bound, -1.0, 1.0))
