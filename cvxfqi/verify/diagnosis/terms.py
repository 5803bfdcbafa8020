"""The terms of a penalty, and the weights on them that an answer implies.

At an optimum W the objective is stationary along the ray through W. That one equation determines
one unknown weight, for any penalty and any differentiable loss.
"""

from collections.abc import Callable

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.penalties.base import Penalty, Sum, Term
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.ridge import ElasticNet, Ridge
from cvxfqi.penalties.sparse_group import SparseGroupNorm
from cvxfqi.verify.trial import Answer

# The relative step of a central difference, which balances truncation against rounding.
DIFFERENCE_STEP = 1e-5


def split_penalty(answer: Answer) -> list[Term[Penalty]]:
    """Return the terms of the answer's penalty, with those of built-in mixtures listed apart."""
    terms: list[Term[Penalty]] = []
    for weight, penalty in answer.spec.problem.penalty.terms:
        if isinstance(penalty, ElasticNet | SparseGroupNorm):
            other = 0.5 * Ridge() if isinstance(penalty, ElasticNet) else penalty.group_norm
            terms += (weight * (penalty.l1_ratio * L1Norm() + (1 - penalty.l1_ratio) * other)).terms
        else:
            terms.append(Term(weight, penalty))
    return terms


def _compute_ray_slope(function: Callable[[Array], float], W: Array) -> float:
    """Return the derivative of function(a W) at a = 1."""
    above, below = (function(W * (1 + step)) for step in (DIFFERENCE_STEP, -DIFFERENCE_STEP))
    return (above - below) / (2 * DIFFERENCE_STEP)


def compute_ray_slopes(answer: Answer) -> tuple[float, Array]:
    """Return minus the loss's slope along the ray, and the slope of each term of the penalty."""
    slopes = [
        weight * _compute_ray_slope(penalty.value, answer.W) if penalty.has_cost else 0.0
        for weight, penalty in split_penalty(answer)
    ]
    return -_compute_ray_slope(answer.spec.problem.compute_loss, answer.W), np.array(slopes)


def estimate_stationary_lam(answer: Answer) -> float:
    """Return the lam at which the objective is stationary along the ray; NaN if there is none."""
    loss_slope, term_slopes = compute_ray_slopes(answer)
    return float(loss_slope / slope) if 0 < (slope := term_slopes.sum()) < np.inf else np.nan


def estimate_term_factor(answer: Answer, index: int) -> float:
    """Return the factor on term `index` that makes the objective stationary along the ray."""
    loss_slope, term_slopes = compute_ray_slopes(answer)
    slopes = answer.spec.lam * term_slopes
    return float(1 + (loss_slope - slopes.sum()) / slopes[index]) if slopes[index] > 0 else np.nan


def replace_penalty(answer: Answer, penalty: Penalty | str) -> Answer:
    """Return the same W for the problem with this penalty or family."""
    return answer.with_spec(family=penalty, groups=None, weights=None)


def scale_terms(answer: Answer, factors: dict[int, float]) -> Answer:
    """Multiply the terms at these indices of `split_penalty` by `factors`."""
    terms = [(w * factors.get(i, 1.0), p) for i, (w, p) in enumerate(split_penalty(answer))]
    return replace_penalty(answer, Sum(terms))


def add_stationary_term(penalty: Penalty, answer: Answer) -> Answer | None:
    """Add the positive multiple of `penalty` that makes the objective stationary along the ray."""
    if not answer.W.any():
        return answer
    extended = replace_penalty(answer, Sum([*split_penalty(answer), (1.0, penalty)]))
    index = len(split_penalty(answer))
    factor = estimate_term_factor(extended, index)
    return scale_terms(extended, {index: factor}) if factor > 0 else None
