"""Projection of a dual point onto its equations, and the evidence that the verifier needs."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpotrf
from scipy.sparse.linalg import SuperLU, splu

from cvxfqi.arrays import Array
from cvxfqi.data.linear_algebra import NULL_VECTOR_DENOMINATOR, estimate_least_eigenvalue
from cvxfqi.proof.conic import (
    MAX_SMALL_MATRIX_SIZE,
    ConeProgram,
    Correction,
    compute_dense_gram,
    scale_equations,
)

# Added to the unit diagonal of the Gram matrix, so that a singular one can be factorized.
REGULARIZATION = 1e-15
# A pivot below this marks an equation as dependent on the earlier ones.
MIN_PIVOT = 1e-12
# Each null vector is a dense column while it is computed.
MAX_NULL_VECTOR_ENTRIES = 10_000_000
MAX_DENSE_EQUATIONS = 6000  # their Gram matrix takes 290 MB
# A sparse factorization is slower than a dense one from this many products per entry of B B'.
MIN_DENSE_PRODUCTS = 0.2
REFINEMENT_STEPS = 3
INVERSE_ITERATION_STEPS = 8


class DualProjection(NamedTuple):
    """The projection onto the verifier's equations, in units of the correction's `dual_scales`."""

    correction: Correction
    A_transposed: sp.csc_array
    B_transposed: sp.csc_array | None = None
    solve: Callable[[Array], Array] | None = None  # applies the inverse of B B'

    def project(self, z: Array, q: Array) -> Array:
        """The point nearest z at which A'z + q is 0 on the equations."""
        if self.solve is None:
            return z
        dual_scales, equations, equation_scales = self.correction[:3]
        for _ in range(REFINEMENT_STEPS):
            residual = equation_scales * (self.A_transposed @ z + q)[equations]
            z = z - dual_scales * (self.B_transposed @ self.solve(residual))
        return z


def project_dual_point(
    program: ConeProgram, z: Array, dual_scales: Array
) -> tuple[Array, Correction] | None:
    """The point nearest z that solves the verifier's equations, and the evidence for it."""
    projection = build_dual_projection(program, dual_scales)
    return projection and (projection.project(z, program.q), projection.correction)


def build_dual_projection(program: ConeProgram, dual_scales: Array) -> DualProjection | None:
    """Factorize the program's equations; None if they are too ill-conditioned."""
    linear = np.flatnonzero(program.curvature == 0)
    A = program.A
    entries = A.data * dual_scales.repeat(np.diff(A.indptr))
    norms = np.sqrt(np.bincount(A.indices, entries**2, A.shape[1]))[linear]
    null_vectors = {int(j): {int(j): 1.0} for j in linear[norms == 0]}
    correction = Correction(
        dual_scales, linear[norms > 0], 1 / norms[norms > 0], None, 0, null_vectors
    )
    if not len(correction.equations):
        return DualProjection(correction, A.T)
    B = scale_equations(A, correction)
    if solve := _factorize_if_dense(B):
        shift = _choose_shift(solve, B.shape[0])
        return DualProjection(correction._replace(shift=shift), A.T, B.T, solve)
    try:
        correction, B, gram, factorization = _drop_dependent_equations(B, correction)
        shift = _choose_shift(factorization.solve, B.shape[0])
        shifted = _factorize(gram, -shift)
    except RuntimeError:  # SuperLU found a pivot of exactly 0
        return None
    pivots = shifted.U.diagonal()
    if not (pivots > 0).all():
        return None
    factor = sp.csr_array(shifted.L @ sp.diags_array(np.sqrt(pivots)))[shifted.perm_r]
    return DualProjection(
        correction._replace(factor=factor, shift=shift), A.T, B.T, factorization.solve
    )


def _factorize_if_dense(B: sp.csr_array) -> Callable[[Array], Array] | None:
    """The inverse of B B' by Cholesky, if B is small or B B' is dense, and no row is dependent."""
    count, product_count = B.shape[0], np.sum(np.bincount(B.indices).astype(float) ** 2)
    is_dense = count <= MAX_DENSE_EQUATIONS and product_count > MIN_DENSE_PRODUCTS * count**2
    if not (is_dense or math.prod(B.shape) <= MAX_SMALL_MATRIX_SIZE):
        return None
    factor, failed = dpotrf(compute_dense_gram(B).T, overwrite_a=True, clean=False)
    if failed or not factor.diagonal().min() ** 2 >= MIN_PIVOT:
        return None
    return partial(cho_solve, (factor, False), check_finite=False)


def _factorize(gram: sp.csr_array, shift: float) -> SuperLU:
    """LU factors of gram + shift I with diagonal pivots only, so that U is a multiple of L'."""
    matrix = sp.csc_array(gram + shift * sp.eye_array(gram.shape[0]))
    options = {"SymmetricMode": True, "Equil": False}
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options)


def _drop_dependent_equations(
    B: sp.csr_array, correction: Correction
) -> tuple[Correction, sp.csr_array, sp.csr_array, SuperLU]:
    """The correction with independent equations only, its B, B B' and the factors of that."""
    gram = B @ B.T
    factorization = _factorize(gram, REGULARIZATION)
    is_dependent = factorization.U.diagonal()[factorization.perm_c] < MIN_PIVOT
    if not 0 < is_dependent.sum() * len(is_dependent) <= MAX_NULL_VECTOR_ENTRIES:
        return correction, B, gram, factorization
    kept, dropped = np.flatnonzero(~is_dependent), np.flatnonzero(is_dependent)
    factorization = _factorize(gram[kept][:, kept], REGULARIZATION)
    equations, scales = correction.equations, correction.equation_scales
    combinations = factorization.solve(gram[kept][:, dropped].toarray())
    combinations[np.abs(combinations) < MIN_PIVOT**0.5] = 0
    multipliers = np.round(
        NULL_VECTOR_DENOMINATOR * combinations * scales[kept, None] / scales[dropped]
    )
    null_vectors = dict(correction.null_vectors)
    for j, column in zip(equations[dropped].tolist(), multipliers.T, strict=True):
        support = np.flatnonzero(column)
        null_vectors[j] = dict(zip(equations[kept[support]].tolist(), column[support], strict=True))
        null_vectors[j][j] = -NULL_VECTOR_DENOMINATOR
    correction = correction._replace(
        equations=equations[kept], equation_scales=scales[kept], null_vectors=null_vectors
    )
    return correction, B[kept], gram[kept][:, kept], factorization


def _choose_shift(solve: Callable[[Array], Array], size: int) -> float:
    """A likely lower bound on the least eigenvalue of the matrix that `solve` inverts."""
    return estimate_least_eigenvalue(solve, size, INVERSE_ITERATION_STEPS) / 4
