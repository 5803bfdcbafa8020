"""Finding the problem that a solver solves instead, from its answers to a few easy probes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.certificate import certify_to_gap
from cvxfqi.errors import CvxfqiError
from cvxfqi.problem.regression import Regression
from cvxfqi.verify.cases.layouts import Layout
from cvxfqi.verify.diagnosis.factor import (
    compute_scale_ratios,
    create_varying_factor,
    generate_term_factors,
    identify_factor,
)
from cvxfqi.verify.diagnosis.mutation import ProblemMutation
from cvxfqi.verify.diagnosis.norm_mutations import TRANSPOSED
from cvxfqi.verify.diagnosis.terms import estimate_stationary_lam
from cvxfqi.verify.trial import Answer, Trial

# A mutated or perturbed problem can be invalid or degenerate, which only refutes the hypothesis.
INVALID_PROBLEM_ERRORS = (CvxfqiError, np.linalg.LinAlgError)
# A hypothesis explains a failure if it reduces the excess objective by this factor.
HYPOTHESIS_IMPROVEMENT = 100


@dataclass(frozen=True)
class FaultHypothesis:
    """A factor on lam or the bound, then mutations. With neither, the problem as it was stated."""

    mutations: tuple[ProblemMutation, ...] = ()
    factor: ProblemMutation | None = None

    @property
    def faults(self) -> list[ProblemMutation]:
        return [*self.mutations, self.factor] if self.factor else list(self.mutations)

    def holds(self, trial: Trial, tol: float) -> bool:
        """Return whether the trial's answer is optimal within `tol` for the mutated problem."""
        try:
            with np.errstate(all="ignore"):
                mutated = trial.answer and self._mutate_problem(trial.answer)
            return mutated is not None and _is_optimal(mutated, tol, bool(self.faults))
        except INVALID_PROBLEM_ERRORS:
            return False

    def explains(self, trial: Trial, tol: float, min_tol: float = 0.0) -> bool:
        """Return whether the mutated problem's excess is much smaller, or below `min_tol`."""
        confirmation_tol = trial.compute_confirmation_tol(tol, HYPOTHESIS_IMPROVEMENT)
        return self.holds(trial, max(confirmation_tol, min_tol))

    def _mutate_problem(self, answer: Answer) -> Answer | None:
        """Apply the factor and the mutations; return None if one of them does not apply."""
        if not answer.has_valid_shape and self.mutations[-1:] != (TRANSPOSED,):
            return None
        plain = answer.with_spec(sparse=False, oracle=False, start=None, layout=Layout())
        mutated: Answer | None = plain
        for mutation in (self.factor, *self.mutations) if self.factor else self.mutations:
            mutated = mutated and mutation.mutate(mutated)
        return mutated.with_spec(shared=False) if mutated and mutated.has_valid_shape else None


def generate_hypotheses(
    probes: list[Trial], mutations: list[ProblemMutation], baseline: FaultHypothesis, tol: float
) -> Iterator[FaultHypothesis]:
    """Yield the extensions of `baseline` under which every probe's answer is optimal."""
    answers = [probe.answer for probe in probes if probe.answer]
    if len(answers) < len(probes):
        return
    failures_first = sorted(probes, key=lambda probe: probe.is_solved)
    for hypothesis in _generate_candidates(answers, mutations, baseline):
        if all(hypothesis.explains(probe, tol) for probe in failures_first):
            yield hypothesis


def _generate_candidates(
    probes: list[Answer], mutations: list[ProblemMutation], baseline: FaultHypothesis
) -> Iterator[FaultHypothesis]:
    """Yield a factor alone, each mutation alone, and then each mutation with a factor."""
    ratios = [math.nan]
    if not all(probe.has_valid_shape for probe in probes):
        is_transposed = all(probe.W.shape == (probe.spec.T, probe.spec.d) for probe in probes)
        mutations = [TRANSPOSED] if is_transposed else []
    elif not baseline.faults:
        ratios = [_estimate_strength_ratio(probe) for probe in probes]
        if factor := identify_factor(probes, ratios):
            yield FaultHypothesis((), factor)
        yield from (FaultHypothesis((), factor) for factor in generate_term_factors(probes))
    for mutation in mutations:
        yield FaultHypothesis((mutation, *baseline.mutations), baseline.factor)
    if baseline.faults or probes[0].spec.is_bounded:
        return
    # A constraint in the penalty invalidates the estimated ratios, so try each scale directly.
    for scale_ratios in compute_scale_ratios(probes).values():
        if factor := identify_factor(probes, scale_ratios):
            yield FaultHypothesis((), factor)
    if factor := create_varying_factor(ratios):
        yield FaultHypothesis((), factor)
    for mutation in mutations:
        if factor := _identify_additional_factor(probes, mutation):
            yield FaultHypothesis((mutation,), factor)


def _identify_additional_factor(
    probes: list[Answer], mutation: ProblemMutation
) -> ProblemMutation | None:
    """Return the factor on lam that remains after `mutation`, if two probes determine it."""
    if mutation.estimate_lam is None:
        return None
    try:
        ratios = [mutation.estimate_lam(p.with_spec(shared=False)) / p.spec.lam for p in probes]
    except INVALID_PROBLEM_ERRORS:
        return None
    if len(finite := np.flatnonzero(np.isfinite(ratios))) < 2:
        return None
    return identify_factor([probes[i] for i in finite], [ratios[i] for i in finite])


def _estimate_strength_ratio(answer: Answer) -> float:
    """Return the bound or the lam that the answer implies, over the stated one."""
    spec = answer.spec
    if spec.is_bounded:
        return np.abs(spec.features @ answer.W).max() / spec.bound
    return estimate_stationary_lam(answer) / spec.lam


def _is_optimal(answer: Answer, tol: float, is_mutated: bool) -> bool:
    """Return whether W, at its best intercept, is certified within `tol` for the answer's spec."""
    case = answer.spec.create_case(backend="auto")
    # A mutated problem can have an exact fit, against which no solver is accurate to tol.
    min_scale = (1e-6 if is_mutated else EPS) * case.problem.compute_loss(0 * answer.W)
    if _is_improved_by_scaling(case.problem, answer.W, tol, min_scale):
        return False
    certificate = certify_to_gap(case.problem, answer.W, None, None, max(tol, 1e-6), tol / 2)
    if certificate.objective == math.inf:
        return False
    max_gap = tol * max(certificate.objective, min_scale) + certificate.floor
    if certificate.gap <= max_gap:
        return True
    # The answer's own dual point may be poor, so only the reference's bound can refute it.
    reference = case.solve_reference(tol)
    return reference is not None and certificate.with_bound(reference.certificate).gap <= max_gap


def _is_improved_by_scaling(problem: Regression, W: Array, tol: float, min_scale: float) -> bool:
    """Refute optimality cheaply, by a better multiple of W. Most wrong hypotheses end here."""
    if problem.penalty.has_constraints:
        return False
    objective = problem.objective(W)
    limit = objective - 2 * tol * max(objective, min_scale)
    return any(problem.objective(factor * W) < limit for factor in (0.9, 1.1, 0.99, 1.01))
