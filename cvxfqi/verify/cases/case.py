"""A named problem on which a solver is tested."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from cvxfqi.certificate import certify
from cvxfqi.errors import InputError, NotCertifiedError, UnsupportedError
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.problem.regression import Regression
from cvxfqi.solution import Solution
from cvxfqi.solving import solve

# References are solved at least this accurately, so one solve serves every tol above 1e-7.
REFERENCE_TOL = 1e-8
# The conic form of a sorted l1 norm has d^2 rows per task. Beyond this many, a solve takes seconds.
MAX_SORTED_CONIC_SIZE = 5000


@dataclass(frozen=True, eq=False)
class Case:
    """A named problem, such as `Case("my data", fq.lasso(X, y, lam))`.

    start      coefficients to pass to the solver as `start=`
    optimum    coefficients known to be optimal, against which the reference is checked
    after      a case of the same shape to solve first, in the same array objects
    allowance  absolute excess objective to accept, for a problem whose optimum is 0
    backend    the backend whose certified solution an answer is judged against
    options    further keywords for the solver, such as the `groups` of the problem's penalty
    """

    name: str
    problem: Regression
    start: ArrayLike | None = None
    optimum: ArrayLike | None = None
    after: Case | None = None
    allowance: float = 0.0
    backend: str = "reference"
    options: Mapping[str, object] = field(default_factory=dict)
    _references: dict[float, Solution | None] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.problem, Regression):
            raise InputError('a Case takes a name and a problem: Case("mine", fq.lasso(X, y, lam))')

    def solve_reference(self, tol: float) -> Solution | None:
        """Return a solution accurate enough to judge answers to `tol`, or the best one found.

        The result is cached. It is None if the backend finds no point or rejects the problem.
        """
        reference_tol = min(REFERENCE_TOL, tol / 10)
        if reference_tol not in self._references:
            try:
                solution = self._certify_optimum(reference_tol) or solve(
                    self.problem, self._select_backend(), reference_tol
                )
            except NotCertifiedError as error:
                solution = error.best
            except UnsupportedError:  # Too large; the answer's own dual point may still prove it.
                solution = None
            except InputError:  # A generated case may have no optimum, as with separable classes.
                if self.backend != "auto":
                    raise
                solution = None
            self._references[reference_tol] = solution
        return self._references[reference_tol]

    def _select_backend(self) -> str:
        d, task_count = self.problem.shape
        is_sorted = any(type(penalty) is SortedL1Norm for _, penalty in self.problem.terms)
        is_too_large = is_sorted and d * d * task_count > MAX_SORTED_CONIC_SIZE
        return "auto" if is_too_large and self.backend == "reference" else self.backend

    def _certify_optimum(self, tol: float) -> Solution | None:
        """Return `optimum` as a Solution, if no backend is to cross-check it and it is proved."""
        if self.optimum is None or self.backend != "auto":
            return None
        problem, W = self.problem, self.problem.validate_coefficients(self.optimum)
        if not (certificate := certify(problem, W, tol=tol)).within(tol):
            return None
        b = problem.compute_intercepts(W)
        coef, intercept = (W[:, 0], float(b[0])) if problem.tasks.layout == "single" else (W, b)
        return Solution(coef, intercept, certificate, "planted", "planted", (), problem)
