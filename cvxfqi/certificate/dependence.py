"""Unpenalised columns that are dependent to rounding, but not exactly.

The exact optimum uses their tiny independent part, with huge coefficients that cancel. That is
worth having only if it stays clearly better once the rounding of those coefficients is added.
"""

import math
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.bases import Bases
from cvxfqi.certificate.iterative_basis import IterativeBasis
from cvxfqi.certificate.proposal import Proposal
from cvxfqi.problem.regression import Regression
from cvxfqi.proof.rank import MAX_EXACT_SIZE
from cvxfqi.proof.rounding import gamma
from cvxfqi.proof.subspace import Subspace

MIN_CLEAR_GAIN = 0.01  # of the objective: below it, huge coefficients would only be fitting noise
MAX_NAMED_COLUMNS = 8


class Dependence(NamedTuple):
    """How much the loss can fall, and whether the dependent directions' part of that is real."""

    gain: float
    is_clearly_better: bool
    point_error: float  # the loss that rounding the point's own coefficients can cause


def measure_dependence(
    bases: Bases, proposal: Proposal, task: int, w: Array, objective: float
) -> Dependence:
    """Compare the least-squares steps from the proposal's residual in the two bases."""
    subspace, theta = bases.numerical.subspace, proposal.to_dual().theta
    residuals = [theta[proposal.samples.slices[task]]] * subspace.uses_samples
    for index, rows, _, scale in subspace.constraints:
        assert proposal.term_duals is not None
        used, mu = (proposal.term_duals[index].multipliers or [])[task]
        residuals.append(-np.bincount(used, mu, rows.max() + 1)[rows] / (2 * scale))
    residual = np.concatenate(residuals)
    total = residual @ residual
    residual -= bases.numerical.Q @ bases.numerical.fit(residual)
    coordinates = bases.extended.fit(residual)
    remainder = residual - bases.extended.Q @ coordinates
    error = _bound_rounding(subspace, bases.extended.expand(coordinates))
    before, after = residual @ residual, math.sqrt(remainder @ remainder)
    is_clearly_better = before - (after + error) ** 2 > MIN_CLEAR_GAIN * objective
    own = w.mean(keepdims=True) if subspace.columns is None else w[subspace.columns]
    point_error = _bound_rounding(subspace, np.append(own, [0.0] * subspace.has_intercept)) ** 2
    return Dependence(total - after**2, is_clearly_better, point_error)


def _bound_rounding(subspace: Subspace, coefficients: Array) -> float:
    """Return the norm of the change in M @ coefficients that rounding them can cause."""
    sizes = abs(subspace.matrix) @ np.abs(coefficients)
    return gamma(1) * float(np.linalg.norm(sizes * subspace.row_scales))


def describe_dependence(problem: Regression, bases: Bases, task: int) -> str:
    """Name the dependent columns, and say why the dependence is not known to be exact."""
    if isinstance(bases.extended, IterativeBasis) and bases.extended is bases.numerical:
        return (
            f"a proof needs a factorization of {bases.numerical.rank} unpenalised sparse columns, "
            "which would be too large, so their least singular value is only estimated"
        )
    features, labels = (
        bases.find_dependent_features(),
        list(() if problem.feature_labels is None else problem.feature_labels),
    )
    names = [repr(labels[j]) if labels else str(j) for j in features[:MAX_NAMED_COLUMNS]]
    text = "columns " + ", ".join(names) if len(names) != 1 else f"column {names[0]}"
    if len(features) > len(names):
        text += f" and {len(features) - len(names)} more"
    text += f" of task {task}" * (problem.tasks.layout == "tasks")
    text += " and the intercept" * problem.intercept
    basis = bases.extended
    if basis is bases.numerical and basis.subspace.bound_rank(basis.rank) is None:
        return (
            f"{text} are dependent to rounding error, and deciding whether they are exactly "
            f"dependent exceeds the limit of exact arithmetic ({MAX_EXACT_SIZE} integer columns)"
        )
    return f"{text} are dependent to rounding error, but not exactly"
