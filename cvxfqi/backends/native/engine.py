"""The working-set loop, for every loss and penalty that the engine takes.

Each round minimises the objective on a working set, and then makes one pass over X to score every
block of features. The round in which no score exceeds 1 yields the attempt.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.native.accuracy import compute_accuracy
from cvxfqi.backends.native.columns import Columns, CompleteGram
from cvxfqi.backends.native.fits import Fit, GramFit, NewtonFit, ResidualFit
from cvxfqi.backends.native.interior_point import (
    InteriorPointFit,
    is_piecewise_linear,
    suits_interior_point,
)
from cvxfqi.backends.native.protocols import EnginePenalty, QuadraticSolver
from cvxfqi.backends.native.separable import take_features
from cvxfqi.backends.native.working_set import Scores, WorkingSet, should_use_complete_gram
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.data.workspace import Workspace
from cvxfqi.problem.regression import Regression

MAX_ROUND_COUNT = 300
MAX_DROPPING_ROUNDS = 40  # blocks leave the working set in these rounds only, to prevent cycling
STALL_FACTOR = 4  # tightens a subproblem after a round that found no violator, yet missed tol
REFINEMENT_FACTORS = (1, 1e-2, 1e-5)  # of `tol`, for the first attempt and after rejections
# The remaining constants are empirical, and affect only speed. A subproblem's error may be these
# fractions of the allowed one, of the highest score left out, and of the highest score.
FINAL_FRACTION, LEFT_OUT_FRACTION, INITIAL_FRACTION = 0.5, 0.1, 0.01
# The last applies if there are so many violators per nonzero block, and the working set has this
# fraction of the features: another pass over X then takes less time than an accurate solve.
CHANGING_FRACTION, LARGE_FRACTION = 0.1, 0.08


class _State(NamedTuple):
    """A point W (T, d) for one problem, its loss, and G = Z'theta if that is known."""

    problem: Regression
    W: Array
    fit: Fit
    G: Array | None


