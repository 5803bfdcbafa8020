"""The normal equations of ridge regression, in the smaller of two spaces, and their factorizations.

    (A'A + lam I) x = b    with A = Z,  b = Z'z and W = x       in the feature space
                           with A = Z', b = z   and W = Z'x     in the sample space

A vector x, and its image A x, holds all tasks end to end.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.reductions.row_space import compute_kernel_matrix
from cvxfqi.data.design import Design
from cvxfqi.data.weighted_data import WeightedData

type Solve = Callable[[Array], Array]

# Relative shifts of the diagonal, tried in turn, for a matrix that rounding made indefinite.
DIAGONAL_SHIFTS = (0.0, 1e-14, 1e-10, 1e-6)
MIN_SPECTRAL_SHIFT = 1e6 * EPS  # of the largest eigenvalue, whose error then leaves 6 digits
# Times in units of one operation of a matrix product. They are empirical, and affect only speed.
DENSE_ENTRY_TIME, SPARSE_ENTRY_TIME, ITERATION_OVERHEAD = 30, 100, 3e6


class NormalEquations:
    """The operator A for the designs of `data`. Each `factorize` method returns a solver for x."""

    def __init__(self, data: WeightedData) -> None:
        self.data, (d, task_count) = data, data.shape
        is_sparse = data.designs[0].is_sparse
        used_count = np.count_nonzero(data.column_norms(), axis=0).max() if is_sparse else d
        self.in_feature_space = used_count <= max(data.sample_counts)
        sizes = np.full(task_count, d), np.array(data.sample_counts)
        self.sizes: Array = sizes[not self.in_feature_space]
        self.image_sizes: Array = sizes[int(self.in_feature_space)]
        self.starts = self.sizes.cumsum() - self.sizes
        self.image_starts = self.image_sizes.cumsum() - self.image_sizes

    def multiply(self, x: Array) -> Array:
        """Return A x."""
        return self._predict(x) if self.in_feature_space else self._correlate(x)

    def multiply_transposed(self, image: Array) -> Array:
        """Return A' image."""
        return self._correlate(image) if self.in_feature_space else self._predict(image)

    def _predict(self, coefficients: Array) -> Array:
        return self.data.predict(coefficients.reshape(self.data.shape, order="F"))

    def _correlate(self, vector: Array) -> Array:
        return self.data.correlate(vector).ravel(order="F")

    def get_right_side(self, data: WeightedData) -> Array:
        """Return b for the targets of `data`."""
        return data.correlations.ravel(order="F") if self.in_feature_space else data.target

    def estimate_factorization_time(self) -> float:
        """Return the time to form and factorize A'A, over the time to multiply by A and A'."""
        factorization, iteration = 0.0, ITERATION_OVERHEAD
        tasks_per_design = len(self.sizes) / len(self.data.distinct_designs)
        for Z, size in zip(self.data.distinct_designs, self.sizes.tolist(), strict=False):
            factorization += size**3 / 2 + (0 if Z.is_sparse else Z.X.size * size)
            entry_time = SPARSE_ENTRY_TIME * tasks_per_design if Z.is_sparse else DENSE_ENTRY_TIME
            iteration += Z.X.size * (entry_time + 4 * tasks_per_design)
        return factorization / iteration

    def factorize_diagonal(self, lam: float) -> Solve:
        """Invert the diagonal of the uncentred matrix, which is exact for indicator features."""
        if not self.in_feature_space:
            return np.copy
        diagonal = self.data.column_norms(raw=self.data.designs[0].is_sparse) ** 2 + lam
        return lambda residual: residual / diagonal.ravel(order="F")

    def factorize_gram(self, lam: float) -> Solve:
        """Factorize by Cholesky's method."""
        return self._solve_by_factors([factorize_shifted(gram, lam) for gram in self._grams])

    def factorize_spectrum(self, lam: float) -> Solve:
        """Shift an eigendecomposition that serves every lam, unless lam is too small for it."""
        spectra = self._spectra
        if any(s[0] + lam < MIN_SPECTRAL_SHIFT * s[-1] for s, _ in spectra):
            return self.factorize_gram(lam)
        return self._join_solvers(
            [lambda r, s=s, V=V: V @ (V.T @ r / (s + lam)[:, None]) for s, V in spectra]
        )

    def factorize_stack(self, lam: float) -> Solve:
        """Factorize A above sqrt(lam) I by QR, which does not square the condition number."""
        factors = []
        for Z in self.data.distinct_designs:
            A = Z.to_dense() if self.in_feature_space else Z.to_dense().T
            stack = np.vstack([A, np.sqrt(lam) * np.eye(A.shape[1])])
            # With the largest rows first, Householder reflections keep the digits of small ones.
            factors.append(np.linalg.qr(stack[np.argsort(-np.abs(stack).max(axis=1))], "r"))
        return self._solve_by_factors(factors)

    def _solve_by_factors(self, factors: Sequence[Array]) -> Solve:
        return self._join_solvers([lambda r, R=R: dpotrs(R, r)[0] for R in factors])

    def _join_solvers(self, solvers: Sequence[Callable[..., Array]]) -> Solve:
        """Combine solvers, one per distinct design, that take a column per task."""
        if len(solvers) == 1:
            return lambda r: solvers[0](r.reshape(len(self.sizes), -1).T).ravel(order="F")
        parts = list(zip(solvers, self.starts, self.starts + self.sizes, strict=True))
        return lambda r: np.concatenate([solve(r[i:j, None]) for solve, i, j in parts])[:, 0]

    @cached_property
    def _grams(self) -> list[Array]:
        designs = self.data.distinct_designs
        if self.in_feature_space:
            return [Z.gram for Z in designs]
        return [
            _fill_intercept_direction(compute_kernel_matrix([Z], np.ones(1)), Z) for Z in designs
        ]

    @cached_property
    def _spectra(self) -> list[tuple[Array, Array]]:
        return [np.linalg.eigh(gram) for gram in self._grams]


