"""Which term takes which part of the loss's negative gradient G."""

import math
from collections.abc import Sequence

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.ownership import get_slope_limits
from cvxfqi.data.feature_sets import NO_ROWS
from cvxfqi.momentum import RestartedMomentum
from cvxfqi.penalties.analysed import Multipliers, TermDual
from cvxfqi.penalties.box import Box, NonNegative
from cvxfqi.penalties.fused import FusedLasso
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.ridge import ElasticNet, Ridge
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.problem.regression import Regression
from cvxfqi.proof import constraints, norms, verifier

# Terms that tie coefficients, then entrywise terms, then boxes; group norms and others come last.
SWEEP_RANKS = {
    FusedLasso: 0,
    SortedL1Norm: 0,
    L1Norm: 1,
    Ridge: 1,
    ElasticNet: 1,
    Box: 2,
    NonNegative: 2,
}
MAX_SPLIT_ROUNDS = 500
# The split has converged below the first change, relative to G. Above the second it diverges, as
# the parts of two bounds can while they cancel each other.
MIN_SPLIT_CHANGE, MAX_SPLIT_CHANGE = 1e-13, 1e12


def sweep_gradient(problem: Regression, W: Array, G: Array) -> tuple[list[TermDual], int]:
    """Return each term's part of G after one sweep, and the index of the term that takes the rest.

    The prox of most sums is the composition of the terms' proxes in the order of SWEEP_RANKS, and
    for those one sweep is exact.
    """
    penalties = [penalty for _, penalty in problem.terms]
    ranks = [SWEEP_RANKS.get(type(penalty), math.inf) for penalty in penalties]
    order = sorted(range(len(ranks)), key=ranks.__getitem__)
    costs = [i for i in order if penalties[i].has_cost] or order
    # A quadratic term takes a mismatch at a cost of second order.
    owner = next((i for i in costs if isinstance(penalties[i], Ridge | ElasticNet)), costs[-1])
    duals = [TermDual(np.zeros_like(G))] * len(order)
    for i in order:
        if i != owner or i != order[-1]:
            duals[i] = penalties[i].subgradient(W, G, problem.terms[i].weight)
            G = G - duals[i].gradient
    return duals, owner


def split_gradient(problem: Regression, W: Array, G: Array) -> list[TermDual]:
    """Return a subgradient of each term near W, such that their sum is near G."""
    duals = [TermDual(np.zeros_like(G)) for _ in problem.terms]
    parts = extrapolated = np.zeros((len(duals), *G.shape))
    momentum, size = RestartedMomentum(), np.abs(G).max()
    # Block coordinate descent: each term in turn takes what the others leave.
    for _ in range(MAX_SPLIT_ROUNDS if len(duals) > 1 else len(duals)):
        remainder = G - extrapolated.sum(axis=0)
        for i, (weight, penalty) in enumerate(problem.terms):
            duals[i] = penalty.subgradient(W, remainder + extrapolated[i], weight)
            remainder += extrapolated[i] - duals[i].gradient
        previous, parts = parts, np.array([dual.gradient for dual in duals])
        change = parts - extrapolated
        if not MIN_SPLIT_CHANGE * size < np.abs(change).max() < MAX_SPLIT_CHANGE * size:
            break
        momentum.advance(restart=np.vdot(change, parts - previous) < 0)
        extrapolated = momentum.extrapolate(parts, previous)
    return duals


def clean_term_dual(term: norms.Term, dual: TermDual) -> TermDual:
    """Return the dual without the noise that would put it outside the term's dual domain."""
    G = dual.gradient
    match term:
        case constraints.FunctionalBound():
            no_multipliers = [Multipliers(NO_ROWS, np.zeros(0))] * G.shape[1]
            return dual if dual.multipliers else TermDual(np.zeros_like(G), no_multipliers)
        case constraints.Box():
            return TermDual(G * np.isfinite(np.where(G > 0, term.upper, term.lower)))
        case norms.TotalVariation():
            return TermDual(np.vstack([G[:-1], -G[:-1].sum(axis=0)]))
    return TermDual(G * (get_slope_limits(term, len(G), 1.0) > 0))


def convert_multipliers(term: norms.Term, dual: TermDual) -> verifier.Multipliers:
    """Return a term's dual in the form that the verifier takes."""
    if dual.multipliers is not None:
        return [constraints.RowMultipliers(*each) for each in dual.multipliers]
    if not dual.gradient.any():
        return None
    is_cumulative = isinstance(term, norms.TotalVariation)
    return -np.cumsum(dual.gradient[:-1], axis=0) if is_cumulative else dual.gradient


def find_smooth_entries(problem: Regression, W: Array, duals: Sequence[TermDual]) -> Array:
    """Return where the subgradients fix G: not at a kink of a cost, nor on a box's boundary."""
    entries = np.ones(W.shape, bool)
    for (_, penalty), dual in zip(problem.terms, duals, strict=True):
        if penalty.has_cost:
            entries &= W != 0
        elif dual.multipliers is None:
            entries &= dual.gradient == 0
    return entries
