"""Backends, estimator objects and importable names as solver functions."""

import copy
import functools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Backend
from cvxfqi.data.matrices import Matrix
from cvxfqi.errors import InputError, NotCertifiedError
from cvxfqi.problem.regression import Regression
from cvxfqi.solving import solve
from cvxfqi.user_code import load_object

_loaded_modules = ExitStack()  # In a worker process, they stay loaded until it ends.


@runtime_checkable
class Estimator(Protocol):
    """An object in the style of scikit-learn: `alpha` is lam, and `fit` sets `coef_`."""

    def fit(self, X: Matrix, y: Array) -> object: ...


@dataclass(frozen=True)
class BackendSolver:
    """Maps a problem to a backend's best point, whether it is certified or not."""

    backend: Backend | str
    tol: float

    def __call__(self, problem: Regression, start: Array | None = None) -> object:
        try:
            solution = solve(problem, self.backend, self.tol, start=start)
        except NotCertifiedError as error:
            if error.best is None:
                raise
            solution = error.best
        return (solution.coef, solution.intercept) if problem.intercept else solution.coef


class EstimatorSolver:
    """A solver function that fits a fresh copy of an estimator, with `alpha` set to lam."""

    def __init__(self, estimator: Estimator, reports_gap: bool = False) -> None:
        self.estimator, self.reports_gap = estimator, reports_gap
        if isinstance(estimator, type):
            raise InputError(f"{estimator.__name__} is a class; pass an instance of it")
        self.validate_options({"alpha": None})

    def validate_options(self, options: dict[str, object]) -> None:
        """Raise InputError if the estimator has no parameter for one of the call's keywords."""
        parameters = {"intercept": "fit_intercept", "start": "warm_start", "sample_weight": "fit"}
        for name in (parameters.get(option, option) for option in options):
            if not hasattr(self.estimator, name):
                kind = type(self.estimator).__name__
                raise InputError(f"{kind} has no parameter {name!r}; wrap it in a solver function")

    def __call__(self, X: Matrix, y: Array, lam: float, **options: Any) -> object:
        estimator: Any = copy.deepcopy(self.estimator)
        estimator.alpha, has_intercept = lam, options.pop("intercept", False)
        if hasattr(estimator, "fit_intercept"):
            estimator.fit_intercept = has_intercept
        if "start" in options:
            estimator.warm_start, estimator.coef_ = True, options.pop("start").T
        for name in {"weights", "groups"} & set(options):
            setattr(estimator, name, options.pop(name))
        estimator.fit(X, y, **options)
        coef = np.transpose(estimator.coef_)
        answer = (coef, estimator.intercept_) if has_intercept else coef
        return (answer, np.sum(estimator.dual_gap_)) if self.reports_gap else answer


class ImportedSolver:
    """A function that a worker process imports anew, so that it need not be picklable."""

    def __init__(self, function: Callable[..., object], reference: str) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.reference = function, reference

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self.function(*arguments, **keywords)

    def __reduce__(self) -> tuple[Callable[[str], object], tuple[str]]:
        return _import_solver, (self.reference,)


def _import_solver(reference: str) -> object:
    return _loaded_modules.enter_context(load_object(reference))
