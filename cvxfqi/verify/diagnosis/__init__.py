"""Finding the cause of each failure, by applying the rules in `rules.RULES` in order."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from cvxfqi.verify.cases.spec import ProblemSpec, count_entries
from cvxfqi.verify.cases.suite import Suite
from cvxfqi.verify.diagnosis.context import DiagnosisContext
from cvxfqi.verify.diagnosis.rule import Cause
from cvxfqi.verify.diagnosis.rules import RULES
from cvxfqi.verify.diagnosis.snippet import format_snippet
from cvxfqi.verify.runner import SolverRunner, TimeBudgetExceeded
from cvxfqi.verify.shrinking import shrink_failure
from cvxfqi.verify.trial import Trial
from cvxfqi.verify.verdict import FAIL, Verdict

# The solver's own running time that diagnosing, and shrinking each failure, may add.
DIAGNOSIS_SECONDS, SHRINKING_SECONDS = 20.0, 3.0
# The first cause is the most reliable one, so its example is shrunk furthest.
FIRST_SHRINK_ATTEMPTS, LATER_SHRINK_ATTEMPTS = 150, 50
# Failure reasons that are a cause in themselves and need no experiment.
OBSERVED_KINDS = ("shape", "modified_input", "understated_gap", "inexact_zeros")
# Experiments on a solver with these causes are not repeatable, so its failures are not shrunk.
UNREPEATABLE_KINDS = ("stale_state", "nondeterministic")


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """One cause and the failures that it accounts for.

    `confirmed` is False if no cause was found, and `message` then gives only the symptom.
    `hints` are the kinds whose experiment succeeded on these cases, but not on fresh ones.
    `smallest` is the verdict on the smallest failing case found, and `snippet` reproduces it.
    """

    kind: str
    message: str
    confirmed: bool
    cases: tuple[str, ...]
    smallest: Verdict = field(repr=False)
    snippet: str = field(repr=False)
    hints: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"[{self.kind}] {self.message}"

    def to_dict(self) -> dict[str, object]:
        """Return the fields as JSON values."""
        keys = ("kind", "message", "confirmed", "hints", "cases", "snippet")
        return {key: getattr(self, key) for key in keys} | {"smallest": self.smallest.to_dict()}


@dataclass
class _FailureGroup:
    """Failures with the same (kind, message) findings. `causes` is empty if none is confirmed."""

    findings: tuple[tuple[str, str], ...]
    verdicts: list[Verdict] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    hints: tuple[str, ...] = ()

    def includes(self, trial: Trial) -> bool:
        """Return whether `trial` has the group's cause; always true if the cause is unknown."""
        return not self.causes or any(cause.explains(trial) for cause in self.causes)

    def get_exception(self) -> str:
        """Return the first exception that the solver raised on these cases, or ""."""
        return next((each.message for each in self.verdicts if each.reason == "crash"), "")

    def get_rank(self) -> tuple[bool, bool]:
        """Return a sort key: a fault on all problems comes first, and then any exception."""
        is_general = any(cause.is_general or cause.baseline for cause in self.causes)
        return not is_general, not self.get_exception()


def diagnose_failures(
    runner: SolverRunner, suite: Suite, verdicts: list[Verdict]
) -> list[Diagnosis]:
    """Group the failed verdicts by cause, and shrink one failure of each group."""
    failures = [verdict for verdict in verdicts if verdict.status == FAIL]
    specs = {verdict: ProblemSpec.from_case(verdict.case, suite.family) for verdict in failures}
    # Every experiment on a timeout would cost as much time, and its outcome depends on the load.
    trials = {v: Trial(spec, v) for v, spec in specs.items() if spec and v.reason != "timeout"}
    times = [verdict.seconds for verdict in verdicts if verdict.reason != "timeout"]
    # A solver that hangs must not use the full timeout in every experiment.
    timeout = 0.25 + 5 * max(times, default=0) if len(times) < len(verdicts) else None
    limited_runner = runner.with_time_budget(max(DIAGNOSIS_SECONDS, 3 * sum(times)), timeout)
    context = DiagnosisContext(limited_runner, suite, verdicts)
    groups = sorted(_apply_rules(context, failures, trials), key=_FailureGroup.get_rank)
    is_repeatable = all(group.findings[0][0] not in UNREPEATABLE_KINDS for group in groups)

    diagnoses: list[Diagnosis] = []
    for group in groups:
        smallest = min(group.verdicts, key=lambda v: _rank_example(v, is_editable=v in trials))
        spec = specs[smallest]
        if smallest in trials and is_repeatable:
            seconds = max(SHRINKING_SECONDS, 30 * smallest.seconds)
            context.runner = runner.with_time_budget(seconds, timeout)
            attempts = LATER_SHRINK_ATTEMPTS if diagnoses else FIRST_SHRINK_ATTEMPTS
            shrunk = shrink_failure(
                context.runner, trials[smallest], group.includes, attempts, suite.shape is not None
            )
            smallest, spec = shrunk.verdict, shrunk.spec
        snippet = format_snippet(runner, suite, smallest.case, spec)
        names = sorted((v.name for v in group.verdicts), key=lambda name: name.startswith("again/"))
        for kind, message in group.findings:
            if exception := group.get_exception():
                message = f"{exception.rstrip('.')}. {message}"
            confirmed = bool(group.causes) or kind in OBSERVED_KINDS
            diagnoses.append(
                Diagnosis(kind, message, confirmed, tuple(names), smallest, snippet, group.hints)
            )
    return diagnoses