class Engine[P: EnginePenalty]:
    """Keeps the working set, its Gram matrices and the last points for the next solve."""

    def __init__(
        self,
        problem: Regression,
        workspace: Workspace,
        build_penalty: Callable[[Regression], P],
        solver: QuadraticSolver[P],
    ) -> None:
        self.in_sequence = workspace.in_sequence
        self.build_penalty, self.solver = build_penalty, solver
        self._working_set: WorkingSet | None = None
        self._last: _State | None = None
        self._before_last: tuple[float, Array] | None = None  # lam and W, along a path

    def generate_attempts(self, problem: Regression, W: Array, tol: float) -> Iterator[Attempt]:
        """Yield the minimiser from W, and more accurate ones if it is rejected."""
        penalty = self.build_penalty(problem)
        W, last, guess = penalty.project(W.T), self._last, None
        if last and last.problem.loss is problem.loss and np.array_equal(last.W, W):
            state, guess = (
                _State(problem, W, last.fit, last.G),
                self._extrapolate(last, problem.lam),
            )
            self._before_last = last.problem.lam, last.W
        else:
            state, self._before_last = self._start(problem, penalty, W, tol), None
        for factor in REFINEMENT_FACTORS:
            assert self._working_set is not None
            if factor < 1:
                fit = _build_fit(problem, self._working_set.columns, W, is_refined=True)
                state, guess = _State(problem, W, fit, None), None
            self._last = None  # an interrupted solve leaves the fit at an unknown point
            self._last = self._converge(self._working_set, state, penalty, guess, factor * tol)
            if factor == 1 and state.fit.is_exact():
                continue  # an optimum of 0 allows only the error that refinement leaves
            yield state.fit.build_attempt(W.copy().T)

    def _start(self, problem: Regression, penalty: P, W: Array, tol: float) -> _State:
        data = problem.loss
        G = data.correlations.T.copy() if problem.is_least_squares and not W.any() else None
        if self._working_set is None:
            is_complete = problem.is_least_squares and should_use_complete_gram(
                data, self.in_sequence, lambda: _find_violated_fraction(data, penalty, tol)
            )
            set_count = (
                len(data.distinct_designs) if penalty.is_entrywise and not is_complete else 1
            )
            self._working_set = WorkingSet(data, penalty.labels, set_count, is_complete)
        fit = _build_fit(problem, self._working_set.columns, W, is_refined=False)
        if W.any() and not np.isfinite(fit.losses).all():  # the loss overflows at the warm start
            W[:] = penalty.project(0 * W)
            fit = _build_fit(problem, self._working_set.columns, W, is_refined=True)
        return _State(problem, W, fit, G)

    def _extrapolate(self, last: _State, lam: float) -> Array | None:
        """The path continued linearly to `lam`, with no entry leaving or crossing 0."""
        if self._before_last is None or not last.fit.gains_from_guess(self.solver):
            return None
        (first_lam, first_W), last_lam = self._before_last, last.problem.lam
        if not 0 < (lam - last_lam) * (last_lam - first_lam) < 2 * (last_lam - first_lam) ** 2:
            return None
        guess = last.W + (lam - last_lam) / (last_lam - first_lam) * (last.W - first_W)
        return guess * (guess * last.W > 0)

    def _converge(
        self, working_set: WorkingSet, state: _State, penalty: P, guess: Array | None, tol: float
    ) -> _State:
        """Update the state's W and fit in place until they have the accuracy that `tol` needs."""
        (_, W, fit, G), columns = state, working_set.columns
        tasks, stall_count, is_final = np.arange(len(W))[:, None], 0, False
        if working_set.is_complete:
            G = None  # it could select nothing
        elif G is None and not len(columns):
            G = fit.compute_gradient()
        for round_index in range(MAX_ROUND_COUNT):
            accuracy = compute_accuracy(tol, penalty.ridge, fit.losses, fit.rounding, len(columns))
            looseness = FINAL_FRACTION
            if G is not None:
                scores = working_set.summarise(
                    *penalty.score_blocks(G, W, accuracy, len(working_set.blocks))
                )
                if scores.missing_count or scores.violator_count or not len(columns):
                    looseness = self._expand(working_set, scores, penalty, round_index)
                elif round_index and (scores.largest <= 1 or stall_count == fit.max_stall_count):
                    break
                elif is_final:
                    stall_count += 1
                    looseness /= STALL_FACTOR**stall_count
            is_final = looseness <= FINAL_FRACTION
            V, restricted = take_features(W, columns.features), penalty.restrict(columns.features)
            if guess is not None and round_index == 0:
                guess = restricted.project(take_features(guess, columns.features))
                V = fit.advance(restricted, V, guess)
            V = fit.minimise(self.solver, restricted, V, accuracy.scale(looseness))
            W[tasks, columns.features] = V
            G, columns.new_count = fit.compute_gradient(), 0
        return state._replace(G=G)

    def _expand(
        self, working_set: WorkingSet, scores: Scores, penalty: P, round_index: int
    ) -> float:
        """Add blocks, and return the multiple of the allowed errors that suffices on them."""
        may_drop = round_index < MAX_DROPPING_ROUNDS
        left_out = working_set.update(scores, may_drop, self.in_sequence, penalty.is_sparse)
        looseness = max(FINAL_FRACTION, LEFT_OUT_FRACTION * left_out)
        is_changing = scores.violator_count > CHANGING_FRACTION * scores.support_count
        is_large = len(working_set.columns) > LARGE_FRACTION * working_set.d
        if is_changing and is_large and not working_set.is_complete:
            return max(looseness, INITIAL_FRACTION * scores.largest)
        return looseness


def _find_violated_fraction(data: WeightedData, penalty: EnginePenalty, tol: float) -> float:
    """The fraction of the blocks that the gradient of least squares at 0 would move.

    Without a norm that keeps blocks at 0, it counts as 1.
    """
    if not penalty.is_sparse:
        return 1.0
    G, zeros = data.correlations.T.copy(), np.zeros(data.shape[1])
    accuracy = compute_accuracy(tol, 0.0, zeros, zeros, 1)
    return float(np.mean(penalty.score_blocks(G, 0 * G, accuracy, 1)[0] > 1))


def _build_fit(problem: Regression, columns: Columns, W: Array, is_refined: bool) -> Fit:
    """The loss at W. If `is_refined`, it is computed from X, free of accumulated errors."""
    if isinstance(columns, CompleteGram):
        return GramFit(problem, columns, W, is_refined)
    V = take_features(W, columns.features)
    if not (nonzero_count := np.count_nonzero(W)):
        fitted = np.zeros(len(problem.loss.target))
    elif is_refined or np.count_nonzero(V) < nonzero_count:
        fitted = problem.loss.predict(W.T)
    else:
        fitted = columns.predict(V)
    if problem.is_least_squares:
        return ResidualFit(problem, columns, fitted, is_refined)
    is_linear = is_piecewise_linear(problem) and suits_interior_point(problem)
    return (InteriorPointFit if is_linear else NewtonFit)(problem, columns, fitted)
