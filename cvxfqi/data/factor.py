"""A rank-revealing SVD of some directions of a design: Z D = U diag(s) V'.

D selects or combines columns and scales each to unit norm, so that the rank does not depend on
units. A singular value that rounding of the data could explain counts as zero.
"""

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.data.design import ALL, Design
from cvxfqi.data.immutable import immutable, set_attributes
from cvxfqi.data.linear_algebra import compute_svd, divide_where_positive
from cvxfqi.errors import UnsupportedError

MAX_DENSE_ENTRIES = 100_000_000  # of a dense matrix that is formed from sparse data: 800 MB
SVD_COPY_COUNT = 4  # matrices of the size of its argument that LAPACK's SVD holds at once
MIN_GRAM_ENTRIES = 50_000  # on a smaller block, an explicit SVD takes about a millisecond
# The least relative eigenvalue that is read from a Gram matrix, which squares the condition number.
# A dense design can fall back on the SVD, so its limit is stricter.
MIN_DENSE_EIGENVALUE, MIN_SPARSE_EIGENVALUE = 1e-7, 1e-11
SVD_ERROR = 1e-13  # of a computed singular value, relative to the largest, for up to a million rows
NULL_VECTOR_TOLERANCE = 1e-13  # on |Z D v| for a discarded direction v: rounding error only
EXACT_FIT_TOLERANCE = 1e3 * EPS  # a relative residual below this is rounding error
MAX_NORM_RATIO = 100  # of columns that one basis vector may mix without losing the small ones
DATA_ROUNDING = 16 * EPS  # of an uncentred column, after weighting, centring and scaling
CANCELLATION_TOLERANCE = 8 * EPS  # a difference below this fraction of its terms is an exact 0


