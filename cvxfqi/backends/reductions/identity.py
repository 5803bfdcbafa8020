"""The base of the reductions for conic solvers: all of W, with cutting planes for each bound."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.reductions.base import Reduction
from cvxfqi.backends.reductions.compressed import CompressedData
from cvxfqi.certificate import Dual
from cvxfqi.data.feature_sets import FeatureMatrix
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.analysed import TermDual
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.sums import Terms, restrict_terms
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales

MAX_LISTED_ROWS_PER_FEATURE = 6  # up to this, one solve on all rows beats several on cuts
WARM_CUT_MARGIN = 1e-3  # rows this near the bound at a warm start are likely to be active


class ReducedProblem(NamedTuple):
    """minimise sum_t ||targets[t] - designs[t] w_t||^2 + the terms; bound i holds on `cuts[i]`."""

    designs: Sequence[Array]
    targets: Sequence[Array]
    terms: Terms
    cuts: Mapping[int, Array]


class ReducedSolution(NamedTuple):
    """The solver's point, its dual point for each task, and each term's dual."""

    W: Array
    theta: list[Array]
    term_duals: list[TermDual] | None


class IdentityReduction(Reduction[ReducedProblem, ReducedSolution]):
    """All rows of W. Unless `plain`, tall designs are compressed and bounds generate their rows."""

    is_nearly_optimal = False  # whether to polish the last solution although an expansion is due

    def __init__(
        self, problem: Regression, workspace: Workspace, start: Array | None, plain: bool = False
    ) -> None:
        self.problem, self.workspace, self.plain = problem, workspace, plain
        self.rows = np.arange(problem.shape[0])
        self.wrappers = [] if plain else ["scaling", "reduction"]
        self.bounds = {
            i: p for i, (_, p) in enumerate(problem.terms) if isinstance(p, FunctionalBound)
        }
        self.cuts: dict[int, Array] = {}
        for i, bound in self.bounds.items():
            features = bound.feature_set
            is_short = len(features) <= MAX_LISTED_ROWS_PER_FEATURE * features.d
            if isinstance(features, FeatureMatrix) and (plain or is_short):
                self.cuts[i] = np.arange(len(features))
            else:
                self.cuts[i] = features.span.rows
                self.wrappers.append("cutting planes")
        if start is not None:
            self._add_cuts(start, -WARM_CUT_MARGIN)

    def reduce_problem(self) -> ReducedProblem:
        data = self.problem.loss
        terms: Terms = self.problem.terms
        if self.plain:
            return ReducedProblem(
                [Z.to_dense() for Z in data.designs], data.targets, terms, self.cuts
            )
        self.compressed = CompressedData(data, self.workspace, self.rows)
        if len(self.rows) < data.shape[0]:
            terms = restrict_terms(terms, self.rows)
        return ReducedProblem(self.compressed.designs, self.compressed.targets, terms, self.cuts)

    def estimate_row_scales(self, target_scale: float, use_penalty: bool) -> Array:
        """A likely magnitude of each row of the reduced W, limited by the penalty if so asked."""
        if self.plain:
            return np.ones(len(self.rows))
        terms = self.problem.terms if use_penalty else ()
        return estimate_coefficient_scales(self.problem.loss, terms, target_scale)[self.rows]

    def lift_solution(self, solution: ReducedSolution) -> Attempt:
        W = np.zeros(self.problem.shape)
        W[self.rows] = solution.W
        lift = np.concatenate if self.plain else self.compressed.lift_residuals
        term_duals = solution.term_duals if len(self.rows) == len(W) else None
        return Attempt(W, Dual(lift(solution.theta), term_duals))

    def expand_working_set(self, attempt: Attempt, tol: float) -> bool:
        assert attempt.W is not None
        return self._add_cuts(attempt.W, tol / 4)

    def _add_cuts(self, W: Array, tolerance: float) -> bool:
        """Add the rows that W violates by more than `tolerance`; return whether any is new."""
        old_count = sum(map(len, self.cuts.values()))
        for i, bound in self.bounds.items():
            violated = [bound.find_violated_rows(w, tolerance, 2 * len(w)) for w in W.T]
            self.cuts[i] = np.union1d(self.cuts[i], np.concatenate(violated))
        return sum(map(len, self.cuts.values())) > old_count
