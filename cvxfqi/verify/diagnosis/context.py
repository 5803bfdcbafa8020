"""What the diagnosis rules share: the solver, its probes, and the findings so far."""

import functools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cvxfqi.verify.cases.catalog import PROBES, CaseSpec
from cvxfqi.verify.cases.spec import ProblemSpec
from cvxfqi.verify.cases.suite import Suite
from cvxfqi.verify.diagnosis.hypothesis import FaultHypothesis
from cvxfqi.verify.runner import SolverRunner
from cvxfqi.verify.trial import Trial
from cvxfqi.verify.verdict import FAIL, Verdict

# Yields variants of a problem without one trait, or none if the problem does not have the trait.
type Perturbation = Callable[[ProblemSpec], Iterable[ProblemSpec]]

# A perturbation explains a failure if it reduces the excess objective by this factor.
PERTURBATION_IMPROVEMENT = 1000
# A rerun repeats a failure unless it reduces the excess objective by this factor.
RERUN_IMPROVEMENT = 10
# On the easy probes, an excess below this is incomplete convergence and not a fault.
PROBE_TOL = 1e-4
# A probe's answer identifies a fault only if it has this fraction of the optimum's norm.
MIN_PROBE_NORM_RATIO = 0.4


class DiagnosisContext:
    """Runs experiments on one solver.

    `verdicts` are those of the check, passes included. `baseline` is the problem that the solver
    solves on the probes, as far as it is known.
    """

    def __init__(self, runner: SolverRunner, suite: Suite, verdicts: list[Verdict]) -> None:
        self.runner, self.suite, self.tol = runner, suite, runner.tol
        self.verdicts = verdicts
        self.baseline = FaultHypothesis()
        self.cache: dict[Hashable, Any] = {}

    def draw_problem(self, case_spec: CaseSpec) -> ProblemSpec:
        return self.suite.draw_problem(case_spec, "experiment")

    def run_trial(self, spec: ProblemSpec, **settings: float) -> Trial:
        """Run the solver on `spec`. There are hundreds of runs, so the fastest backend judges."""
        return Trial(spec, self.runner.run_case(spec.create_case(backend="auto"), **settings))

    def run_experiment(self, case_spec: CaseSpec) -> Trial:
        """Draw a problem from `case_spec` and run the solver on it."""
        return self.run_trial(self.draw_problem(case_spec))

    def run_probe(self, spec: ProblemSpec) -> Trial:
        """Run the solver on `spec`, lowering lam until the answer is not mostly shrunk to 0."""
        for _ in range(8):
            trial = self.run_trial(spec)
            optimum = trial.verdict.better
            if spec.is_bounded or trial.answer is None or optimum is None:
                break
            if np.linalg.norm(trial.answer.W) > MIN_PROBE_NORM_RATIO * np.linalg.norm(optimum):
                break
            spec = replace(spec, lam=spec.lam / 6)
        return trial

    def solves(self, spec: ProblemSpec, tol: float, **settings: float) -> bool:
        """Return whether the answer to `spec` is optimal within `tol`."""
        trial = self.run_trial(spec, **settings)
        return trial.verdict.excess <= tol and (trial.is_solved or tol > self.tol)

    def solves_variant(self, failure: Trial, variant: ProblemSpec) -> bool:
        """Return whether the solver is much more accurate on `variant` than on `failure`."""
        tol = failure.compute_confirmation_tol(self.tol, PERTURBATION_IMPROVEMENT)
        return self.solves(variant, tol)

    def is_fixed_by(self, perturb: Perturbation, failure: Trial) -> bool:
        """Return whether the solver solves a variant that `perturb` makes of `failure`."""
        return any(self.solves_variant(failure, variant) for variant in perturb(failure.spec))

    def rerun_failure(self, failure: Trial) -> Trial:
        """Return the cached result of solving the failure's problem again, unchanged."""
        if failure not in self.cache:
            self.cache[failure] = self.run_trial(failure.spec)
        return self.cache[failure]

    def is_repeatable(self, failure: Trial) -> bool:
        """Return whether the unchanged problem fails again, for the same reason and as clearly."""
        first, second = failure.verdict, self.rerun_failure(failure).verdict
        has_same_reason = second.status == FAIL and second.reason == first.reason
        return has_same_reason and not second.excess < first.excess / RERUN_IMPROVEMENT


def cache_per_context[R](
    experiment: Callable[[DiagnosisContext], R],
) -> Callable[[DiagnosisContext], R]:
    """Decorate an experiment on the solver as a whole, so that it runs once in a diagnosis."""

    @functools.wraps(experiment)
    def get_result(context: DiagnosisContext) -> R:
        if experiment not in context.cache:
            context.cache[experiment] = experiment(context)
        return context.cache[experiment]

    return get_result


@cache_per_context
def passes_probes(context: DiagnosisContext) -> bool:
    """Return whether the solver solves easy problems. If not, no trait of a case is the cause."""
    tol = max(context.tol, PROBE_TOL)
    return all(context.solves(context.draw_problem(probe), tol) for probe in PROBES)
