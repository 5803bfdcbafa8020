"""A Regression as the plain data that the verifier reads. This table decides what can be proved."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.feature_sets import FeatureMatrix
from cvxfqi.data.linear_algebra import divide_where_positive
from cvxfqi.data.weighted_data import SCALES
from cvxfqi.data.workspace import Workspace
from cvxfqi.losses.base import CustomLoss
from cvxfqi.losses.huber import HuberLoss
from cvxfqi.losses.logistic import LogisticLoss
from cvxfqi.losses.poisson import PoissonLoss
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.penalties.box import Box, NonNegative
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.fused import FusedLasso
from cvxfqi.penalties.group_norm import GroupNorm
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.overlapping import OverlappingGroupNorm
from cvxfqi.penalties.ridge import ElasticNet, Ridge
from cvxfqi.penalties.row_max import RowMaxNorm
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.penalties.sparse_group import SparseGroupNorm
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.problem.regression import Regression
from cvxfqi.proof import constraints, losses, norms, sorted_l1, verifier
from cvxfqi.proof.rounding import SAFETY, TINY_NORM, bound_norm
from cvxfqi.proof.samples import Samples


def _scale_weights(lam: float, weights: Array | None) -> norms.Weights:
    return lam if weights is None else lam * weights[:, None]


def _translate_groups(lam: float, penalty: GroupNorm, l1: float = 0.0) -> norms.Term:
    weights = _scale_weights(lam, penalty.weights)
    if penalty.labels is None:
        return norms.GroupNorm(weights, l1=l1)
    sizes = np.bincount(penalty.labels)
    return norms.GroupNorm(weights, np.argsort(penalty.labels), np.cumsum(sizes) - sizes, l1)


def _translate_elastic_net(lam: float, penalty: ElasticNet, W: Array) -> norms.Term:
    l1, l2 = lam * penalty.l1_ratio, lam * (1 - penalty.l1_ratio) / 2
    return norms.ElasticNet(l1, l2) if l2 else norms.L1Norm(l1)


def _translate_bound(lam: float, penalty: FunctionalBound, W: Array) -> norms.Term:
    features = penalty.feature_set
    if isinstance(features, FeatureMatrix):
        F, c, norm = features.matrix, features.offset, _bound_frobenius(features.frobenius_norm)
    else:  # the rows that the oracle has returned so far, which include the extremes at W
        for w in W.T:
            features.find_extreme_rows(w)
        F, c = features.get_rows(np.arange(len(features)))
        norm = bound_norm(F)
    return constraints.FunctionalBound(F, c, penalty.bound, norm)


def limit_equalities(problem: Regression, statement: verifier.Problem) -> verifier.Problem:
    """Return the statement with the size of coefficient that each column of X can call for."""
    if not any(isinstance(term, constraints.FunctionalBound) for term in statement.terms):
        return statement
    data, column_norms = problem.loss, problem.loss.column_norms()
    target_norms = np.sqrt(data.sum_by_task(data.target**2))
    sizes = divide_where_positive(target_norms, column_norms, 0)
    terms = [
        replace(term, natural_sizes=sizes)
        if isinstance(term, constraints.FunctionalBound)
        else term
        for term in statement.terms
    ]
    return statement._replace(terms=terms)


def _bound_frobenius(norm: float) -> float:
    """Turn the norm that input validation computed into an upper bound, as `bound_norm` does."""
    return norm * SAFETY + TINY_NORM


# Exact types, since a subclass may mean anything. Each entry takes (lam, the penalty, W).
TRANSLATORS: dict[type, Callable[[float, Any, Array], norms.Term]] = {
    L1Norm: lambda lam, p, W: norms.L1Norm(_scale_weights(lam, p.weights)),
    RowMaxNorm: lambda lam, p, W: norms.RowMaxNorm(_scale_weights(lam, p.weights)),
    SortedL1Norm: lambda lam, p, W: sorted_l1.SortedL1Norm(lam * p.weights[:, None]),
    TraceNorm: lambda lam, p, W: norms.TraceNorm(_scale_weights(lam, p.weights)),
    GroupNorm: lambda lam, p, W: _translate_groups(lam, p),
    SparseGroupNorm: lambda lam, p, W: _translate_groups(
        lam * (1 - p.l1_ratio), p.group_norm, lam * p.l1_ratio
    ),
    OverlappingGroupNorm: lambda lam, p, W: norms.OverlappingGroupNorm(
        _scale_weights(lam, p.weights), p.rows, p.starts[:-1], eta=p.find_group_scales(W)
    ),
    Ridge: lambda lam, p, W: norms.ElasticNet(0.0, lam),
    ElasticNet: _translate_elastic_net,
    FusedLasso: lambda lam, p, W: norms.TotalVariation(lam),
    Box: lambda lam, p, W: constraints.Box(p.lower, p.upper),
    NonNegative: lambda lam, p, W: constraints.Box(p.lower, p.upper),
    FunctionalBound: _translate_bound,
}


# Each entry takes (the loss, all targets). A user's loss is evaluated by its expression instead.
LOSS_TRANSLATORS: dict[type, Callable[[Any, Array], losses.Loss]] = {
    SquaredLoss: lambda loss, y: losses.SquaredLoss(y),
    LogisticLoss: lambda loss, y: losses.LogisticLoss(y),
    PoissonLoss: lambda loss, y: losses.PoissonLoss(y),
    HuberLoss: lambda loss, y: losses.HuberLoss(y, loss.delta),
    QuantileLoss: lambda loss, y: losses.QuantileLoss(y, loss.quantile),
    CustomLoss: lambda loss, y: losses.HuberLoss(np.zeros(len(y)), 0.0),  # which is 0 everywhere
}


def update_rows(problem: Regression, statement: verifier.Problem) -> verifier.Problem:
    """Return the statement with all the rows that the problem's oracles have returned by now."""
    terms = [
        _translate_bound(lam, penalty, np.zeros((0, 0)))
        if isinstance(penalty, FunctionalBound)
        else term
        for (lam, penalty), term in zip(problem.terms, statement.terms, strict=True)
    ]
    return statement._replace(terms=terms)


def translate_problem(problem: Regression, W: Array, workspace: Workspace) -> verifier.Problem:
    """Return the loss and those terms that are in TRANSLATORS, for evaluation at W."""
    y = problem.tasks.y
    loss = translate_loss(problem, y[0] if len(y) == 1 else np.concatenate(y))
    terms = [TRANSLATORS[type(p)](lam, p, W) for lam, p in problem.terms if type(p) in TRANSLATORS]
    return verifier.Problem(translate_samples(problem, workspace), loss, terms)


def translate_loss(problem: Regression, targets: Array) -> losses.Loss:
    """Return the problem's loss function at these targets."""
    return LOSS_TRANSLATORS[type(problem.loss_function)](problem.loss_function, targets)


def translate_samples(problem: Regression, workspace: Workspace, repeat_count: int = 1) -> Samples:
    """Return the designs and weights, with the list of tasks repeated `repeat_count` times."""
    tasks = problem.tasks

    def build_samples() -> Samples:
        return Samples(
            tasks.X if tasks.stack is None else tasks.stack,
            [_bound_frobenius(norm) for norm in tasks.frobenius_norms],
            tasks.sample_weight,
            *SCALES[problem.scale],
            problem.intercept,
            problem.loss.is_shared,
            repeat_count,
        )

    key = "samples", problem.loss.designs[0], repeat_count
    return workspace.get_cached(key, None, build_samples)