def _apply_rules(
    context: DiagnosisContext, failures: list[Verdict], trials: dict[Verdict, Trial]
) -> list[_FailureGroup]:
    """Assign each failure to the first rule that explains it, and group the others by symptom."""
    unexplained = [trial for trial in trials.values() if not _is_observed(trial.verdict)]
    groups: dict[tuple[str, ...], _FailureGroup] = {}
    hints: dict[Verdict, str] = {}

    def assign_failures(cause: Cause) -> None:
        kinds = tuple(kind for kind, _ in cause.findings)
        for trial in list(filter(cause.explains, unexplained)):
            if not cause.is_confirmed:
                hints.setdefault(trial.verdict, kinds[0])
                continue
            group = groups.setdefault(kinds, _FailureGroup(cause.findings))
            group.verdicts += {trial.verdict}.difference(group.verdicts)
            group.causes += {cause}.difference(group.causes)
            # A solver that modifies its input may be wrong for another reason too.
            if kinds[0] != "modified_input" or trial.is_solved:
                unexplained.remove(trial)

    note = ""
    try:
        for rule in RULES:
            if unexplained and (rule.uses_baseline or not context.baseline.faults):
                for cause in rule.generate_causes(context, unexplained):
                    assign_failures(cause)
                    context.baseline = cause.baseline or context.baseline
            if any(cause.is_general for group in groups.values() for cause in group.causes):
                break
    except TimeBudgetExceeded:
        note = " The solver was too slow to try every cause."
    assigned = {verdict for group in groups.values() for verdict in group.verdicts}
    assigned -= {trial.verdict for trial in unexplained}
    remaining = [verdict for verdict in failures if verdict not in assigned]
    return [*groups.values(), *_group_by_symptom(remaining, hints, note)]


def _is_observed(verdict: Verdict) -> bool:
    """Return whether the answer is optimal, and only breaks a claim such as exact zeros."""
    return verdict.reason in ("understated_gap", "inexact_zeros") and not verdict.modified


def _rank_example(verdict: Verdict, is_editable: bool) -> tuple[bool, bool, bool, int]:
    """Return a sort key that prefers editable, independent, clearly failing and small cases."""
    case = verdict.case
    return (
        not is_editable,
        case.after is not None,
        verdict.excess < 1e-2,
        count_entries(case.problem),
    )


def _group_by_symptom(
    failures: list[Verdict], hints: dict[Verdict, str], note: str
) -> list[_FailureGroup]:
    """Group failures by reason, and crashes also by message. `note` ends each description."""
    failures_by_symptom = defaultdict(list)
    for verdict in failures:
        detail = re.sub(r"[\d.]+", "", verdict.message) if verdict.reason == "crash" else ""
        failures_by_symptom[verdict.reason, detail].append(verdict)
    groups = []
    for (reason, _), verdicts in failures_by_symptom.items():
        kind = "unexplained" if reason in ("suboptimal", "infeasible") else reason
        kinds = tuple(dict.fromkeys(hints[verdict] for verdict in verdicts if verdict in hints))
        message = _describe_symptom(verdicts) + note
        message += f" Hints that fresh cases did not confirm: {', '.join(kinds)}." * bool(kinds)
        groups.append(_FailureGroup(((kind, message),), verdicts, hints=kinds))
    return groups


def _describe_symptom(verdicts: list[Verdict]) -> str:
    """Describe failures of one reason. The message of a crash is prefixed with its exception."""
    reason, symptom = verdicts[0].reason, verdicts[0].message
    if reason in OBSERVED_KINDS:
        return f"{symptom[0].upper()}{symptom[1:]}."
    if reason == "crash":
        return "No cause was confirmed."
    if reason == "timeout":
        symptom += "; if a first call compiles, raise `timeout` or call the solver once beforehand"
    elif reason == "suboptimal":
        worst = max(verdict.excess for verdict in verdicts)
        symptom = f"better points exist, by up to {worst:.1e} of the objective"
        if worst < 1e-2:
            symptom += "; errors this small may only need more iterations, or a larger tol"
    return f"No cause was confirmed. The symptom: {symptom}."
