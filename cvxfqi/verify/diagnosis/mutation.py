"""Problem mutations, and the transformations that several of them share.

A mutation describes one fault. It maps an answer to the problem that the answer would solve if the
solver had that fault, or to None if it cannot have. The certificate then tests the hypothesis.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.penalties.ridge import Ridge
from cvxfqi.verify.cases.spec import solve_least_squares
from cvxfqi.verify.diagnosis.terms import estimate_stationary_lam, replace_penalty
from cvxfqi.verify.trial import Answer

type Mutate = Callable[[Answer], Answer | None]


@dataclass(frozen=True)
class ProblemMutation:
    """A fault. With `estimate_lam`, which gives the solver's lam, it can combine with a factor."""

    kind: str
    message: str
    mutate: Mutate
    estimate_lam: Callable[[Answer], float] | None = None


def create_scalable_mutation(kind: str, message: str, mutate: Mutate) -> ProblemMutation:
    """Return a mutation whose lam is estimated from stationarity on the mutated problem."""

    def estimate_lam(answer: Answer) -> float:
        mutated = mutate(answer)
        return estimate_stationary_lam(mutated) if mutated and mutated.has_valid_shape else np.nan

    return ProblemMutation(kind, message, mutate, estimate_lam)


def divide_columns(answer: Answer, scales: list[Array]) -> Answer:
    """Divide the columns of each X[t] by scales[t], and multiply W to keep the predictions."""
    divisors = np.column_stack(scales)
    divisors[divisors <= 1e-14 * divisors.max()] = 1
    X = [X / divisor for X, divisor in zip(answer.spec.X, divisors.T, strict=True)]
    return replace(answer, W=answer.W * divisors).with_spec(X=X)


def replace_penalty_with_ridge(answer: Answer) -> Answer | None:
    """Return the answer for the problem with a fitted ridge term in place of its penalty."""
    ridge = replace_penalty(answer, Ridge()).with_spec(offset=None)
    lam = estimate_stationary_lam(ridge) if answer.W.any() else 0.0
    return ridge.with_spec(lam=lam) if lam >= 0 else None


def replace_loss_with_distance(answer: Answer) -> Answer:
    """Replace the loss with the squared distance from the least-squares solution."""
    spec = answer.spec
    X, y = [np.eye(spec.d)] * spec.T, list(solve_least_squares(spec).T)
    return answer.with_spec(X=X, y=y, scale="sum", intercept=False, sample_weight=None)
