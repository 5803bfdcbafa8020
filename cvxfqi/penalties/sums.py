"""Properties of a weighted sum of analysed penalties, from those of its terms."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.linalg

from cvxfqi.arrays import Array
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.base import Sum, Term
from cvxfqi.penalties.protocols import BlockSeparable, Proximable, Shape, Step

type Terms = Sequence[Term[AnalysedPenalty]]


def has_prox(terms: Terms) -> bool:
    """Whether `SumProx` applies: every term has a prox."""
    return all(isinstance(penalty, Proximable) for _, penalty in terms)


def get_common_row_steps(terms: Terms, steps: Array) -> Step:
    """Steps of at most `steps` (d,) that the prox of every term can take."""
    if not terms:
        return steps[:, None]
    first, *others = (penalty.row_steps(steps) for _, penalty in terms)
    are_equal = all(np.array_equal(np.ravel(first), np.ravel(other)) for other in others)
    return first if are_equal else float(steps.min())


def estimate_sum_bounds(terms: Terms, max_value: float, shape: Shape) -> Array:
    """Roughly how large each row of a feasible W can be if the sum is at most `max_value`."""
    bounds = np.full(shape[0], np.inf)
    for weight, penalty in terms:
        max_term_value = max_value / weight if weight else np.inf
        bounds = np.minimum(bounds, penalty.estimate_coefficient_bounds(max_term_value, shape))
    return bounds


def get_common_row_blocks(terms: Terms, d: int) -> Array | None:
    """A block label per row over which all terms are separable, or None."""
    partitions = []
    for _, penalty in terms:
        labels = penalty.get_row_blocks(d) if isinstance(penalty, BlockSeparable) else None
        if labels is None:
            return None
        partitions.append(labels)
    coarse = [labels for labels in partitions if labels.max() + 1 < d]
    if not coarse:
        return partitions[0] if partitions else None
    return coarse[0] if all(np.array_equal(labels, coarse[0]) for labels in coarse) else None


def restrict_terms(terms: Terms, rows: Array) -> Terms:
    """The terms on W[rows], for whole blocks of `get_common_row_blocks`."""
    restricted: list[Term[AnalysedPenalty]] = []
    for weight, penalty in terms:
        assert isinstance(penalty, BlockSeparable)
        restricted.append(Term(weight, penalty.restrict_rows(rows)))
    return restricted


def find_common_free_directions(terms: Terms, shape: Shape) -> Array | None:
    """The directions in which no term's cost changes: indices (k,), a basis (d, k), or None."""
    spaces = [p.free_directions(shape) for weight, p in terms if p.has_cost and weight]
    return functools.reduce(functools.partial(_intersect, shape[0]), spaces) if spaces else None


def _intersect(d: int, first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None:
        return None
    if first.ndim == second.ndim == 1:
        common = np.intersect1d(first, second)
    else:
        A, B = (np.eye(d)[:, free] if free.ndim == 1 else free for free in (first, second))
        common = A @ scipy.linalg.null_space(np.hstack([A, B]))[: A.shape[1]]
    return common if common.size else None


def compute_sum_lam_max(terms: Terms, G: Array) -> float:
    """The least lam for which G is a subgradient of lam * sum along its free directions."""
    if len(terms) == 1 and (terms[0].weight > 0 or not terms[0].penalty.has_cost):
        return terms[0].penalty.lam_max(G) / terms[0].weight
    from cvxfqi.penalties.lam_max import compute_lam_max

    return compute_lam_max(Sum(terms), G)
