"""A lower bound on the minimum of a cone program, with every rounding error bounded.

    minimise  sum_j (curvature_j x_j^2 / 2 + q_j x_j) + offset   subject to   b - A x in K

For z in the dual cone of K the minimum is at least that of the Lagrangian
L(x, z) = objective(x) - z'(b - A x) over all x. With g the gradient of L at any point x,

    min L(., z) = L(x, z) - sum_{j: curvature_j > 0} g_j^2 / (2 curvature_j)

provided that g_j = 0 wherever curvature_j = 0. A float64 z meets those equations only to rounding,
so the verifier shows that some exact solution lies in a small box around z, that the box is inside
the dual cone, and evaluates the formula at its worst over the box.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from cvxfqi.proof.cones import Cones, is_box_in_dual_cone
from cvxfqi.proof.rounding import (
    SAFETY,
    TINY,
    Array,
    Indices,
    bound_least_eigenvalue,
    bound_norm,
    gamma,
)

# Within these limits the product of two scales is a normal float, so it has one rounding.
MIN_SCALE, MAX_SCALE = 2.0**-500, 2.0**500
DENSE_ROW_LENGTH = 32  # a row of A with more entries fills the Gram matrix of the equations
MAX_SMALL_MATRIX_SIZE = 40_000  # entries up to which dense products beat SciPy's overhead


@dataclass(frozen=True, eq=False)
class ConeProgram:
    """The program above. Its exact A and b are within `A_error` and `b_error` of those stored."""

    curvature: Array
    q: Array
    offset: float
    A: sp.csr_array
    b: Array
    cones: Cones
    A_error: sp.csr_array
    b_error: Array

    @classmethod
    def from_exact_data(
        cls, curvature: Array, q: Array, offset: float, A: sp.csr_array, b: Array, cones: Cones
    ) -> Self:
        """The program whose A and b have no error."""
        return cls(curvature, q, offset, A, b, cones, sp.csr_array(A.shape), np.zeros(len(b)))


class Correction(NamedTuple):
    """Evidence that the equations g_j = 0 can be solved by a change of z near its rounding error.

    z changes by dual_scales * u, where B u = -equation_scales * g[equations] for the matrix
    B = diag(equation_scales) A[:, equations]' diag(dual_scales). B has full row rank if
    factor @ factor.T is close to B B' - shift I; without a factor, the verifier computes a dense
    one. Every other equation j must be implied by these: `null_vectors[j]` maps indices of
    variables to the coefficients of a combination of equations that is identically 0.
    """

    dual_scales: Array
    equations: Indices
    equation_scales: Array
    factor: sp.csr_array | None
    shift: float
    null_vectors: dict[int, dict[int, float]]


def round_up[T: (Array, float)](error_bound: T) -> T:
    """Cover the rounding and the underflow in computing an error bound from nonnegative numbers."""
    return error_bound * SAFETY + TINY


class Addend(NamedTuple):
    """The function of u: slope'(u - x) + sum_j curvature_j (u_j - x_j)^2 / 2, around a point x.

    Its exact slope is within `slope_error` of the stored one.
    """

    slope: Array
    slope_error: Array
    curvature: Array


def bound_cone_program(program: ConeProgram, x: Array, z: Array, correction: Correction) -> float:
    """A number that is at most the program's minimum, whatever the other arguments; or -inf."""
    return ConeVerifier(program, correction).bound(x, z, Addend(*np.zeros((3, len(x)))))