@immutable
class Factor:
    """The factorisation for `directions`: column indices (k,), or a basis (d, k)."""

    design: Design
    requested_directions: Array
    directions: Array  # the same span
    column_norms: Array  # of Z along each direction
    inverse_norms: Array
    s: Array
    V: Array
    _U: Array | None  # None if it is implicit

    def __init__(self, design: Design, directions: Array) -> None:
        directions = directions.copy()
        set_attributes(self, design=design, requested_directions=directions)
        if directions.ndim == 2:
            directions = _grade_basis(directions, design.norms)
        set_attributes(self, directions=directions)
        norms = self._combine_norms(design.norms)
        inverse_norms = divide_where_positive(1, norms, 0)
        set_attributes(self, column_norms=norms, inverse_norms=inverse_norms)
        n, k = design.shape[0], len(norms)
        is_tall = directions.ndim == 1 and n > k and n * k > MIN_GRAM_ENTRIES
        if design.is_sparse and (k if is_tall else SVD_COPY_COUNT * n) * k > MAX_DENSE_ENTRIES:
            raise UnsupportedError(
                f"a dense factorization of {n} x {k} entries of a sparse design would take more "
                f"than {8 * MAX_DENSE_ENTRIES // 10**6} MB of memory"
            )
        if not (is_tall and self._factorise_gram()):
            self._factorise_columns()

    def _combine_norms(self, norms: Array) -> Array:
        is_selection = self.directions.ndim == 1
        return norms[self.directions] if is_selection else norms @ np.abs(self.directions)

    def _exceeds_rounding(self, s: Array, V: Array) -> Array:
        """A mask of the singular values that rounding of the uncentred data cannot explain."""
        raw = self._combine_norms(self.design.raw_norms) * self.inverse_norms
        data_errors = DATA_ROUNDING * np.linalg.norm(V.T * raw, axis=1)
        return s > np.maximum(data_errors, SVD_ERROR * s.max(initial=1))

    def _factorise_columns(self) -> None:
        design, directions = self.design, self.directions
        block = design.to_dense(directions) if directions.ndim == 1 else design.multiply(directions)
        block *= self.inverse_norms
        is_wide = block.shape[0] < block.shape[1] and block.size > MIN_GRAM_ENTRIES
        U, s, Vt = (is_wide and _compute_wide_svd(block)) or compute_svd(block)
        kept = self._exceeds_rounding(s, Vt.T)
        set_attributes(self, _U=U[:, kept], s=s[kept], V=Vt[kept].T)

    def _factorise_gram(self) -> bool:
        """Factorise the Gram matrix, which is faster on tall data; False if the rank is unclear."""
        has_all_columns = len(self.directions) == self.design.shape[1]
        gram = self.design.compute_gram(ALL if has_all_columns else self.directions)
        gram *= np.outer(self.inverse_norms, self.inverse_norms)
        squares, V = np.linalg.eigh(gram)
        least = MIN_SPARSE_EIGENVALUE if self.design.is_sparse else MIN_DENSE_EIGENVALUE
        kept = (squares > least * squares[-1]) & self._exceeds_rounding(np.sqrt(abs(squares)), V)
        set_attributes(self, _U=None, s=np.sqrt(squares[kept]), V=V[:, kept])
        if self.design.is_sparse or kept.all():
            return True
        discarded = self.design.multiply(self._multiply_directions(V[:, ~kept]))
        return bool(np.abs(discarded).max() < NULL_VECTOR_TOLERANCE)

    def _multiply_directions(self, scaled: Array) -> Array:
        """D scaled: from coefficients of the unit-norm directions to all d features."""
        values = (scaled.T * self.inverse_norms).T
        if self.directions.ndim == 2:
            return self.directions @ values
        full = np.zeros((self.design.shape[1], *values.shape[1:]))
        full[self.directions] = values
        return full

    def _solve_transposed(self, gradient: Array) -> Array:
        """diag(1 / s) V' D' gradient: the coordinates of the r that has Z'r = gradient."""
        is_selection = self.directions.ndim == 1
        values = gradient[self.directions] if is_selection else self.directions.T @ gradient
        return ((self.V.T @ (values.T * self.inverse_norms).T).T / self.s).T

    def compute_coordinates(self, vector: Array) -> Array:
        """U' vector."""
        if self._U is not None:
            return self._U.T @ vector
        return self._solve_transposed(self.design.multiply_transposed(vector))

    def expand_coordinates(self, coordinates: Array) -> Array:
        """U coordinates."""
        if self._U is not None:
            return self._U @ coordinates
        return self.design.multiply(self._compute_coefficients(coordinates))

    def _compute_coefficients(self, coordinates: Array) -> Array:
        """The smallest w among the directions with Z w = U coordinates."""
        return self._multiply_directions(self.V @ (coordinates.T / self.s).T)

    def solve_least_squares(self, vector: Array) -> Array:
        """The w among the directions that minimises ||vector - Z w||, refined once."""
        w = self._compute_coefficients(self.compute_coordinates(vector))
        residual = vector - self.design.multiply(w)
        return w + self._compute_coefficients(self.compute_coordinates(residual))

    def project_onto_affine_set(self, vector: Array, correlations: Array) -> Array:
        """The nearest vector whose Z' vector equals `correlations` along the directions."""
        target = self._solve_transposed(correlations)
        norm = np.linalg.norm(vector)
        for _ in range(2 if self._U is not None else 3):
            correction = self.expand_coordinates(target - self.compute_coordinates(vector))
            vector = self.design.remove_intercept(vector + correction)
        if np.linalg.norm(vector) <= EXACT_FIT_TOLERANCE * norm:
            return self.expand_coordinates(target)
        return vector

    def compute_reduced_design(self) -> Array:
        """U' Z[:, directions]: a design with at most k rows and the same Gram matrix."""
        return self.s[:, None] * self.V.T * self.column_norms


def _compute_wide_svd(block: Array) -> tuple[Array, Array, Array] | None:
    """The SVD from the Gram matrix of the rows, which is faster; None if the rank is unclear."""
    squares, U = np.linalg.eigh(block @ block.T)
    kept, rotated = squares > MIN_DENSE_EIGENVALUE * squares[-1], U.T @ block
    if not np.abs(rotated[~kept]).max(initial=0) < NULL_VECTOR_TOLERANCE:
        return None
    s = np.sqrt(squares[kept])
    return U[:, kept], s, rotated[kept] / s[:, None]


def _grade_basis(basis: Array, norms: Array) -> Array:
    """The same span after Gaussian elimination, so that a large column dominates one vector."""
    basis, remaining = basis.copy(), list(range(basis.shape[1]))
    for _ in range(len(remaining) if norms.max() > MAX_NORM_RATIO * norms.min() else 0):
        weighted = np.abs(basis[:, remaining]) * norms[:, None]
        row, index = np.unravel_index(weighted.argmax(), weighted.shape)
        if weighted[row, index] == 0:
            break
        pivot = basis[:, remaining.pop(index)]
        change = np.outer(pivot, basis[row, remaining] / pivot[row])
        remainder = basis[:, remaining] - change
        is_nonzero = np.abs(remainder) > CANCELLATION_TOLERANCE * np.abs(change)
        basis[:, remaining] = np.where(is_nonzero, remainder, 0)
    return basis
