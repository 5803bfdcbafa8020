"""Small numerical routines that several packages share."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from cvxfqi.arrays import Array

# Null vectors are rounded to multiples of 1 / 840, which covers all denominators up to 8.
NULL_VECTOR_DENOMINATOR = 840


def divide_where_positive(numerators: Array | float, denominators: Array, default: float) -> Array:
    """numerators / denominators, with `default` wherever the denominator is not positive."""
    out = np.full(denominators.shape, default, float)
    return np.divide(numerators, denominators, out=out, where=denominators > 0)


def replace_zero_scales(scales: Array) -> Array:
    """Non-negative `scales` with each 0 replaced by the largest, or by 1 if all are 0."""
    return np.where(scales > 0, scales, scales.max() or 1.0)


def compute_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """The thin SVD by LAPACK's gesdd, or by the slower gesvd if that does not converge."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def estimate_least_eigenvalue(solve: Callable[[Array], Array], size: int, step_count: int) -> float:
    """Inverse iteration from a fixed start, by the inverse `solve`; it never underestimates."""
    vector = np.random.default_rng(0).normal(size=size)
    for _ in range(step_count):
        vector = solve(vector / np.linalg.norm(vector))
    return float(1 / np.linalg.norm(vector))
