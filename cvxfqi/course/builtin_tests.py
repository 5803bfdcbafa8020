"""Built-in tests: of a solver, of a prox, and of any function that has a reference."""

import copy
import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from cvxfqi.arrays import Array, real_array
from cvxfqi.course.exercise import ExerciseError, Finding, Function, Test, format_error
from cvxfqi.errors import InputError
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.custom import CustomPenalty
from cvxfqi.problem.families import NORMS
from cvxfqi.verify import Case, Diagnosis, check
from cvxfqi.verify.penalty import check_penalty
from cvxfqi.verify.penalty_pieces import format_array

SIZES = (1, 2, 3, 5, 8, 20)
DRAWS_PER_SIZE = 6
CASE_TIMEOUT = 10  # seconds, so that one infinite loop ends well within the timeout of a file


def solves(family: str | Penalty, cases: Sequence[str] = ("*",), **options: Any) -> Test:
    """The function passes `check(function, family, **options)` on the cases with these names."""
    patterns = [cases] if isinstance(cases, str) else cases
    options.setdefault("timeout", CASE_TIMEOUT)
    options.setdefault("search_seconds", 0)  # A seed must give the same grade on every machine.

    def select_cases(all_cases: list[Case]) -> list[Case]:
        for pattern in patterns:
            if not fnmatch.filter([case.name for case in all_cases], pattern):
                raise ExerciseError(f"the exercise asks for {pattern!r}, which matches no case")
        return [c for c in all_cases if any(fnmatch.fnmatch(c.name, p) for p in patterns)]

    def test(function: Function, rng: Generator) -> Finding:
        report = check(function, family, rng=rng, progress=select_cases, **options)
        report.diagnoses[:] = map(_reword_for_student, report.diagnoses)
        return Finding(report.passed, str(report).removeprefix(f"{report.status.upper()}: "))

    return test


def _reword_for_student(diagnosis: Diagnosis) -> Diagnosis:
    """Adapt a diagnosis for a student, who unlike a solver's author cannot change the scale."""
    if diagnosis.kind == "modified_input":  # `judge` passes copies, which would hide the change.
        call = rf"\2(\1)\nprint({diagnosis.smallest.modified})  # no longer what was passed in"
        code = re.sub(r"print\(fq.judge\(fq.\w+\((.*)\), (\w+).*", call, diagnosis.snippet)
        verdict = replace(diagnosis.smallest, message="an argument changes", coef=None, better=None)
        return replace(diagnosis, smallest=verdict, snippet=code)
    remedy = "The task's loss has no 1/2 and no 1/n, so its gradient has a factor of 2."
    return replace(diagnosis, message=re.sub("That is the convention.*", remedy, diagnosis.message))


def is_prox(family: str | Penalty) -> Test:
    """`function(V, step)` does not modify V, and is the prox of a Penalty or a family's norm."""
    if not (isinstance(family, Penalty) or family in list(NORMS)):
        raise InputError(f"family is {family!r:.60}; use a Penalty or one of {', '.join(NORMS)}")
    penalty = family if isinstance(family, Penalty) else NORMS[family]()

    def test(function: Function, rng: Generator) -> Finding:
        def prox(V: Array, step: float) -> Array:
            try:
                W = function(argument := V.copy(), step)
            except Exception as error:
                raise InputError(f"it raises {format_error(error)}") from None
            if not np.array_equal(argument, V):
                raise InputError(
                    f"it overwrites V with {format_array(argument)}. Return a new array"
                )
            return W

        tested_penalty = CustomPenalty(penalty.expression, prox)
        tested_penalty.source = penalty  # determines the valid shapes of V
        if report := check_penalty(tested_penalty, rng=rng):
            return Finding(True, f"It is the prox on {report.agreed['prox']} inputs.")
        _, V, _, message = report.failures[0]
        lines = [f"Smallest failing input: {message.replace('it raises InputError: ', '')}"]
        if 0 < np.abs(V).max() < 1e-5:
            lines += ["V is tiny here: remove any absolute epsilon, as in norm + 1e-8."]
        elif isinstance(family, str) and "it raises" not in message:
            # Diagnosing a solver that uses this prox names the cause, which one value cannot.
            solver = _make_ista_solver(function)
            solver_report = check(solver, family, only="tall", rng=rng, timeout=CASE_TIMEOUT)
            causes = map(_reword_for_student, solver_report.diagnoses)
            lines += [f"A solver built on it: {d.message}" for d in causes if d.confirmed]
        return Finding(False, "\n".join(lines))

    return test


