"""The two kinds of rule, and the protocol by which every cause is confirmed.

1. The rule's experiment succeeds on a failure.
2. That failure repeats when its problem is solved again, unchanged.
3. On fresh cases the solver fails as the cause predicts, and the experiment succeeds again.

A cause is a hint if it satisfies 1 and 2, and fresh cases neither confirm nor refute it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from cvxfqi.verify.cases.catalog import PROBES
from cvxfqi.verify.diagnosis.context import DiagnosisContext, Perturbation
from cvxfqi.verify.diagnosis.fresh_cases import FreshCases, draw_easy
from cvxfqi.verify.diagnosis.hypothesis import (
    INVALID_PROBLEM_ERRORS,
    FaultHypothesis,
    generate_hypotheses,
)
from cvxfqi.verify.diagnosis.mutation import ProblemMutation
from cvxfqi.verify.trial import Trial
from cvxfqi.verify.verdict import FAIL

# False if an experiment fails. Otherwise True, or what it measured, which fresh cases must match.
type Evidence = bool | int | str
type Experiment = Callable[[DiagnosisContext, Trial], Evidence]

# A prediction holds once the experiment succeeds on this many fresh failures, before it fails on
# as many others. Fresh cases that pass, or lack the rule's symptom, count for neither side.
REQUIRED_SUPPORT_COUNT, MAX_FRESH_CASE_COUNT = 3, 9
# A rule is abandoned after this many of its predictions have failed.
MAX_FAILED_PREDICTION_COUNT = 2


@dataclass(frozen=True, eq=False)
class Cause:
    """(kind, message) findings, and the test of whether they account for a failure.

    A general cause is a fault of the solver on all problems, so no later rule is tried.
    `baseline` is the problem that the solver solves instead, if the cause identifies one.
    """

    findings: tuple[tuple[str, str], ...]
    explains: Callable[[Trial], bool]
    is_confirmed: bool = True
    is_general: bool = False
    baseline: FaultHypothesis | None = None


@dataclass(frozen=True)
class DiagnosisRule:
    """A cause that an experiment on a failure shows.

    message        formatted with the evidence
    confirm_cause  the experiment
    fresh_cases    problems on which the cause predicts a failure; None if `confirm_cause` is a
                   direct observation, or does its own reruns
    symptom        a test that the first failure and the fresh ones must satisfy as well
    requires       the rule is skipped unless this holds for the solver
    is_general     see `Cause`
    must_fail      False if the experiment also applies to fresh cases that the solver passes
    uses_baseline  True if the rule still applies to a solver that solves another problem
    """

    kind: str
    message: str
    confirm_cause: Experiment
    fresh_cases: FreshCases | None = draw_easy
    symptom: Experiment = lambda context, failure: True
    requires: Callable[[DiagnosisContext], bool] = lambda context: True
    is_general: bool = False
    must_fail: bool = True
    uses_baseline: bool = False

    def generate_causes(self, context: DiagnosisContext, failures: list[Trial]) -> Iterator[Cause]:
        """Yield confirmed causes and hints. The caller removes explained `failures` meanwhile."""
        if not self.requires(context):
            return
        failed_prediction_count = 0
        for failure in list(failures):
            if failure not in failures or not self.symptom(context, failure):
                continue
            evidence = self._find_evidence(context, failure)
            if not (evidence and (self.fresh_cases is None or context.is_repeatable(failure))):
                continue
            outcome = self._test_prediction(context, failure, evidence)
            if outcome is not False:
                yield self._create_cause(context, failure, evidence, is_confirmed=bool(outcome))
            failed_prediction_count += not outcome
            if failed_prediction_count == MAX_FAILED_PREDICTION_COUNT:
                return

    def _find_evidence(self, context: DiagnosisContext, trial: Trial) -> Evidence:
        try:
            return self.confirm_cause(context, trial)
        except INVALID_PROBLEM_ERRORS:
            return False

    def _test_prediction(
        self, context: DiagnosisContext, failure: Trial, expected: Evidence
    ) -> bool | None:
        """Return whether fresh failures give the `expected` evidence; None if too few fail."""
        if self.fresh_cases is None:
            return True
        outcomes = []
        for index in range(MAX_FRESH_CASE_COUNT):
            try:
                trial = context.run_trial(self.fresh_cases(context.suite, failure, index))
            except INVALID_PROBLEM_ERRORS:
                continue
            has_failed = trial.verdict.status == FAIL and trial.verdict.reason != "timeout"
            is_relevant = (has_failed and not trial.is_solved) or not self.must_fail
            if is_relevant and self.symptom(context, trial):
                outcomes.append(self._find_evidence(context, trial) == expected)
                if outcomes.count(outcomes[-1]) == REQUIRED_SUPPORT_COUNT:
                    return outcomes[-1]
        return None

    def _create_cause(
        self, context: DiagnosisContext, failure: Trial, evidence: Evidence, is_confirmed: bool
    ) -> Cause:
        def explains(trial: Trial) -> bool:
            if trial is failure or not is_confirmed:
                return trial is failure
            return self._find_evidence(context, trial) == evidence

        findings = ((self.kind, self.message.format(evidence)),)
        return Cause(findings, explains, is_confirmed, self.is_general)


def confirm_by(perturb: Perturbation) -> Experiment:
    """Return the experiment that succeeds if the solver passes the failure after `perturb`."""
    return lambda context, failure: context.is_fixed_by(perturb, failure)


@dataclass(frozen=True)
class HypothesisRule:
    """Searches for the mutation, and factor on lam, that makes the answers to the probes optimal.

    The probes use `option`, if given, and have X multiplied by `x_scale`. A hypothesis that holds
    without an option becomes the baseline of later rules.
    """

    list_mutations: Callable[[DiagnosisContext], list[ProblemMutation]]
    requires: Callable[[DiagnosisContext], bool] = lambda context: True
    option: str | None = None
    x_scale: float = 1.0
    uses_baseline: bool = True

    def generate_causes(self, context: DiagnosisContext, failures: list[Trial]) -> Iterator[Cause]:
        """Yield the first hypothesis that fits the probes and predicts the answers to new ones."""
        if not self.requires(context) or (self.option and not getattr(context.suite, self.option)):
            return
        baseline, tol = context.baseline, context.tol
        probes = self._run_probes(context, is_fresh=False)
        if all(baseline.holds(probe, tol) for probe in probes):
            return
        fresh_probes: list[Trial] = []
        for hypothesis in generate_hypotheses(probes, self.list_mutations(context), baseline, tol):
            fresh_probes = fresh_probes or self._run_probes(context, is_fresh=True)
            if all(hypothesis.explains(probe, tol) for probe in fresh_probes):
                yield self._create_cause(context, hypothesis)
                return

    def _run_probes(self, context: DiagnosisContext, is_fresh: bool) -> list[Trial]:
        """Run PROBES. Fresh ones have other sizes too, which tests a formula in n, d or T."""
        options, trials = (self.option,) if self.option else (), []
        for index, probe in enumerate(PROBES):
            if is_fresh:
                probe = replace(probe, n=probe.n + 14, d=probe.d + 1, T=probe.T + 1)
            name = f"{'fresh-' * is_fresh}probe/{index}"
            spec = context.suite.draw_problem(probe, name, options)
            trials.append(context.run_probe(spec.rescale(x=self.x_scale)))
        return trials

    def _create_cause(self, context: DiagnosisContext, hypothesis: FaultHypothesis) -> Cause:
        faults = [fault for fault in hypothesis.faults if fault not in context.baseline.faults]
        return Cause(
            tuple((fault.kind, fault.message) for fault in faults),
            # The probes have confirmed the hypothesis, so passing under it is sufficient.
            lambda failure: hypothesis.explains(failure, context.tol, min_tol=context.tol),
            baseline=None if self.option else hypothesis,
        )