class SinglePrecisionEquations(NormalEquations):
    """The same for dense designs rounded to float32, whose products take half the time."""

    def __init__(self, data: WeightedData) -> None:
        super().__init__(data)
        designs = map(_round_design, data.distinct_designs)
        self.matrices = [Z if self.in_feature_space else Z.T for Z in designs]

    def multiply(self, x: Array) -> Array:
        return _multiply_tasks(self.matrices, x, self.starts)

    def multiply_transposed(self, image: Array) -> Array:
        return _multiply_tasks([A.T for A in self.matrices], image, self.image_starts)

    @cached_property
    def _grams(self) -> list[Array]:
        grams = [(A.T @ A).astype(np.float64) for A in self.matrices]
        if self.in_feature_space:
            return grams
        return list(map(_fill_intercept_direction, grams, self.data.distinct_designs, strict=True))


def _round_design(Z: Design) -> Array:
    """Return Z in float32. It is centred first, so that its means cost no digits."""
    if Z.intercept_basis is None:
        rounded = Z.X.astype(np.float32)
    else:
        shifts = Z.intercept_loadings / np.sqrt(Z.weight_sum)
        rounded = np.subtract(Z.X, shifts, out=np.empty_like(Z.X, np.float32))
    if np.ndim(Z.sqrt_weights) or Z.sqrt_weights != 1:
        rounded *= np.reshape(Z.sqrt_weights, (-1, 1)).astype(np.float32)
    return rounded


def _multiply_tasks(matrices: Sequence[Array], vector: Array, starts: Array) -> Array:
    vector = vector.astype(np.float32)
    if len(matrices) == 1:
        return (vector.reshape(len(starts), -1) @ matrices[0].T).ravel().astype(np.float64)
    parts = np.split(vector, starts[1:])
    return np.concatenate(list(map(np.matmul, matrices, parts, strict=True)), dtype=np.float64)


def _fill_intercept_direction(kernel: Array, Z: Design) -> Array:
    """Make Z Z' regular along the intercept's direction, which no right side has."""
    if (q := Z.intercept_basis) is not None:
        kernel += np.outer(q, q * kernel.diagonal().mean())
    return kernel


def factorize_shifted(matrix: Array, diagonal: Array | float) -> Array:
    """Return the upper Cholesky factor of a positive semidefinite matrix + diag(diagonal)."""
    for shift in DIAGONAL_SHIFTS:
        system = matrix.copy()
        system.flat[:: len(system) + 1] += diagonal + shift * np.abs(matrix.diagonal())
        upper, failed = dpotrf(system.T, overwrite_a=True)
        if not failed:
            break
    return upper
