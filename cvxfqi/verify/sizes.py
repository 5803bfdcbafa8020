"""Large cases with planted optima. Each series grows one dimension while the solver is fast."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.random import Generator

from cvxfqi.arrays import Array
from cvxfqi.data.matrices import Matrix
from cvxfqi.verify.cases import designs, targets
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.catalog import CaseSpec, Trait
from cvxfqi.verify.cases.drawing import get_active_indices, plant_optimum
from cvxfqi.verify.cases.suite import Suite
from cvxfqi.verify.coverage import Coverage
from cvxfqi.verify.fairness import compute_relative_gap, is_certain_failure
from cvxfqi.verify.runner import SolverRunner
from cvxfqi.verify.verdict import Verdict

PREFIX = "size/"
# The next size is run only if it would take at most this long at the series' worst-case growth.
MAX_PREDICTED_SECONDS = 16.0
ACTIVE_COUNT = 6  # of a sparse optimum


class SizeSeries(NamedTuple):
    """Ascending sizes of one dimension. A solver's time may grow as size ** `exponent`."""

    sizes: tuple[int, ...]
    exponent: int
    create_spec: Callable[[int], CaseSpec]
    is_dense: bool = False  # whether every feature is active


def _draw_heavy_last_row(rng: Generator, n: int, d: int) -> Array:
    """Gaussian, but the last row weighs enough that a solver which drops it is clearly wrong."""
    X = designs.draw_gaussian(rng, n, d)
    X[-1] *= np.sqrt(n / d) / 2
    return X


def _draw_small_inactive_columns(rng: Generator, n: int, d: int) -> Array:
    """A wide design whose norm does not grow with d, so that first-order solvers stay fast."""
    scales = np.full(d, np.sqrt(n / d) / 2)
    scales[get_active_indices(d, ACTIVE_COUNT)] = 1
    return designs.draw_gaussian(rng, n, d) * scales


def _draw_sparse_columns(rng: Generator, n: int, d: int) -> Matrix:
    """A SciPy array with n = 3 d. Each column has three rows of its own, and one of another's."""
    rows = np.concatenate([rng.permutation(n), rng.integers(n, size=d)])
    values = rng.uniform(1, 2, len(rows)) * rng.choice([-1, 1], len(rows)) * np.sqrt(n) / 3
    return scipy.sparse.csc_array((values, (rows, np.arange(len(rows)) % d)), (n, d))


def _create_dense_spec(d: int, T: int, requires: Trait) -> CaseSpec:
    target = targets.draw_dense_signal
    return CaseSpec(3 * d, d, T, target=target, lam_ratio=0.05, requires=requires)


_LAM_AND_SHAPE = Trait.LAM | Trait.FREE_SHAPE
# The sizes pass powers of 2 and of 10, such as 4,096, 65,536 and 1,000,000, and divide by neither.
SERIES = {
    "size/rows": SizeSeries(
        (4507, 18_013, 72_019, 288_007, 1_152_007),
        2,
        partial(CaseSpec, d=4, T=2, design=_draw_heavy_last_row),
    ),
    "size/columns": SizeSeries(
        (301, 1201, 4801, 19_207, 76_801),
        3,
        lambda d: CaseSpec(40, d, 2, _draw_small_inactive_columns, requires=_LAM_AND_SHAPE),
    ),
    "size/nonzeros": SizeSeries(
        (139, 277, 557, 1109), 4, lambda d: _create_dense_spec(d, 2, Trait.FREE_SHAPE), True
    ),
    "size/tasks": SizeSeries(
        (71, 281, 1123), 3, lambda T: CaseSpec(12, 4, T, requires=Trait.TASKS | Trait.FREE_SHAPE)
    ),
    "size/rank": SizeSeries(
        (35, 69, 137),
        6,
        lambda d: _create_dense_spec(d, d + 1, Trait.TRACE_NORM | Trait.TASKS | Trait.FREE_SHAPE),
        True,
    ),
    "size/constraints": SizeSeries(
        (4507, 18_013, 72_019, 288_007),
        2,
        lambda m: CaseSpec(
            features=lambda rng, X: designs.draw_gaussian(rng, m, X.shape[1]), requires=Trait.BOUND
        ),
    ),
    "size/sparse": SizeSeries(  # n d ends above 2^32
        (301, 1201, 4801, 19_207, 76_801),
        3,
        lambda d: CaseSpec(
            3 * d, d, 2, _draw_sparse_columns, options=("sparse",), requires=_LAM_AND_SHAPE
        ),
    ),
}


def list_series(suite: Suite) -> list[str]:
    """Return the names of the suite's series; only the thorough level has any."""
    specs = {name: series.create_spec(series.sizes[0]) for name, series in SERIES.items()}
    return [name for name in specs if suite.level == "thorough" and suite.supports(specs[name])]


def draw_size_case(suite: Suite, name: str) -> Case | None:
    """Return the case of a name such as "size/rows/4507", or None if there is none."""
    series_name, _, size = name.rpartition("/")
    if series_name not in list_series(suite) or size not in map(str, SERIES[series_name].sizes):
        return None
    series = SERIES[series_name]
    spec = suite.draw_problem(series.create_spec(int(size)), name)
    active_count = spec.d if series.is_dense else ACTIVE_COUNT
    spec, W = plant_optimum(spec, suite.create_rng(name), active_count)
    return replace(spec.create_case(name, "auto"), optimum=W)


def run_series(runner: SolverRunner, suite: Suite, name: str) -> tuple[list[Verdict], Coverage]:
    """Run ascending sizes until one fails, or the next could take too long."""
    series, coverage, verdicts = SERIES[name], Coverage(), []
    max_seconds = min(MAX_PREDICTED_SECONDS, (runner.timeout or np.inf) / 2)
    seconds, previous_size = 0.0, series.sizes[0]
    for size in series.sizes:
        if seconds * (size / previous_size) ** series.exponent > max_seconds:
            break
        case = draw_size_case(suite, f"{name}/{size}")
        assert case is not None
        start_time = time.perf_counter()
        verdict = runner.run_case(case)
        # Without a planted optimum, the checker's own solve limits the size too.
        seconds = time.perf_counter() - start_time if case.optimum is None else verdict.seconds
        previous_size = size
        is_too_large = verdict.reason == "timeout" or verdict.message.startswith("MemoryError")
        if is_too_large:
            coverage.notes.append(f"{case.name} is not counted: {verdict.message}")
            break
        if not (verdict.passed or is_certain_failure(runner, verdict)):
            coverage.add_skipped(verdict, compute_relative_gap(verdict, runner.tol))
            break
        coverage.add_verdict(verdict)
        verdicts.append(verdict)
        if not verdict.passed:
            break
    return verdicts, coverage
