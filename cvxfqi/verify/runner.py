"""Running the solver under test on a case, by its calling convention, and judging the result."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Backend
from cvxfqi.backends.function import ONE_TASK, arguments
from cvxfqi.errors import InputError
from cvxfqi.problem.regression import Regression
from cvxfqi.solving import prepare
from cvxfqi.user_code import get_signature
from cvxfqi.verify.adapters import BackendSolver, Estimator, EstimatorSolver
from cvxfqi.verify.answers import split_result
from cvxfqi.verify.calls import Call, LocalExecutor
from cvxfqi.verify.cases.case import REFERENCE_TOL, Case
from cvxfqi.verify.cases.penalties import find_prox
from cvxfqi.verify.cases.spec import BOUNDED, count_entries
from cvxfqi.verify.claims import judge_gap, judge_zeros, split_gap
from cvxfqi.verify.external import Command, validate_timeout
from cvxfqi.verify.isolation import IsolatedExecutor
from cvxfqi.verify.paths import create_lams, judge_path
from cvxfqi.verify.verdict import FAIL, Verdict, judge_answer, validate_tol

type Solver = Callable[..., object] | Estimator | Backend | str

MAX_SMALL_ENTRY_COUNT = 1e5
# One call uses at most this fraction of a time budget, since a new shape can cause compilation.
MAX_BUDGET_FRACTION = 1 / 8


class TimeBudgetExceeded(Exception):
    """The solver has used up the time allowed for diagnosing or shrinking."""


@dataclass(frozen=True)
class Convention:
    """How a solver is called, and what it promises to return; see `check` for the fields."""

    shared: bool = False
    single_task: bool = False
    path: bool = False
    reports_gap: bool = False
    exact_zeros: bool = False
    single_lam: bool = False  # for diagnosis: a path holds only the case's own lam


DEFAULT_CONVENTION = Convention()


class SolverRunner:
    """Runs a function, an estimator or a backend on cases, and judges its answers to `tol`.

    With `isolate` the solver runs in a worker process, which `close` ends.
    """

    def __init__(
        self,
        solver: Solver,
        tol: float,
        timeout: float | None,
        convention: Convention = DEFAULT_CONVENTION,
        isolate: bool = False,
    ) -> None:
        self.tol, self.convention = validate_tol(tol), convention
        self.timeout = validate_timeout(timeout)
        if isinstance(solver, Command):  # It has its own process and timeout.
            self.timeout, isolate = None, False
        self.solver: Callable[..., object] | Backend | str
        if isinstance(solver, Estimator):
            self.solver = EstimatorSolver(solver, convention.reports_gap)
        elif isinstance(solver, str | Backend) or callable(solver):
            self.solver = solver
        else:
            choices = "a function, an estimator or the name of a backend"
            raise InputError(f"solver is {solver!r:.60}; give {choices}")
        self.is_backend = isinstance(solver, str | Backend)
        has_fixed_result = self.is_backend or isinstance(solver, Command)
        if convention.path and (has_fixed_result or isinstance(solver, Estimator)):
            raise InputError("path=True needs a Python function solver(X, y, lams)")
        if convention.reports_gap and has_fixed_result:
            raise InputError("reports_gap=True needs a Python function or an estimator")
        function = self.solver
        if isinstance(function, str | Backend):
            function = BackendSolver(function, min(self.tol, REFERENCE_TOL))
        self._executor = (
            IsolatedExecutor(function, self.timeout) if isolate else LocalExecutor(function)
        )
        self._budget_seconds = self._remaining_seconds = math.inf

    @property
    def name(self) -> str:
        if isinstance(self.solver, str):
            return self.solver
        return str(getattr(self.solver, "__name__", "solver"))

    def close(self) -> None:
        """End the worker processes, if any."""
        self._executor.close()

    def with_time_budget(self, seconds: float, timeout: float | None = None) -> SolverRunner:
        """Return a copy that raises TimeBudgetExceeded once the solver has run for `seconds`."""
        runner = copy.copy(self)
        runner._budget_seconds = runner._remaining_seconds = seconds
        runner.timeout = timeout or self.timeout
        return runner

    def with_convention(self, **changes: bool) -> SolverRunner:
        """Return a copy with these fields of `convention` changed."""
        runner = copy.copy(self)
        runner.convention = replace(self.convention, **changes)
        return runner

    def format_keywords(self) -> str:
        """Return the keywords that make `judge` call the solver alike, each after a comma."""
        names = [field.name for field in fields(Convention) if getattr(self.convention, field.name)]
        tol = f", tol={self.tol!r}" if self.tol != 1e-6 else ""
        return tol + "".join(f", {name}=True" for name in names)

    def validate_signature(self, case: Case) -> None:
        """Raise an error if the solver cannot accept `case`, which is not a failure of the case."""
        problem = case.problem
        if self.convention.exact_zeros and find_prox(problem) is None:
            raise InputError("exact_zeros=True needs a penalty that has a prox")
        if isinstance(self.solver, str | Backend):
            prepare(problem, self.solver)
            return
        if self._takes_single_task(problem) and problem.shape[1] > 1:
            kind = problem.family or "single-task"
            raise InputError(f"a {kind} solver takes one task, but this case has more")
        if problem.family == BOUNDED and (
            self.convention.path or isinstance(self.solver, EstimatorSolver)
        ):
            raise InputError(f"{BOUNDED} has no lam; check a function(X, y, features, bound)")
        call = self._create_call(case)
        if isinstance(self.solver, EstimatorSolver):
            self.solver.validate_options(call.keywords)
        elif (signature := get_signature(self.solver)) is not None:
            try:
                signature.bind(*call.positional.values(), **call.keywords)
            except TypeError as error:
                text = ", ".join([*call.positional, *(f"{name}=..." for name in call.keywords)])
                message = f"{self.name}{signature} cannot be called with ({text}): {error}"
                raise InputError(message) from None

    def run_case(self, case: Case, **settings: float) -> Verdict:
        """Call the solver on `case`, with `settings` as further keywords, and judge the answer."""
        if self._remaining_seconds < 0:
            raise TimeBudgetExceeded
        call = self._create_call(case)
        call.keywords.update(settings)
        result = self._executor.execute_call(call, self.timeout)
        capped_seconds = min(result.seconds, MAX_BUDGET_FRACTION * self._budget_seconds)
        self._remaining_seconds -= result.seconds if result.reason == "timeout" else capped_seconds
        if result.reason:
            verdict = Verdict(case, FAIL, result.reason, result.message)
        elif self.convention.path:
            verdict = judge_path(case, self._create_lams(case), result.returned, self._judge_result)
        else:
            verdict = self._judge_result(case, result.returned)
        if (modified := result.modified) and verdict.status != FAIL:
            message = f"the solver changed its argument {modified}"
            verdict = replace(verdict, status=FAIL, reason="modified_input", message=message)
        elif modified:
            verdict = replace(verdict, message=f"{verdict.message}; it also changed {modified}")
        return replace(verdict, seconds=result.seconds, warnings=result.warnings, modified=modified)

    def _judge_result(self, case: Case, returned: object) -> Verdict:
        """Judge what the solver returned. A malformed result is a failure, not invalid input."""
        try:
            answer, gap = split_gap(returned) if self.convention.reports_gap else (returned, None)
            coef, intercept = split_result(case.problem, answer)
        except InputError as error:
            return Verdict(case, FAIL, "shape", str(error))
        verdict = judge_answer(case, coef, intercept, self.tol)
        verdict = verdict if gap is None else judge_gap(verdict, gap)
        return judge_zeros(verdict) if self.convention.exact_zeros else verdict

    def _create_call(self, case: Case) -> Call:
        problem, tasks = case.problem, case.problem.tasks
        is_small = count_entries(problem) < MAX_SMALL_ENTRY_COUNT
        if self.is_backend:
            return Call({"problem": problem}, {"start": case.start}, is_small=is_small)
        is_single = self._takes_single_task(problem)
        values, keywords = arguments(problem, 0 if is_single else None, self.convention.shared)
        keywords |= case.options
        if case.start is not None:
            start = problem.validate_coefficients(case.start, "start")
            keywords["start"] = start[:, 0] if is_single else start
        names = ["X", "y", "features", "bound"] if problem.family == BOUNDED else ["X", "y", "lam"]
        positional = dict(zip(names, values, strict=True))
        if self.convention.path:
            lams = self._create_lams(case)  # The solver's lam includes a norm's factor.
            positional["lams"] = lams * (positional.pop("lam") / (problem.lam or 1.0) or 1.0)
        formats = {"X": tasks.X_formats}
        if isinstance(positional["X"], list) and tasks.layout != "tasks":
            formats["X"] *= problem.shape[1]
        # y keeps its format unless the convention splits it into tasks, or joins those.
        y_layout = "single" if is_single else "shared" if self.convention.shared else "tasks"
        if tasks.layout == y_layout:
            formats["y"] = tasks.y_formats
        previous = None if case.after is None else self._create_call(case.after)
        return Call(positional, keywords, formats, previous, is_small)

    def _create_lams(self, case: Case) -> Array:
        return create_lams(case)[-1:] if self.convention.single_lam else create_lams(case)

    def _takes_single_task(self, problem: Regression) -> bool:
        """Return whether X and y are one task's. An L1Norm on lists of tasks is not a lasso."""
        if self.convention.single_task:
            return True
        is_multitask = self.convention.shared or problem.tasks.layout == "tasks"
        return problem.family in ONE_TASK and not (problem.family == "lasso" and is_multitask)
