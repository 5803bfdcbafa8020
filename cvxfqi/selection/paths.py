"""The solutions of one problem over a range of lam."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import (
    Array,
    validate_integer,
    validate_nonnegative_array,
    validate_nonnegative_number,
)
from cvxfqi.backends import BackendLike
from cvxfqi.errors import InputError, NotCertifiedError
from cvxfqi.problem.regression import Regression, validate_problem
from cvxfqi.progress import show_progress
from cvxfqi.solution import Solution
from cvxfqi.solving import prepare

# The default `min_ratio`, and the wider one for a grid whose largest lam is only an estimate.
_MIN_RATIO, _ESTIMATED_MIN_RATIO = 1e-3, 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """A certified solution for each of `lams`. The arrays have lam as their first axis."""

    lams: Array
    solutions: list[Solution]

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, index: int) -> Solution:
        return self.solutions[index]

    @property
    def coefs(self) -> Array:
        return np.array([solution.coef for solution in self.solutions])

    @property
    def intercepts(self) -> Array:
        return np.array([solution.intercept for solution in self.solutions])

    @property
    def objectives(self) -> Array:
        return np.array([solution.objective for solution in self.solutions])

    @property
    def gaps(self) -> Array:
        return np.array([solution.gap for solution in self.solutions])

    def __repr__(self) -> str:
        return f"Path of {len(self)} solutions, lam from {self.lams[0]:.3g} to {self.lams[-1]:.3g}"


def path(
    problem: Regression,
    lams: ArrayLike | None = None,
    *,
    n_lams: int = 50,
    min_ratio: float | None = None,
    backend: BackendLike = "auto",
    tol: float = 1e-8,
) -> Path:
    """Solve at each of `lams`, from the largest down, each warm-started from the previous one.

    The result keeps the order of `lams`, and the problem's own lam is not used. The default is
    `n_lams` values, evenly spaced in log from lam_max down to `min_ratio` times it (1e-3).
    """
    grid = make_lam_grid(problem, lams, n_lams, min_ratio)
    descending_lams = np.unique(grid)[::-1]
    solved = generate_solutions(problem, descending_lams, backend, tol)
    solutions = dict(zip(descending_lams.tolist(), solved, strict=True))
    return Path(grid, [solutions[lam] for lam in grid.tolist()])


def generate_solutions(
    problem: Regression, lams: Array, backend: BackendLike, tol: float
) -> Iterator[Solution]:
    """Yield a certified solution for each of the descending `lams`."""
    solutions = prepare(problem.replace(lam=lams[0]), backend, tol).solve_path(lams.tolist())
    for lam in show_progress(lams.tolist(), "path"):
        try:
            yield next(solutions)
        except NotCertifiedError as error:
            raise NotCertifiedError(f"at lam = {lam:g}, {error}", error.best) from None


def make_lam_grid(
    problem: Regression, lams: ArrayLike | None, n_lams: int, min_ratio: float | None = None
) -> Array:
    """Return `lams` as a validated array, or the default grid if it is None."""
    if not validate_problem(problem).penalty.has_cost:
        raise InputError("lam has no effect here: the penalty is only a constraint")
    if lams is not None:
        grid = validate_nonnegative_array(lams, "lams")
        if grid.ndim != 1 or not len(grid):
            raise InputError(f"lams must be a list of numbers, but its shape is {grid.shape}")
        return grid
    largest_lam, ratio = _estimate_lam_range(problem)
    if min_ratio is not None:
        ratio = validate_nonnegative_number(min_ratio, "min_ratio")
    if not 0 < ratio < 1:
        raise InputError(f"min_ratio must be between 0 and 1, not {ratio:g}")
    return largest_lam * np.geomspace(1, ratio, validate_integer(n_lams, "n_lams"))


def _estimate_lam_range(problem: Regression) -> tuple[float, float]:
    """Return the largest lam of the default grid, and the ratio of the smallest to it."""
    largest_lam = problem.lam_max()
    if largest_lam < math.inf:
        return largest_lam or 1.0, _MIN_RATIO  # at lam_max = 0, any lam gives the same answer
    # No lam gives 0, as with ridge. Start where the penalty of one steepest-descent step from 0
    # is 100 times its decrease of the loss.
    G = problem.compute_null_gradient() / 2
    step = np.sum(G**2) / np.sum(problem.loss.predict(G) ** 2)
    step /= problem.estimate_relative_curvature()
    for W in (G, np.abs(G), -np.abs(G)):  # the penalty's domain may allow only one sign
        if 0 < (penalty_value := abs(problem.penalty.value(step * W))) < math.inf:
            return 100 * step * np.sum(G**2) / penalty_value, _ESTIMATED_MIN_RATIO
    raise InputError("no default range of lam can be estimated for this penalty; give `lams`")
