"""Iterative refinement of a point, with residuals and gradients in doubled precision.

It supplies the digits that a float64 solver loses on an ill-conditioned design or an exact fit.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.bases import Bases
from cvxfqi.certificate.factored_basis import FactoredBasis
from cvxfqi.certificate.proposal import make_proposal
from cvxfqi.certificate.search import MAX_SUPPORT_ENTRIES, DualSearch
from cvxfqi.certificate.subgradients import find_smooth_entries
from cvxfqi.certificate.subspaces import get_sample_bases
from cvxfqi.proof import verifier
from cvxfqi.proof.constraints import Box
from cvxfqi.proof.samples import Precision

STEP_COUNT = 2  # the first leaves an error of about EPS / MIN_PIVOT, and the second none


def compute_residuals(statement: verifier.Problem, W: Array, intercepts: Array) -> Array:
    """Return y - b - X w for all tasks, correctly rounded."""
    arguments = W, np.arange(len(W)), intercepts, Precision.DOUBLED
    return statement.samples.enclose_residuals(statement.loss.offsets, *arguments).center


def refine_intercepts(statement: verifier.Problem, W: Array, intercepts: Array) -> Array:
    """Return the float64 numbers nearest to the best intercepts for W, from an approximation."""
    samples = statement.samples
    if not samples.intercept:
        return intercepts
    sums = samples.sum_tasks(samples.h**2 * compute_residuals(statement, W, intercepts))
    return intercepts + np.nan_to_num(sums / samples.h_norms**2)


def refine_coefficients(
    statement: verifier.Problem,
    W: Array,
    intercepts: Array,
    bases: Mapping[int, FactoredBasis],
    slopes: Array | float = 0.0,
) -> Array:
    """Return W after Newton steps along the bases, with the penalty replaced by <slopes, W>."""
    samples, W = statement.samples, W.copy()
    for _ in range(STEP_COUNT):
        intercepts = refine_intercepts(statement, W, intercepts)
        vector = 2 * samples.h**2 * compute_residuals(statement, W, intercepts)
        mismatch = make_proposal(samples, Precision.DOUBLED, vector).compute_mismatch() - slopes
        for t, basis in bases.items():
            step, columns = (
                basis.expand(basis.solve_mismatch(mismatch[:, t])) / 2,
                basis.subspace.columns,
            )
            W[slice(None) if columns is None else columns, t] += step[
                : 1 if columns is None else len(columns)
            ]
            intercepts[t] += step[-1] * basis.subspace.has_intercept
    for term in statement.terms:
        W = np.clip(W, term.lower, term.upper) if isinstance(term, Box) else W
    return W


def generate_refined_points(search: DualSearch, intercepts: Array) -> Iterator[Array]:
    """Yield the searched point refined on its unpenalised entries, and then on its support."""
    problem, statement, W = search.problem, search.statement, search.W

    def refine(start: Array, bases: Mapping[int, Bases], slopes: Array | float = 0.0) -> Array:
        chosen = {t: b.extended if search.obstacle else b.numerical for t, b in bases.items()}
        return refine_coefficients(statement, start, intercepts.copy(), chosen, slopes)

    free = {t: b for t, b in search.free_bases.items() if b.numerical.subspace.uses_samples}
    if free and not search.has_rows:
        yield refine(W, free)
    is_dependent = any(each.dependencies.size for each in free.values())
    if is_dependent and not search.obstacle and not search.has_rows:
        truncated = W.copy()  # without the huge coefficients that cancel
        for t, each in free.items():
            truncated[
                slice(None) if (columns := each.numerical.subspace.columns) is None else columns, t
            ] = 0
        yield refine(truncated, free)
    duals = search.latest and search.latest.term_duals
    smooth = find_smooth_entries(problem, W, duals) if duals else W != 0
    if (
        problem.terms
        and max(problem.loss.sample_counts) * smooth.sum(axis=0).max() <= MAX_SUPPORT_ENTRIES
    ):
        bases = {
            t: get_sample_bases(
                search.workspace, statement.samples, t, np.flatnonzero(mask), "support"
            )
            for t, mask in enumerate(smooth.T)
            if mask.any()
        }
        slopes = [each.gradient for each in duals or () if each.multipliers is None]
        yield refine(W, bases, sum(slopes, np.zeros(W.shape)))
