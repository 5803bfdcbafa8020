"""Testing a penalty's hand-written methods against its CVXPY expression."""

import functools
import html
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array, make_generator
from cvxfqi.errors import InputError
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.builtin import analyse_penalty
from cvxfqi.penalties.custom import AnalysedCustomPenalty
from cvxfqi.penalties.protocols import Proximable, Shape
from cvxfqi.verify.penalty_pieces import METHOD_CHECKS, format_array

SHAPES = [(1, 1), (2, 1), (1, 2), (2, 2), (3, 4), (7, 3)]
STEPS = [0.5, 2.0, 0.03, 7.0, 0.3]
MAX_SHAPE = (100, 4)  # the search for a shape that the penalty accepts ends here
MAX_SHRINK_STEPS, MAX_SHRINK_CANDIDATES = 40, 60  # each candidate costs a conic solve

type Analyser = Callable[[Shape], AnalysedPenalty]  # one term, at any shape


class Counterexample(NamedTuple):
    """A method's name, the smallest input found on which it is wrong, and its result there."""

    piece: str
    point: Array
    step: float
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyReport:
    """`agreed` counts the inputs on which each method was confirmed; `failures` has the rest."""

    name: str
    agreed: dict[str, int]
    failures: list[Counterexample]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"  {piece}: agrees on {count} inputs" for piece, count in self.agreed.items()]
        lines += [f"  {failure.piece}: WRONG. {failure.message}" for failure in self.failures]
        lines = lines or ["  the expression is convex, and there is no hand-written method to test"]
        return "\n".join([f"{self.name}: {'passed' if self.passed else 'FAILED'}", *lines])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def check_penalty(
    penalty: Penalty, shape: Shape | None = None, rng: int | np.random.Generator | None = 0
) -> PenaltyReport:
    """Test each hand-written method against the expression, at kinks, zeros, ties and odd scales.

    W takes several small shapes, or the smallest that the penalty accepts, unless `shape` is given.
    A sum is tested term by term.
    """
    if not isinstance(penalty, Penalty):
        raise InputError(f"penalty must be a Penalty, not {penalty!r:.60}")
    analysers = [functools.cache(functools.partial(analyse_penalty, p)) for _, p in penalty.terms]
    shapes = _find_shapes(analysers) if shape is None else [_validate_shape(analysers, shape)]
    inputs = list(_generate_inputs(shapes, make_generator(rng)))
    agreed, failures = {}, []
    for analyse in analysers:
        term = analyse(shapes[-1])
        for method in _list_methods(term, shapes[-1]):
            name = f"{method} of {term.formula}" if len(analysers) > 1 else method
            # The prox has kinks that depend on the step; the other methods need each point once.
            method_inputs = inputs if method == "prox" else inputs[1::2]
            result = _check_method(analyse, method, method_inputs, keep_shape=shape is not None)
            if isinstance(result, Counterexample):
                failures.append(result._replace(piece=name))
            else:
                agreed[name] = result
    return PenaltyReport(penalty.formula, agreed, failures)


def _check_method(
    analyse: Analyser, method: str, inputs: list[tuple[Array, float]], keep_shape: bool
) -> Counterexample | int:
    """The shrunk first failure, or else the number of inputs on which the method is confirmed."""
    confirmed_count = 0
    for point, step in inputs:
        message, raised = _run_check(analyse, method, point, step)
        if message:
            failure = Counterexample(method, point, step, message)
            return _shrink_counterexample(analyse, failure, raised, keep_shape)
        confirmed_count += message is not None
    if confirmed_count < len(inputs) / 2:
        message = f"the conic solver could confirm only {confirmed_count} of {len(inputs)} inputs"
        return Counterexample(method, *inputs[-1], message)
    return confirmed_count


def _find_shape_error(analysers: Sequence[Analyser], shape: Shape) -> InputError | None:
    """The error with which a term refuses this shape, if one does."""
    try:
        for analyse in analysers:
            analyse(shape)
    except InputError as error:
        return error
    return None


def _validate_shape(analysers: Sequence[Analyser], shape: Shape) -> Shape:
    if np.shape(shape) != (2,) or not all(isinstance(n, int) and n > 0 for n in shape):
        raise InputError(f"shape must be (d, T), two positive whole numbers, not {shape!r:.60}")
    if error := _find_shape_error(analysers, (shape[0], shape[1])):
        raise error
    return shape[0], shape[1]


