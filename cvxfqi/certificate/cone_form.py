"""The conic form of a problem's penalty, and the certificate that a solver's solution of it gives.

All that depends only on the penalty and on X is computed once for a sequence of problems.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.proposal import make_proposal
from cvxfqi.certificate.search import DualSearch
from cvxfqi.certificate.translation import translate_problem
from cvxfqi.conic.cone_projection import ConeProjection
from cvxfqi.conic.correction import DualProjection, build_dual_projection
from cvxfqi.conic.dual_search import get_interior_point, has_dense_rows
from cvxfqi.conic.equilibration import propagate_scales
from cvxfqi.conic.program import ConicSolution, compute_objective
from cvxfqi.conic.solvers import get_max_psd_side
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.base import Sum
from cvxfqi.penalties.custom import AnalysedCustomPenalty
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.statement import compile_penalty
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales
from cvxfqi.proof.conic import DENSE_ROW_LENGTH, ConeProgram, ConeVerifier
from cvxfqi.proof.conic_minorant import LossMinorant, bound_curvature, bound_penalised_loss
from cvxfqi.proof.samples import Precision, Samples

CACHE_KEY = "cone form"
# Of the rows of W. A tiny column could fit y with a huge coefficient, which few penalties allow.
MAX_SCALE_RATIO = 30.0


class ConeCandidate(NamedTuple):
    """A solver's solution of the scaled program, and the problem and the W that it is for."""

    problem: Regression
    W: Array
    solution: ConicSolution


class ConeForm:
    """A problem's objective is its loss plus `get_weight(problem)` times this program's."""

    def __init__(
        self, problem: Regression, samples: Samples, program: ConeProgram, W_indices: Array
    ) -> None:
        self.program, self.W_indices, self.target_scale = (
            program,
            W_indices,
            problem.loss.target_norm,
        )
        row_scales = estimate_coefficient_scales(problem.loss, ())
        self.row_scales = np.minimum(row_scales, MAX_SCALE_RATIO * row_scales.min())
        known_scales = np.zeros(len(program.q))
        known_scales[W_indices] = self.row_scales[:, None]
        self.scales = propagate_scales(program, known_scales, math.inf)._replace(objective=1.0)
        self.scaled = self.scales.scale_program(program)
        self.projection = ConeProjection(program.cones)
        self.interior = get_interior_point(program.cones)
        self.loss_curvature = bound_curvature(samples)
        factors = (self.row_scales[:, None] / self.target_scale) ** 2
        self.scaled_loss_curvature = (self.loss_curvature * factors).ravel(order="F")
        self.candidate: ConeCandidate | None = None

    def get_scaled_weight(self, problem: Regression) -> float:
        """The factor of the scaled program's objective, if the loss at W = 0 is about 1."""
        return get_weight(problem) / self.target_scale**2

    def set_candidate(self, problem: Regression, solution: ConicSolution) -> Array:
        """Keep a solution for the certificate of its W, and return that W."""
        W = solution.x[self.W_indices] * self.row_scales[:, None]
        self.candidate = ConeCandidate(problem, W, solution)
        return W

    def measure_infeasibility(self, x: Array) -> tuple[float, float]:
        """The scaled slack's l1 distance to the cone; and the largest entry's, relative to W."""
        slack = self.scaled.b - self.scaled.A @ x
        distances = np.abs(self.projection.project(slack) - slack)
        size = np.abs(x[self.W_indices] * self.row_scales[:, None]).max() / self.row_scales.max()
        return distances.sum(), distances.max(initial=0) / min(size or 1.0, 1.0)

    def evaluate_candidate(self) -> tuple[float, float, float]:
        """The cost at the solver's auxiliary variables, its uncertainty, and their violation.

        As in `conic.bracket`, these are estimates. Restoring feasibility is taken to cost the
        distance to the cone times the largest multiplier.
        """
        assert self.candidate is not None
        problem, _, (x, _, z) = self.candidate
        scaled, weight = self.scaled, self.get_scaled_weight(problem)
        distance, violation = self.measure_infeasibility(x)
        infeasibility = distance * np.abs(z).max(initial=0)
        dual_residual = weight * (scaled.curvature * x + scaled.q) + scaled.A.T @ z
        dual_residual[self.W_indices] = 0
        excess = abs(z @ (scaled.b - scaled.A @ x)) + np.abs(dual_residual) @ (1 + np.abs(x))
        value = weight * compute_objective(scaled, x) + infeasibility
        objective_scale = self.target_scale**2
        return value * objective_scale, (excess + infeasibility) * objective_scale, violation

    @cached_property
    def _prover(self) -> tuple[DualProjection, ConeVerifier] | None:
        curvature, dual_scales = self.program.curvature.copy(), 1 / self.scales.rows
        curvature[self.W_indices] += self.loss_curvature
        program = replace(self.program, curvature=curvature)
        if has_dense_rows(program.A) and has_dense_rows(program.A[:, curvature == 0]):
            dual_scales = dual_scales * (np.diff(program.A.indptr) <= DENSE_ROW_LENGTH)
        projection = build_dual_projection(program, dual_scales)
        if projection is None:
            return None
        # With a direction that neither the penalty nor a curvature restricts, theta must move too.
        dependent = [j for each in projection.correction.null_vectors.values() for j in each]
        if dependent and np.isin(dependent, self.W_indices).any():
            return None
        verifier = ConeVerifier(self.program, projection.correction)
        return (projection, verifier) if verifier.singular_value > 0 else None

    def prove_candidate(self, search: DualSearch, theta: Array) -> float | None:
        """A lower bound from the candidate and the loss's `theta`; None if no candidate has one."""
        assert self.candidate is not None
        if self._prover is None:
            return None
        (projection, verifier), (problem, _, solution) = self._prover, self.candidate
        samples, weight = search.statement.samples, get_weight(problem)
        gradient = make_proposal(samples, Precision.FLOAT, 2 * samples.h * theta).gradient
        q = self.program.q.copy()
        q[self.W_indices] -= gradient.interval.center / weight
        z = solution.z / (self.scales.rows * self.get_scaled_weight(problem))
        minorant = LossMinorant(search.statement, search.evaluation, gradient, self.loss_curvature)
        point = solution.x * self.scales.variables, projection.project(z, q)
        return bound_penalised_loss(minorant, weight, verifier, self.W_indices, *point)


