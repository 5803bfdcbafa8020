"""Checking a solver on the regressions of a real run."""

import inspect
from collections.abc import Callable

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.problem.regression import Regression
from cvxfqi.rl.fqi.loop import Step
from cvxfqi.user_code import get_signature
from cvxfqi.verify import Case, Report, Verdict, check, judge


class Audit:
    """Pass as `on_step=` to judge a solver against the reference on every step of a run.

    The run continues with its own certified answers, so a wrong step does not affect later ones.
    The solver is called as `check` calls it; if it has a `start` argument, that gets the
    previous iteration's weights.
    """

    def __init__(self, solver: str | Callable[..., object], tol: float = 1e-6) -> None:
        self.solver, self.tol = solver, tol
        self.verdicts: list[Verdict] = []
        signature = get_signature(solver) if inspect.isfunction(solver) else None
        self._takes_start = signature is not None and "start" in signature.parameters
        self._starts: dict[str, Array] = {}

    def __call__(self, step: Step) -> None:
        problem, coef = step.solution.problem, step.solution.coef
        subproblems = {f"action {step.action}": (problem, coef)}
        if problem.family == "lasso":  # a lasso solver takes one task at a time
            subproblems = {
                f"action {step.action}, task {t}": (_extract_task_problem(problem, t), coef[:, t])
                for t in range(problem.shape[1])
            }
        for name, (subproblem, answer) in subproblems.items():
            case = Case(f"iteration {step.iteration}, {name}", subproblem, self._starts.get(name))
            self.verdicts.append(judge(case, self.solver, self.tol))
            if self._takes_start:
                self._starts[name] = answer

    def report(self) -> Report:
        """A verdict for each step, and the diagnosis of the first that failed."""
        if not self.verdicts:
            raise InputError("no step has been audited; pass the audit to fitted_q as on_step=")
        problem = self.verdicts[0].case.problem
        family = problem.family or problem.penalty
        name = getattr(self.solver, "__name__", self.solver)
        report = Report(str(name), str(family), problem.scale, self.tol, self.verdicts, [])
        for failure in report.failures[:1]:
            rerun = check(
                self.solver,
                family,
                self.tol,
                cases=[failure.case],
                only=failure.name,
                scale=problem.scale,
                intercept=problem.intercept,
            )
            report.diagnoses.extend(rerun.diagnoses)
        return report


def _extract_task_problem(problem: Regression, t: int) -> Regression:
    X, y = problem.tasks.X[t], problem.tasks.y[t]
    return Regression(X, y, problem.penalty, problem.lam, problem.intercept, problem.scale)