class ConeVerifier:
    """A program and a correction, which is verified once for any number of dual points."""

    @np.errstate(all="ignore")
    def __init__(self, program: ConeProgram, correction: Correction) -> None:
        self.program, self.correction, self.magnitudes = program, correction, abs(program.A)
        self.transposes = program.A.T, self.magnitudes.T, program.A_error.T
        self.row_lengths = np.diff(program.A.indptr)
        self.column_lengths = np.bincount(program.A.indices, minlength=len(program.q))
        dual_scales, equations, equation_scales = correction[:3]
        scales = np.r_[dual_scales[dual_scales != 0], equation_scales]
        self.singular_value = 0.0
        if ((scales >= MIN_SCALE) & (scales <= MAX_SCALE)).all():
            has_equations = len(equations) > 0
            self.singular_value = (
                _bound_least_singular_value(program, correction) if has_equations else math.inf
            )

    @np.errstate(all="ignore")
    def bound(self, x: Array, z: Array, addend: Addend) -> float:
        """A number that is at most the minimum of the objective plus the addend; or -inf."""
        program, (A_T, magnitudes_T, error_T) = self.program, self.transposes
        if not (
            self.singular_value > 0 and (np.r_[program.curvature, addend.curvature] >= 0).all()
        ):
            return -math.inf
        # A term of the gradient has one rounding, and one more for each other term.
        Px, z_sizes, x_sizes = program.curvature * x, np.abs(z), np.abs(x)
        sizes = magnitudes_T @ z_sizes + np.abs(Px) + np.abs(program.q) + np.abs(addend.slope)
        gradient_error = round_up(gamma(1) * (self.column_lengths + 4) * sizes) + addend.slope_error
        gradient = A_T @ z + Px + program.q + addend.slope
        # At least |g| for the exact A and the exact slope.
        gradient_bound = round_up(np.abs(gradient) + gradient_error + error_T @ z_sizes)
        radius = self._bound_correction(z, gradient_bound, addend)
        if not (np.isfinite(radius).all() and is_box_in_dual_cone(program.cones, z, radius)):
            return -math.inf

        slack, sizes = program.b - program.A @ x, self.magnitudes @ x_sizes + np.abs(program.b)
        slack_error = round_up(gamma(1) * (self.row_lengths + 1) * sizes)
        slack_error = round_up(slack_error + program.A_error @ x_sizes + program.b_error)
        gradient_bound = round_up(gradient_bound + magnitudes_T @ radius + error_T @ radius)
        curvature = program.curvature + addend.curvature
        curved = curvature > 0
        newton_steps = round_up(gradient_bound[curved] / curvature[curved])
        terms = np.concatenate([Px * x / 2, program.q * x, -z * slack, [program.offset]])
        deductions = [
            # Each term has at most two roundings, and their sum one. curvature * x can underflow
            # only if |x| < 2^52, so TINY covers that too.
            gamma(3) * np.abs(terms),
            # The exact z'(b - A x) at any point of the box, less the computed one at its centre.
            z_sizes * slack_error + radius * (np.abs(slack) + slack_error),
            newton_steps * gradient_bound[curved] / 2,
        ]
        deduction = round_up(np.concatenate(deductions).sum())
        if not np.isfinite(np.abs(terms).sum() + deduction):  # also if x or z is not finite
            return -math.inf
        return math.nextafter(math.fsum(terms.tolist()) - deduction, -math.inf)

    def _bound_correction(self, z: Array, gradient_bound: Array, addend: Addend) -> Array:
        """Bounds on the entries of a change of z after which all equations hold exactly; or inf.

        The least-norm solution of B u = r has ||u|| <= ||r|| / (the least singular value of B).
        """
        dual_scales, equations, equation_scales = self.correction[:3]
        is_used = (z != 0) | (dual_scales != 0)
        if not _are_other_equations_implied(self.program, is_used, self.correction, addend):
            return np.full(len(z), math.inf)
        if not len(equations):
            return np.zeros(len(z))
        residual_norm = bound_norm(equation_scales * gradient_bound[equations])
        distance = round_up(residual_norm / self.singular_value)
        return np.where(dual_scales != 0, round_up(dual_scales * distance), 0.0)


def _bound_least_singular_value(program: ConeProgram, correction: Correction) -> float:
    """A lower bound on the least singular value of the exact B, by Weyl's inequality.

    The exact B differs from the computed one by A_error and two roundings.
    """
    B, R, shift = scale_equations(program.A, correction), correction.factor, correction.shift
    if R is None:
        # An entry of B B' is a sum of at most `count` products, and one more sum joins two parts.
        count, magnitudes = int(np.diff(B.indptr).max()) + 1, abs(B)
        row_sums = magnitudes @ np.bincount(B.indices, magnitudes.data, B.shape[1])
        error = round_up(gamma(count) * row_sums.max())
        eigenvalue = bound_least_eigenvalue(compute_dense_gram(B), shift) - error
    else:
        eigenvalue = shift - _bound_factorization_error(B, R, shift)
    if not (eigenvalue := math.nextafter(eigenvalue, -math.inf)) > 0:
        return 0.0
    B_error = (
        scale_equations(program.A_error, correction).data if program.A_error.nnz else B.data[:0]
    )
    perturbation = round_up(bound_norm(B_error) + gamma(2) * bound_norm(B.data))
    return math.nextafter(math.nextafter(math.sqrt(eigenvalue), 0) - perturbation, -math.inf)