def get_weight(problem: Regression) -> float:
    """The factor of the penalty that its conic form leaves out, so that all lams share one form."""
    return problem.terms[0].weight if len(problem.terms) == 1 else problem.lam or 1.0


def get_cone_form(problem: Regression, workspace: Workspace) -> ConeForm | None:
    """The form of a least-squares problem with a user's penalty, or None if it has no use."""
    penalties = [penalty for _, penalty in problem.terms]
    if (
        not (problem.loss.target_norm and all(weight for weight, _ in problem.terms))
        or not any(isinstance(penalty, AnalysedCustomPenalty) for penalty in penalties)
        or any(isinstance(penalty, FunctionalBound) for penalty in penalties)
    ):
        return None
    terms = tuple(term for term in problem.penalty_terms if term.penalty in penalties)

    def build_form() -> ConeForm | None:
        if len(penalties) == 1 and isinstance(penalties[0], AnalysedCustomPenalty):
            program, W_indices = penalties[0].cone_program
        else:
            program, W_indices = compile_penalty(Sum(terms), problem.shape)
        is_large = max(program.cones.semidefinite, default=0) > get_max_psd_side("SCS")
        if is_large or any(len(exponents) > 1 for exponents in program.cones.power):
            return None
        samples = translate_problem(problem, np.zeros(problem.shape), workspace).samples
        return ConeForm(problem, samples, program, W_indices)

    # The scales are chosen again when the targets change by an order of magnitude.
    decade = round(math.log10(problem.loss.target_norm))
    state = terms, len(penalties), problem.loss.designs[0], decade
    form = workspace.get_cached(CACHE_KEY, state, build_form)
    _get_latest_forms(workspace)[:] = [form] if form else []
    return form


def _get_latest_forms(workspace: Workspace) -> list[ConeForm]:
    """The form that the workspace's last solve used, if any."""
    return workspace.get_cached((CACHE_KEY, "latest"), None, list)


def find_solved_form(problem: Regression, workspace: Workspace, W: Array) -> ConeForm | None:
    """The form whose candidate is this point of this problem, if there is one."""
    for form in _get_latest_forms(workspace):
        candidate = form.candidate
        if candidate and candidate.problem is problem and np.array_equal(candidate.W, W):
            return form
    return None
