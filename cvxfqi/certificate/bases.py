"""The search for a well-conditioned basis of a subspace, for the verifier to check.

It is Gram-Schmidt in rounds. The first selects the columns that are clearly independent. Each
later one takes what the basis leaves of the other columns, and normalises it.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dpstrf

from cvxfqi.arrays import Array
from cvxfqi.certificate.factored_basis import FactoredBasis
from cvxfqi.certificate.iterative_basis import IterativeBasis
from cvxfqi.data.linear_algebra import NULL_VECTOR_DENOMINATOR
from cvxfqi.errors import UnsupportedError
from cvxfqi.proof.elimination import eliminate_pivots
from cvxfqi.proof.rounding import Indices, Matrix
from cvxfqi.proof.subspace import MAX_COLUMN_ERROR, Subspace

MIN_PIVOT = 1e-6  # of a unit Gram matrix; far enough above its rounding error for a float64 proof
# Columns are "dependent to rounding" if a combination cancels to this fraction of its terms. Using
# such a direction takes coefficients whose own rounding spoils a gap of 1e-8.
DEPENDENCE_TOLERANCE = 1e-12
# Directions are multiplied in doubled precision up to this many entries, which take about a second.
MAX_ACCURATE_ENTRIES, MIN_ACCURATE_COUNT = 5_000_000, 4
NAMED_FRACTION = 1e-6  # a column takes part in a dependence if its term is above this fraction
# The dense core of a sparse factorization. The first takes 128 MB and a few seconds. The second
# takes 800 MB and a minute, so it is used only if LSQR fails.
MAX_CORE_SIZE, MAX_FALLBACK_CORE_SIZE = 4000, 10_000
# Of a sparse Gram matrix, or of a dense matrix that is formed from a sparse design: 400 MB.
MAX_DERIVED_ENTRIES = 50_000_000
PROBE_COUNT = 8  # random combinations that represent the dependent columns, if they are too many


@dataclass(frozen=True)
class Bases:
    """`numerical` leaves out the `dependencies` (k, m): directions that cancel to rounding.

    `extended` adds those of them that do not cancel exactly, as far as they could be found.
    """

    numerical: FactoredBasis
    extended: FactoredBasis
    dependencies: Array
    has_all_dependencies: bool = True  # if not, they are a random sample

    def find_dependent_features(self) -> Indices:
        """Return the features that take part in a dependence that is not known to be exact."""
        subspace, known = self.numerical.subspace, self.numerical.directions.shape[1]
        if subspace.columns is None:
            return np.arange(len(subspace.influence))
        added = self.extended.directions[:, known:]
        terms = np.abs(added if added.size else self.dependencies) * subspace.column_norms[:, None]
        is_involved = (terms > NAMED_FRACTION * terms.max(axis=0)).any(axis=1)
        return subspace.columns[is_involved[: len(subspace.columns)]]


def find_bases(subspace: Subspace, should_extend: bool = True) -> Bases:
    """Return bases of the subspace, with and without the directions that cancel to rounding.

    They are an IterativeBasis, which proves nothing, if a sparse design is too large for more.
    """
    candidates, scales = _list_candidates(subspace), 1 / subspace.column_norms
    arguments = subspace, candidates, scales[candidates], np.zeros((len(scales), 0))
    factored = FactoredBasis(*arguments)
    bases = (
        _find_factored_bases(factored, MAX_CORE_SIZE, should_extend)
        or _find_iterative_bases(IterativeBasis(*arguments))
        or _find_factored_bases(factored, MAX_FALLBACK_CORE_SIZE, should_extend)
    )
    if bases is None:
        raise UnsupportedError(
            f"{len(candidates)} unpenalised columns of a sparse design are too ill-conditioned for "
            "LSQR, and their factorization would not fit in memory; add a Ridge penalty"
        )
    return bases


def _find_iterative_bases(basis: IterativeBasis) -> Bases | None:
    """Return the bases; None if LSQR does not converge."""
    if not basis.verified.singular_value > 0:
        return None
    pending = basis.directions
    if basis.rank < np.count_nonzero(basis.subspace.row_scales):
        # What LSQR does not recover of a random vector cancels to rounding.
        probe = np.random.default_rng(0).normal(size=(basis.rank, 1))
        remainder = probe - basis.fit(basis.Q @ probe)
        if np.linalg.norm(remainder) > MIN_PIVOT:
            pending = basis.expand(remainder - basis.fit(basis.Q @ remainder))
    return Bases(basis, _add_dependencies(basis, pending), pending, has_all_dependencies=False)


def _list_candidates(subspace: Subspace) -> Indices:
    """Return columns that span the others, or all those that are not 0."""
    matrix, (row_count, column_count) = subspace.matrix, subspace.matrix.shape
    if not isinstance(matrix, np.ndarray):
        return np.flatnonzero((subspace.row_scales != 0) @ abs(matrix))
    if column_count <= row_count:
        return np.arange(column_count)
    scaled = matrix / subspace.column_norms * subspace.row_scales[:, None]
    return scipy.linalg.qr(scaled, mode="r", pivoting=True)[1][:row_count]


def _find_factored_bases(
    basis: FactoredBasis, max_core_size: int, should_extend: bool
) -> Bases | None:
    """Return the bases, given one of all candidate columns; None if they would be too large."""
    subspace, is_dense = basis.subspace, isinstance(basis.Q, np.ndarray)
    if not is_dense and basis.rank**2 > MAX_DERIVED_ENTRIES:
        row_lengths = np.bincount(basis.Q.nonzero()[0])
        if row_lengths @ row_lengths > MAX_DERIVED_ENTRIES:
            return None
    if isinstance(basis.gram, np.ndarray) and basis.verified.singular_value > MIN_PIVOT**0.5:
        return Bases(basis, basis, basis.directions)
    if (independent := _find_independent(basis.gram, max_core_size)) is None:
        return None
    others = basis.selected[np.setdiff1d(np.flatnonzero(basis.gram.diagonal()), independent)]
    if len(independent) < basis.rank:
        selected, scales = basis.selected[independent], basis.scales[independent]
        basis = FactoredBasis(subspace, selected, scales, basis.directions)
    max_count = np.inf if is_dense else MAX_DERIVED_ENTRIES // sum(subspace.matrix.shape)
    has_all = len(others) <= max(max_count / 4, PROBE_COUNT)  # there are temporary copies
    pending = np.zeros((len(subspace.column_norms), len(others) if has_all else PROBE_COUNT))
    rng = np.random.default_rng(0)
    mixture = np.eye(len(others)) if has_all else rng.normal(size=(len(others), PROBE_COUNT))
    pending[others] = mixture / subspace.column_norms[others, None]
    basis, pending = _add_clear_directions(basis, pending)
    if not (has_all or pending.size):
        return None
    if basis.rank and not basis.verified.singular_value > 0:  # the pivots hid a small eigenvalue
        if basis.rank > max_count:
            return None
        directions = basis.expand(basis.solve_upper(np.eye(basis.rank)))
        basis = FactoredBasis(subspace, basis.selected[:0], basis.scales[:0], directions)
    if pending.size and pending.shape[1] == len(others):
        multiples = NULL_VECTOR_DENOMINATOR * subspace.column_norms[others]
        subspace.limit_rank(np.round(pending * multiples), others)
        should_extend &= basis.rank < subspace.max_rank
    extended = _add_dependencies(basis, pending) if should_extend else basis
    return Bases(basis, extended, pending, has_all)


def _add_clear_directions(basis: FactoredBasis, pending: Array) -> tuple[FactoredBasis, Array]:
    """Add what the basis leaves of `pending`, and return the rest, which cancels to rounding."""
    subspace = basis.subspace
    row_scales, row_count = subspace.row_scales[:, None], np.count_nonzero(subspace.row_scales)
    while pending.size:
        for _ in range(3):  # each sweep gains at least a factor EPS / MIN_PIVOT
            pending -= basis.expand(basis.fit(subspace.matrix @ pending * row_scales))
        if basis.rank >= row_count:
            break
        product = subspace.matrix @ pending * row_scales
        sizes = subspace.column_norms @ np.abs(pending)
        clear = np.flatnonzero(np.linalg.norm(product, axis=0) > DEPENDENCE_TOLERANCE * sizes)
        basis, added = _extend_basis(basis, pending[:, clear], product[:, clear])
        if not len(added):
            break
        pending = np.delete(pending, clear[added], axis=1)
    return basis, pending


def _add_dependencies(basis: FactoredBasis, pending: Array) -> FactoredBasis:
    """Return the basis with those of the `pending` directions that do not cancel exactly."""
    subspace = basis.subspace
    if not pending.size or basis.rank >= np.count_nonzero(subspace.row_scales):
        return basis
    # The directions that cancel least are those along which a point can be clearly better.
    remainders = np.linalg.norm(subspace.matrix @ pending * subspace.row_scales[:, None], axis=0)
    order = np.argsort(-remainders / (subspace.column_norms @ np.abs(pending)))
    count = max(MIN_ACCURATE_COUNT, MAX_ACCURATE_ENTRIES // subspace.matrix.size)
    candidates = pending[:, order[:count]]
    product, errors = subspace.multiply(candidates)
    clear = np.flatnonzero(np.linalg.norm(product, axis=0) * MAX_COLUMN_ERROR > errors)
    return _extend_basis(basis, candidates[:, clear], product[:, clear])[0]


def _extend_basis(
    basis: FactoredBasis, directions: Array, product: Array
) -> tuple[FactoredBasis, Indices]:
    """Add those directions whose `product` with M is independent, and return their indices."""
    norms = np.linalg.norm(product, axis=0)
    norms[norms == 0] = np.inf
    unit = product / norms
    unit -= basis.Q @ basis.fit(unit)
    added = _find_dense_independent(unit.T @ unit)
    return (basis.append(directions[:, added] / norms[added]) if len(added) else basis), added


def _find_independent(gram: Matrix, max_core_size: int) -> Indices | None:
    """Return clearly independent columns; None if sparse elimination leaves too large a core."""
    eliminated = eliminate_pivots(gram, MIN_PIVOT)
    if not isinstance(gram, np.ndarray) and len(eliminated.core_indices) > max_core_size:
        return None
    in_core = eliminated.core_indices[_find_dense_independent(eliminated.densify_core())]
    return np.sort(np.concatenate([in_core, *(each.pivots for each in eliminated.rounds)]))


def _find_dense_independent(gram: Array) -> Indices:
    """Return the columns that pivoted Cholesky factorization takes before MIN_PIVOT is reached."""
    if not gram.diagonal().max(initial=0) > MIN_PIVOT:
        return np.zeros(0, np.intp)
    _, pivots, rank, _ = dpstrf(gram, tol=MIN_PIVOT)
    return np.sort(pivots[:rank] - 1).astype(np.intp)
