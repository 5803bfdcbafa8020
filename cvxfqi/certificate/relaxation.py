"""A proof for sparse least squares that is too large to factorize, but fits most rows exactly.

Leaving out samples can only lower the optimum. Leaving out those that the optimum fits exactly
does not change it, and what remains often has few columns.
"""

from collections.abc import Iterator

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.bases import MAX_CORE_SIZE
from cvxfqi.certificate.iterative_basis import IterativeBasis
from cvxfqi.certificate.search import DualSearch, LowerBound
from cvxfqi.certificate.subspaces import get_sample_bases
from cvxfqi.proof import verifier


def generate_relaxed_bounds(search: DualSearch) -> Iterator[LowerBound]:
    """Yield proved bounds from the overdetermined rows alone, where all rows allow no proof."""
    problem, samples = search.problem, search.statement.samples
    if problem.terms or not (problem.is_least_squares and problem.loss.designs[0].is_sparse):
        return
    is_kept = np.concatenate([_select_rows(search, t) for t in range(problem.shape[1])])
    if is_kept.all():
        return
    relaxed = search.workspace.get_cached(
        ("relaxed", samples), None, lambda: samples.select(is_kept)
    )
    statement, (W, _, precision) = (
        search.statement._replace(samples=relaxed),
        search.evaluation.point,
    )
    evaluation = verifier.evaluate_point(statement, W, problem.compute_intercepts(W), precision)
    relaxed_search = DualSearch(problem, search.workspace, statement, evaluation, search.tol)
    yield from (bound for bound in relaxed_search.generate_lower_bounds(None) if not bound.reason)


def _select_rows(search: DualSearch, task: int) -> Array:
    samples, columns = search.statement.samples, np.arange(len(search.W))
    basis = get_sample_bases(search.workspace, samples, task, columns, "free").numerical
    if isinstance(basis, IterativeBasis) and basis.blocks.columns.sum() <= MAX_CORE_SIZE:
        rows = basis.blocks.rows.copy()
        rows[basis.subspace.row_scales.argmax()] = True  # a task needs a sample
        return rows
    return np.ones(samples.sizes[task], bool)