def _make_ista_solver(prox: Function) -> Function:
    """Return a proximal-gradient solver for the squared loss that uses `prox`."""

    def solver(X: Array | list[Array], y: Array, lam: float) -> Array:
        tasks = list(zip(X, y, strict=True)) if isinstance(X, list) else [(X, y)]
        grams = np.array([2 * design.T @ design for design, _ in tasks])
        correlations = np.array([2 * design.T @ target for design, target in tasks]).T
        L = np.linalg.eigvalsh(grams).max() or 1.0
        W = np.zeros_like(correlations)
        for _ in range(2000):
            gradient = np.einsum("tij,jt->it", grams, W) - correlations
            previous, W = W, prox(W - gradient / L, lam / L)
            if not np.abs(W - previous).max() > 1e-10 * np.abs(W).max():
                break
        return W

    return solver


def agrees(
    reference: Function,
    draw: Callable[[Generator, int], tuple[object, ...]],
    mistakes: Mapping[str, Function] | None = None,
    tol: float = 1e-6,
) -> Test:
    """The function returns what `reference` does, on arguments from `draw(rng, size)`.

    Sizes grow from 1 to 20, so the first failure is a small one. `mistakes` maps feedback to a
    wrong function; it is given to an answer that agrees with that function on every case.
    """

    def test(function: Function, rng: Generator) -> Finding:
        def evaluate(implementation: Function) -> list[list[Array]]:
            values = (implementation(*copy.deepcopy(case)) for case in cases)
            results = (v if returns_tuple and isinstance(v, tuple | list) else [v] for v in values)
            return [[real_array(part, "the result") for part in result] for result in results]

        try:
            cases = [draw(rng, size) for size in SIZES for _ in range(DRAWS_PER_SIZE)]
            returns_tuple = isinstance(reference(*copy.deepcopy(cases[0])), tuple)
            expected = evaluate(reference)
            hypotheses = {text: evaluate(mistake) for text, mistake in (mistakes or {}).items()}
        except Exception as error:
            raise ExerciseError(f"The exercise has an error: {format_error(error)}") from None
        actual = evaluate(function)
        failures = [i for i in range(len(cases)) if not _is_close(actual[i], expected[i], tol)]
        if not failures:
            return Finding(True, f"It agrees with the reference on {len(cases)} cases.")
        index = failures[0]
        a, b = actual[index], expected[index]
        if not returns_tuple and a[0].shape == b[0].shape and b[0].any():
            c = np.vdot(a, b) / np.vdot(b, b) if np.isfinite(a).all() else 1
            hypotheses[f"It is always {c:.6g} times the answer."] = [[c * w] for (w,) in expected]
        lines = [f"It is wrong on {len(failures)} of {len(cases)} cases."]
        for feedback, results in hypotheses.items():
            if all(_is_close(*pair, tol) for pair in zip(actual, results, strict=True)):
                lines.append(feedback)
                break
        arguments = ", ".join(repr(np.asarray(item).tolist()) for item in cases[index])
        lines += ["Smallest failing input:", f"    arguments {arguments:.2000}"]
        lines += [f"    returned  {', '.join(map(format_array, a))}"]
        return Finding(
            False, "\n".join([*lines, f"    expected  {', '.join(map(format_array, b))}"])
        )

    return test


def _is_close(actual: list[Array], expected: list[Array], tol: float) -> bool:
    """Whether each part has the expected shape, and is within `tol` of its largest entry."""
    return [a.shape for a in actual] == [b.shape for b in expected] and all(
        np.allclose(a, b, rtol=0, atol=tol * (np.abs(b).max(initial=0) or 1.0))
        for a, b in zip(actual, expected, strict=True)
    )
