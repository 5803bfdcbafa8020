"""A solver's run on an editable problem: the unit that diagnosis and shrinking work with."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.verify.cases.spec import ProblemSpec, compute_negative_gradient
from cvxfqi.verify.runner import SolverRunner
from cvxfqi.verify.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Answer:
    """A solver's finite coefficients W and intercepts, and a problem that they may solve."""

    spec: ProblemSpec
    W: Array
    intercepts: Array

    @property
    def has_valid_shape(self) -> bool:
        return self.W.shape == (self.spec.d, self.spec.T)

    @property
    def negative_gradient(self) -> Array:
        return compute_negative_gradient(self.spec.problem, self.W)

    def with_spec(self, spec: ProblemSpec | None = None, /, **changes: Any) -> Answer:
        """Return the same W for `spec`, by default the current one, with these fields changed."""
        return replace(self, spec=replace(spec or self.spec, **changes))

    def select_columns(self, columns: Array) -> Answer:
        """Keep these columns of X and the matching rows of W."""
        return replace(self, spec=self.spec.select_columns(columns), W=self.W[columns])


@dataclass(frozen=True, eq=False)
class Trial:
    """A problem and the verdict on the solver's answer to it."""

    spec: ProblemSpec
    verdict: Verdict

    @cached_property
    def answer(self) -> Answer | None:
        """The answer, even of the wrong shape; None if the solver returned no finite array."""
        W, intercept = self.verdict.coef, self.verdict.intercept
        if W is None or self.verdict.reason == "non_finite" or not np.isfinite(W).all():
            return None
        intercepts = np.zeros(self.spec.T) if intercept is None else np.ravel(intercept)
        return Answer(self.spec, W[:, None] if W.ndim == 1 else W, intercepts)

    @property
    def is_solved(self) -> bool:
        """Whether the answer is optimal, even if the solver modified its arguments."""
        return self.verdict.passed or self.verdict.reason == "modified_input"

    @property
    def is_inexact(self) -> bool:
        """Whether the answer is well formed, but suboptimal or infeasible."""
        return self.verdict.reason in ("suboptimal", "infeasible")

    def compute_confirmation_tol(self, tol: float, improvement: float) -> float:
        """Return the excess below which an experiment explains this failure.

        That is the failure's excess over `improvement`, so that a marginal pass does not count.
        It is kept between min(tol, 1e-8) and max(tol, 1e-4).
        """
        if self.is_solved:
            return tol
        excess = self.verdict.excess if math.isfinite(self.verdict.excess) else 1.0
        return max(min(excess / improvement, max(tol, 1e-4)), min(tol, 1e-8))


def run_trial(runner: SolverRunner, spec: ProblemSpec, **settings: float) -> Trial:
    """Run the solver on `spec`, with `settings` as further keywords."""
    return Trial(spec, runner.run_case(spec.create_case(), **settings))
