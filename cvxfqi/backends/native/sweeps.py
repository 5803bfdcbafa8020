"""Running the coordinate descent kernel, for as long as its rate of convergence justifies."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import TINY, Array
from cvxfqi.backends.native.columns import NO_ROWS, NO_VALUES, flatten_read_only
from cvxfqi.backends.native.compiled import run_kernel
from cvxfqi.backends.native.kernels.descent import MEMORY, run_sweeps
from cvxfqi.backends.native.quadratic import Quadratic
from cvxfqi.backends.native.separable import Separable

CYCLE_LENGTH = MEMORY + 1  # sweeps per extrapolation
MAX_SWEEP_COUNT = 3000
MAX_LOOSE_SWEEP_COUNT = 120  # on a subproblem whose solution is only an intermediate point
SLOW_SWEEP_TIME = 5e7  # nanoseconds; calls get shorter, since a compiled one cannot be interrupted
MIN_DIGIT_COUNT = 0.01  # assumed to be gained by sweeps that show no progress
PREDICTION_RANGE = 4  # a rate is trusted for this many times the sweeps that measured it


class Progress(NamedTuple):
    """How sweeps ended. Over several tasks, each field is that of the worst."""

    is_unfinished: bool
    sweeps_per_digit: float
    remaining_count: float  # of sweeps to the final accuracy


def _measure_rate(errors: list[float], sweep_count: int, call_count: int) -> float:
    """Sweeps per digit in the later half of the calls, given the errors before and after each."""
    middle = (len(errors) - 1) // 2
    digit_count = math.log10(errors[middle] + TINY) - math.log10(errors[-1] + TINY)
    return (sweep_count - middle * call_count) / max(
        MIN_DIGIT_COUNT if errors[-1] > 1 else 1, digit_count
    )


class Sweeps:
    """The arguments of `run_sweeps`, for each task, or for all at once if groups couple them."""

    def __init__(
        self, model: Quadratic, penalty: Separable, allowed: Array, rounding: Array, G: Array | None
    ) -> None:
        """With the gradient G, the sweeps use the Gram matrices, and otherwise the columns."""
        self.model, self.penalty, self.G = model, penalty, G
        (task_count, size), data = allowed.shape, model.columns.data
        tasks, positions = np.arange(task_count)[:, None], np.arange(size)
        indices, table = np.empty((4, task_count, size), np.uint64), np.zeros((6, task_count, size))
        table[:3] = penalty.table[:3]
        if G is not None:
            gram = model.get_gram()
            self.values, self.rows = flatten_read_only(gram), NO_ROWS
            offsets = tasks * (0 if penalty.is_entrywise else size)
            firsts = (tasks % len(gram) * gram.shape[1] + positions) * gram.shape[1]
            indices[0], indices[1], indices[2] = firsts, firsts + size, offsets
            indices[3] = offsets + positions
            table[4] = np.maximum(gram.diagonal(axis1=1, axis2=2)[:, :size], 0)
        else:
            self.values, self.rows, indices[0], indices[1], starts = model.columns.get_storage()
            if penalty.is_entrywise:
                indices[2], indices[3] = 0, np.array(data.sample_counts)[:, None]
            else:
                indices[2], indices[3] = starts[:, None], len(data.target) + tasks
            table[4], table[5] = model.diagonal, 0 if model.loadings is None else model.loadings
        table[3] = allowed + rounding[:, None] * np.sqrt(table[4])
        self.indices, self.table = indices, table

    def run(
        self, V: Array, sweep_time: float, looseness: float, is_too_many: Callable[[float], bool]
    ) -> Progress:
        """Update V. Stop if too many sweeps are predicted for `looseness` times smaller errors."""
        (task_count, size), labels = V.shape, self.penalty.labels
        if labels is None:
            parts = [slice(t, t + 1) for t in range(task_count)]
            blocks, weights = np.arange(size + 1, dtype=np.uint64), np.zeros(size)
        else:
            parts, weights = [slice(0, task_count)], self.penalty.group_weights
            blocks = np.searchsorted(labels, np.arange(len(weights) + 1)).astype(np.uint64)
            blocks *= task_count
        call_count = CYCLE_LENGTH * (1 if sweep_time > SLOW_SWEEP_TIME else 2)
        results = []
        for tasks in parts:
            w, (state, curvatures) = V[tasks].T.flatten(), self._build_state(tasks)
            indices, table = (
                np.ascontiguousarray(each[:, tasks].mT).reshape(len(each), -1)
                for each in (self.indices, self.table)
            )
            arguments = (
                *(self.values, self.rows, indices, curvatures, self.G is not None, table),
                *(self.penalty.ridge, blocks, weights, tasks.stop - tasks.start, w, state),
                *(np.ones(len(weights)), call_count),
            )
            results.append(self._call_kernel(arguments, call_count, looseness, is_too_many))
            V[tasks] = w.reshape(size, -1).T
        return Progress._make(map(max, zip(*results, strict=True)))

    def _call_kernel(
        self, arguments: tuple[object, ...], call_count: int, looseness: float,
        is_too_many: Callable[[float], bool],
    ) -> Progress:  # fmt: skip
        count, entry_count = 0, self.model.columns.count_entries()
        errors: list[float] = []
        while True:
            done_count, first_error, error = run_kernel(run_sweeps, entry_count, *arguments)
            count, errors = count + done_count, [*(errors or [first_error]), error]
            rate = _measure_rate(errors, count, call_count)
            remaining_count = rate * math.log10(max(error * looseness, 1))
            is_finished = not error > 1 or (looseness > 1 and count >= MAX_LOOSE_SWEEP_COUNT)
            # The sweeps so far count in part, so that optimistic predictions do not go on for ever.
            predicted_count = (
                min(remaining_count, PREDICTION_RANGE * count) + count / PREDICTION_RANGE
            )
            if is_finished or count >= MAX_SWEEP_COUNT or is_too_many(predicted_count):
                return Progress(not is_finished, rate, remaining_count)

    def _build_state(self, tasks: slice) -> tuple[Array, Array]:
        """The kernel's state and sample curvatures for some tasks."""
        model = self.model
        if self.G is not None:
            return self.G[tasks].flatten(), NO_VALUES
        assert model.theta is not None
        slices = model.columns.data.slices
        samples = slice(slices[tasks.start].start, slices[tasks.stop - 1].stop)
        state = np.concatenate([model.theta[samples], model.intercept_parts[tasks]])
        if model.curvatures is None:
            return state, NO_VALUES
        return state, flatten_read_only(model.curvatures[samples])
