"""A user's solver function: its calling convention, and its use as a backend."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array, check_label_order, validate_finite_array
from cvxfqi.backends.acceptance import Acceptance
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.backends.conic import Reference
from cvxfqi.data.labels import get_labels
from cvxfqi.errors import InputError
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.problem.regression import Regression

ONE_TASK = ("lasso", "bounded_least_squares")  # families whose solvers take one task per call


def arguments(
    problem: Regression, task: int | None = None, shared: bool = False
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Writable copies of what a solver is called with: (X, y, lam) or (X, y, features, bound).

    That is one `task`; or else lists with an entry per task, or (`shared`) the one design and an
    (n, T) y. Options that are in use are keyword arguments.
    """
    tasks = problem.tasks

    def copy_vectors(vectors: Sequence[Array]) -> Array | list[Array]:
        if task is not None:
            return vectors[task].copy()
        return np.column_stack(vectors) if shared else [vector.copy() for vector in vectors]

    X: object
    if task is not None or shared:
        X = tasks.X[task or 0].copy()
    elif tasks.layout == "tasks":
        X = [design.copy() for design in tasks.X]
    else:
        X = [tasks.X[0].copy()] * len(tasks.X)
    # A family's solver sees the term's factor in lam; any other implements the whole penalty.
    penalty = problem.single_penalty if problem.family else problem.penalty
    options = penalty.get_solver_options() if isinstance(penalty, AnalysedPenalty) else {}
    options = {name: _copy_if_array(value) for name, value in options.items()}
    if problem.intercept:
        options["intercept"] = True
    if tasks.sample_weight is not None:
        options["sample_weight"] = copy_vectors(tasks.sample_weight)
    if problem.family and isinstance(penalty, FunctionalBound):
        return (X, copy_vectors(tasks.y), _copy_if_array(penalty.features), penalty.bound), options
    lam = problem.terms[0].weight if problem.family and problem.terms else problem.lam
    return (X, copy_vectors(tasks.y), lam if problem.terms else 0.0), options


def _copy_if_array(value: object) -> object:
    return value.copy() if isinstance(value, np.ndarray | sp.sparray) else value


def read_answer(problem: Regression, returned: Any, tasks: int = 0) -> tuple[Array, Array | None]:
    """A solver's result as W and intercepts; `tasks` is how many it was given, if not all."""
    d, task_count = problem.shape[0], tasks or problem.shape[1]
    coef, intercept = returned, None
    if problem.intercept:
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise InputError("with intercept=True the solver must return (coef, intercept)")
        name = "the solver's intercept"
        coef, intercept = returned[0], validate_finite_array(returned[1], name).flatten()
        if intercept.size != task_count:
            count = intercept.size
            raise InputError(f"the solver returned {count} intercepts for {task_count} task(s)")
        if task_count > 1:
            check_label_order(get_labels(returned[1], 0), name, problem.task_labels, "y")
    name = "the solver's coef"
    W = validate_finite_array(coef, name)
    if W.shape != (d, task_count) and (W.shape != (d,) or task_count != 1):
        expected = (d,) if task_count == 1 else (d, task_count)
        raise InputError(f"{name} has shape {W.shape}, not {expected}")
    check_label_order(get_labels(coef, 0), name, problem.feature_labels, "X")
    if task_count > 1:
        check_label_order(get_labels(coef, 1), name, problem.task_labels, "y")
    return W.reshape(d, task_count).copy(), intercept


class Function(Backend):
    """The function's own answer, unmodified. The reference may only improve the lower bound."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.signature: inspect.Signature | None
        try:
            # Annotations are not evaluated, since their names may exist for type checkers only.
            self.signature = inspect.signature(function, annotation_format=Format.STRING)
        except ValueError:  # compiled functions may have no signature
            self.signature = None

    def _call_function(self, problem: Regression, task: int | None, start: Array | None) -> object:
        args, options = arguments(problem, task)
        if self.signature is not None:
            if start is not None and "start" in self.signature.parameters:
                options["start"] = start.copy()
            try:
                self.signature.bind(*args, **options)
            except TypeError as error:
                call = ", ".join([f"{len(args)} arguments", *(f"{name}=" for name in options)])
                raise InputError(f"backend {self.name} must take {call}: {error}") from None
        return self.function(*args, **options)

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        if problem.family in ONE_TASK:
            starts = [None] * problem.shape[1] if start is None else start.T
            results = (self._call_function(problem, t, w) for t, w in enumerate(starts))
            answers = [read_answer(problem, result, 1) for result in results]
        else:
            answers = [read_answer(problem, self._call_function(problem, None, start))]
        W = np.hstack([coef for coef, _ in answers])
        intercept = np.concatenate([b for _, b in answers]) if problem.intercept else None
        yield Attempt(W, intercept=intercept)
        # An accurate point can have a weak lower bound of its own, so try the reference's.
        reference = Reference().prepare(self.workspace, plain=False)
        for best in Acceptance(reference, problem, tol / 100).generate_candidates(W):
            yield Attempt(
                W, best.certificate.dual, ("the reference's lower bound",), intercept=intercept
            )