def _find_shapes(analysers: Sequence[Analyser]) -> list[Shape]:
    """Those of SHAPES that the terms accept, or else the accepted shapes with the fewest rows."""
    task_counts = range(1, MAX_SHAPE[1] + 1)
    by_row_count = ([(d, count) for count in task_counts] for d in range(2, MAX_SHAPE[0] + 1))
    for shapes in itertools.chain([SHAPES], by_row_count):
        accepted = [each for each in shapes if not _find_shape_error(analysers, each)]
        # A single match among SHAPES would leave the other values of T untested.
        if len(accepted) > (shapes is SHAPES):
            return accepted
    error = _find_shape_error(analysers, SHAPES[-1])
    raise InputError(f"{error}. If it fits one size only, give shape=(d, T)")


def _list_methods(term: AnalysedPenalty, shape: Shape) -> list[str]:
    """The names of the term's hand-written methods that have a check."""
    if isinstance(term, AnalysedCustomPenalty):
        names = set(term.definition.pieces)
    else:
        names = {name for name in METHOD_CHECKS if hasattr(term, name)}
        names -= {"free_directions"} if term.free_directions(shape) is None else set()
    if not isinstance(term, Proximable) or not np.ndim(term.row_steps(np.ones(shape[0]))):
        names.discard("row_steps")
    return [name for name in METHOD_CHECKS if name in names]


def _generate_inputs(
    shapes: list[Shape], rng: np.random.Generator
) -> Iterator[tuple[Array, float]]:
    """Each point twice: with step 1, where whole numbers sit on kinks, and with another step."""
    steps = itertools.cycle(STEPS)
    for d, count in shapes * (1 if len(shapes) > 3 else 2):
        normal, integers = rng.normal(size=(2, d, count)), rng.integers(-3, 4, (d, count))
        points = [
            np.zeros((d, count)),
            np.ones((d, count)),
            -3 * np.eye(d, count),
            integers,
            integers * (rng.random((d, 1)) < 0.5) / 2,
            np.outer(integers[:, 0] + 0.5, rng.choice([-1, 1], count)),
            3 * normal[0],
            normal[1] * 10 ** rng.uniform(-2, 2, (d, 1)),
        ]
        scaled = [(point, 1.0) for point in points] + [(normal[0], 1e-7), (2 * normal[1], 1e7)]
        for point, scale in scaled:
            yield from ((point * scale, step * scale) for step in (1.0, next(steps)))


def _run_check(
    analyse: Analyser, method: str, point: Array, step: float
) -> tuple[str | None, type[Exception] | None]:
    """The result of the method's check, and the type of the exception if it raised one."""
    try:
        with np.errstate(all="ignore"):
            return METHOD_CHECKS[method](analyse(point.shape), point, step), None
    except Exception as error:
        return f"at {format_array(point)} it raises {type(error).__name__}: {error}", type(error)


def _shrink_counterexample(
    analyse: Analyser, failure: Counterexample, raised: type[Exception] | None, keep_shape: bool
) -> Counterexample:
    """Take the first simpler input that fails in the same way, until there is none."""
    for _ in range(MAX_SHRINK_STEPS):
        candidates = _generate_simpler_inputs(failure.point, failure.step, keep_shape)
        for point, step in itertools.islice(candidates, MAX_SHRINK_CANDIDATES):
            if _find_shape_error([analyse], point.shape):
                continue
            message, now_raised = _run_check(analyse, failure.piece, point, step)
            if message and now_raised is raised:
                failure = failure._replace(point=point, step=step, message=message)
                break
        else:
            break
    return failure


def _generate_simpler_inputs(
    point: Array, step: float, keep_shape: bool
) -> Iterator[tuple[Array, float]]:
    """Inputs with fewer rows or columns, a step of 1, fewer digits, or one more zero."""
    for axis, size in enumerate(() if keep_shape else point.shape):
        yield from ((np.delete(point, i, axis), step) for i in range(size if size > 1 else 0))
    if step != 1:
        yield point, 1.0
    rounded = np.vectorize(lambda x: float(f"{x:.1g}"))(point)
    if not np.array_equal(rounded, point):
        yield rounded, step
    for index in np.argwhere(point):
        sparser = point.copy()
        sparser[tuple(index)] = 0
        yield sparser, step
