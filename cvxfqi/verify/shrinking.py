"""Reducing a failure to a few rows and columns of round numbers."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.errors import CvxfqiError
from cvxfqi.verify.cases.layouts import Layout
from cvxfqi.verify.cases.spec import ProblemSpec, has_target_units
from cvxfqi.verify.runner import SolverRunner, TimeBudgetExceeded
from cvxfqi.verify.trial import Trial, run_trial
from cvxfqi.verify.verdict import FAIL, Verdict


def shrink_failure(
    runner: SolverRunner,
    failure: Trial,
    has_same_cause: Callable[[Trial], bool],
    max_attempts: int,
    has_fixed_shape: bool,
) -> Trial:
    """Greedily apply each simplification that keeps the failure's symptom and its cause.

    Rounding may use twice `max_attempts`. With `has_fixed_shape`, d and T are not reduced.
    """
    shape_passes = [] if has_fixed_shape else [_remove_tasks, _remove_columns]
    passes = [*shape_passes, _remove_rows, _remove_constraints, _round_values]
    smallest, attempt_count = failure, 0
    with contextlib.suppress(TimeBudgetExceeded):
        for simplify in [_remove_options, *passes, *passes]:
            attempt_limit = 2 * max_attempts if simplify is _round_values else max_attempts
            candidates = simplify(smallest.spec)
            while attempt_count < attempt_limit and (spec := next(candidates, None)):
                attempt_count += 1
                with contextlib.suppress(CvxfqiError):  # The simplified problem may be invalid.
                    trial = run_trial(runner, spec)
                    if _has_same_symptom(trial.verdict, failure.verdict) and has_same_cause(trial):
                        smallest, candidates = trial, simplify(spec)
    return smallest


def _has_same_symptom(verdict: Verdict, original: Verdict) -> bool:
    """Return whether `verdict` fails for the same reason, by a comparable excess."""
    if verdict.status != FAIL or verdict.reason != original.reason:
        return False
    if original.reason == "crash":  # The message starts with the exception's type.
        return verdict.message.split(":")[0] == original.message.split(":")[0]
    # If the optimum has become 0, every inexact answer fails, for an unrelated reason.
    has_become_exact_fit = verdict.lower_bound <= 0 < original.lower_bound
    return not (verdict.excess < min(original.excess / 3, 1e-2) or has_become_exact_fit)


def _generate_subsets(size: int) -> Iterator[Array]:
    """Yield the indices that remain after removing each half, each quarter and each eighth."""
    for part_count in dict.fromkeys(min(size, count) for count in (2, 4, 8)) if size > 1 else ():
        for removed in reversed(np.array_split(np.arange(size), part_count)):
            yield np.delete(np.arange(size), removed)


def _remove_options(spec: ProblemSpec) -> Iterator[ProblemSpec]:
    """Yield the problem without each option that it uses, and in ordinary layout and units."""
    for option in ("start", "sample_weight", "weights", "offset"):
        if getattr(spec, option) is not None:
            changes: dict[str, Any] = {option: None}
            yield replace(spec, **changes)
    if spec.groups is not None:
        yield replace(spec, groups=None, weights=None)
    if spec.sparse:
        yield replace(spec, sparse=False)
    if spec.layout != Layout():
        yield replace(spec, layout=Layout())
    x_size, y_size = (np.abs(_flatten_values(values)).max() or 1.0 for values in (spec.X, spec.y))
    x_exponent, y_exponent = (round(math.log10(size) / 2) * 2 for size in (x_size, y_size))
    for x, y in dict.fromkeys([(x_exponent, y_exponent), (x_exponent, 0), (0, y_exponent)]):
        if x or (y and has_target_units(spec.loss)):
            yield spec.rescale(10.0**-x, 10.0**-y)


def _remove_tasks(spec: ProblemSpec) -> Iterator[ProblemSpec]:
    return (spec.select_tasks(kept).match_strength(spec) for kept in _generate_subsets(spec.T))


def _remove_columns(spec: ProblemSpec) -> Iterator[ProblemSpec]:
    return (spec.select_columns(kept).match_strength(spec) for kept in _generate_subsets(spec.d))


def _remove_constraints(spec: ProblemSpec) -> Iterator[ProblemSpec]:
    return (spec.select_constraints(kept) for kept in _generate_subsets(len(spec.features)))


def _remove_rows(spec: ProblemSpec) -> Iterator[ProblemSpec]:
    """Yield the problem on subsets of its samples; every task keeps at least one."""
    sizes = [len(y) for y in spec.y]
    for kept in _generate_subsets(max(sizes)):
        smaller = spec.select_rows([kept[kept < size] if kept[0] < size else [0] for size in sizes])
        yield smaller.match_strength(spec)
        if max(sizes) > 3 and 2 * len(kept) <= max(sizes) + 1:  # For faults that need a large X.
            yield smaller.rescale(x=2).match_strength(spec)
    if spec.intercept and min(sizes) > 2:  # A row and its negation, for faults of centred data.
        pair = spec.select_rows([[0, 1]] * spec.T)
        yield pair.map_X(lambda X: np.array([X[0], 0 - X[0]])).match_strength(spec)


def _round_values(spec: ProblemSpec) -> Iterator[ProblemSpec]:
    """Round all arguments at once, then one at a time, to one, two and three digits."""
    names = ["X", "y", *(["features", "bound"] if spec.is_bounded else ["lam"])]
    names += ["weights", "sample_weight", "offset", "start"]
    values = {name: getattr(spec, name) for name in names if getattr(spec, name) is not None}
    for digit_count in (1, 2, 3):
        changes: dict[str, Any] = {}
        for name, value in values.items():
            rounded = _round_to_digits(value, digit_count)
            if not np.array_equal(_flatten_values(rounded), _flatten_values(value)):
                changes[name] = rounded
        if len(changes) > 1:
            yield replace(spec, **changes)
        yield from (replace(spec, **{name: value}) for name, value in changes.items())


def _flatten_values(value: float | Array | list[Array]) -> Array:
    return np.concatenate(value if isinstance(value, list) else [value], axis=None)


def _round_to_digits(
    value: float | Array | list[Array], digit_count: int
) -> float | Array | list[Array]:
    """Round every entry to the decimal at which the largest has `digit_count` digits."""
    largest = np.abs(_flatten_values(value)).max()
    decimals = digit_count - 1 - math.floor(math.log10(largest)) if largest else 0
    round_entries = np.vectorize(lambda number: round(float(number), decimals) + 0.0)
    if isinstance(value, list):
        return [round_entries(array) for array in value]
    return round_entries(value) if np.ndim(value) else float(round_entries(value))