def _bound_factorization_error(B: sp.csr_array, R: sp.csr_array, shift: float) -> float:
    """||E|| for B B' = shift I + R R' + E; then B B' has no eigenvalue below shift - ||E||."""
    ones = np.ones(B.shape[0])
    # One product forms B B' - R R', so an entry is a sum of at most `count` terms.
    left, right = sp.hstack([B, R], format="csr"), sp.hstack([B, -R], format="csr")
    count = int(np.diff(left.indptr).max())
    E = left @ right.T - shift * sp.eye_array(len(ones))
    # The exact E is symmetric, so its 2-norm is at most its largest absolute row sum.
    product_errors = gamma(count) * (abs(left) @ (abs(left).T @ ones))
    return round_up((abs(E) @ ones + product_errors).max())


def compute_dense_gram(B: sp.csr_array) -> Array:
    """B B' as a dense matrix. Only the long columns of a large B are multiplied as dense ones."""
    if math.prod(B.shape) <= MAX_SMALL_MATRIX_SIZE:
        dense = B.toarray()
        return dense @ dense.T
    is_long = np.bincount(B.indices, minlength=B.shape[1]) > DENSE_ROW_LENGTH
    dense, sparse = B[:, is_long].toarray(), B[:, ~is_long]
    gram, rest = dense @ dense.T, sp.coo_array(sparse @ sparse.T)
    np.add.at(gram, rest.coords, rest.data)
    return gram


def scale_equations(A: sp.csr_array, correction: Correction) -> sp.csr_array:
    """diag(equation_scales) A[:, equations]' diag(dual_scales), with two roundings per entry."""
    B = A.tocsc()[:, correction.equations].T
    scales = correction.equation_scales.repeat(np.diff(B.indptr))
    B.data = B.data * (scales * correction.dual_scales[B.indices])
    B.eliminate_zeros()
    return B


def _are_other_equations_implied(
    program: ConeProgram, is_used: NDArray[np.bool_], correction: Correction, addend: Addend
) -> bool:
    """Whether g_j = 0 for all j without curvature follows from the equations in `correction`.

    If q'd = 0 and (A d)_i = 0 on each row i where z may be nonzero, then d'g = 0 for all those z.
    It follows that g_j = 0 if d_j != 0 and the rest of d is on solved equations without curvature.
    Rational arithmetic makes the test exact.
    """
    is_linear = (program.curvature == 0) & (addend.curvature == 0)
    is_unsolved = is_linear.copy()
    is_unsolved[correction.equations] = False
    if not is_unsolved.any():
        return True
    solved = set(np.flatnonzero(is_linear & ~is_unsolved).tolist())
    coefficients = sp.vstack([program.A[is_used], sp.csr_array([program.q])], format="csc")
    has_error = program.A_error[is_used].count_nonzero(axis=0) > 0
    has_error |= (addend.slope != 0) | (addend.slope_error != 0)
    for j in np.flatnonzero(is_unsolved).tolist():
        null_vector = correction.null_vectors.get(j, {})
        if not null_vector.get(j) or not null_vector.keys() <= solved | {j}:
            return False
        sums: dict[int, Fraction] = {}
        for k, multiplier in null_vector.items():
            stored = slice(*coefficients.indptr[k : k + 2])
            entries = coefficients.data[stored]
            if has_error[k] or not np.isfinite([multiplier, *entries]).all():
                return False
            for i, entry in zip(coefficients.indices[stored], entries, strict=True):
                sums[i] = sums.get(i, 0) + Fraction(entry) * Fraction(multiplier)
        if any(sums.values()):
            return False
    return True
