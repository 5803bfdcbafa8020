"""Random CaseSpecs for the search.

A spec is made in independent steps: shape, design, columns and so on. Each step has its own seed,
so a mutation can redraw one step and keep the others. Every choice names the kinds of named case
that it resembles, and `exclude` removes it with them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from cvxfqi.arrays import Array
from cvxfqi.verify.cases import designs, targets
from cvxfqi.verify.cases.catalog import QUICK, THOROUGH, CaseSpec, Trait
from cvxfqi.verify.cases.layouts import Layout
from cvxfqi.verify.cases.spec import ProblemSpec
from cvxfqi.verify.cases.suite import Suite

# By level: the largest d, and the largest power of 10 by which X or y is multiplied.
MAX_FEATURE_COUNTS = {"quick": 30, "thorough": 70}
MAX_UNIT_EXPONENTS = {"quick": 10, "thorough": 20}
MAX_FLOAT32_EXPONENT = 4  # Fourth powers of the data then stay within the range of float32.
MAX_CONSTANT_COLUMN_UNIT = 100.0
OPTION_PROBABILITY = 0.5
CATALOG = QUICK | THOROUGH


class Choice[T](NamedTuple):
    """One outcome of a step. `kinds` are names of cases, separated by spaces."""

    weight: float
    kinds: str
    value: T
    requires: Trait = Trait.NONE


def _choose[T](suite: Suite, rng: Generator, default: T, *choices: Choice[Any]) -> T:
    """Return a choice's value with probability `weight`, or else `default`."""
    threshold = rng.uniform()
    for weight, kinds, value, requires in choices:
        if (threshold := threshold - weight) < 0:
            is_excluded = any(map(suite.is_excluded, kinds.split()))
            return value if suite.has_traits(requires) and not is_excluded else default
    return default


def _draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.uniform())


def _add_transform(spec: CaseSpec, transform: Callable[[ProblemSpec], ProblemSpec]) -> CaseSpec:
    previous = spec.transform or (lambda problem: problem)
    return replace(spec, transform=lambda problem: transform(previous(problem)))


def _draw_shape(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    size = int(_draw_log_uniform(rng, 3, MAX_FEATURE_COUNTS[suite.level]))
    ratio, small = rng.uniform(1.5, 5), int(rng.integers(2, 5))
    n, d = _choose(
        suite,
        rng,
        (int(ratio * size), size),
        Choice(0.25, "wide", (max(3, int(2 * size / ratio)), 2 * size)),
        Choice(0.2, "square", (size + small - 2, size)),
        Choice(0.1, "square wide", (small, int(rng.integers(2, 5)))),
        Choice(0.04, "one-feature", (size, 1)),
        Choice(0.02, "one-row", (1, small), Trait.REAL_TARGETS | Trait.LAM),
    )
    T = _choose(
        suite, rng, small, Choice(0.15, "tasks/one", 1), Choice(0.1, "tasks/many", 2 * small)
    )
    return replace(spec, n=n, d=d, T=T)


def _draw_design(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    rho = 1 - _draw_log_uniform(rng, 0.03, 0.7)
    factors = partial(designs.draw_factor_model, rank=int(rng.integers(1, 5)), noise=1.1 - rho)
    design: Callable[..., Array] = _choose(
        suite,
        rng,
        spec.design,
        Choice(0.1, "correlated", partial(designs.draw_correlated, rho=min(rho, 0.9))),
        Choice(0.1, "correlated", partial(designs.draw_autoregressive, rho=rho)),
        Choice(0.05, "correlated", partial(designs.draw_autoregressive, rho=-rho)),
        Choice(0.15, "correlated", factors),
        Choice(0.07, "ill-conditioned", partial(designs.draw_conditioned, condition_number=10)),
        Choice(0.1, "ties/many columns/zero columns/duplicate", designs.draw_integers),
        Choice(0.06, "ties/many columns/zero", partial(designs.draw_integers, low=0, high=1)),
        Choice(0.04, "ties/one-hot columns/zero", designs.draw_indicators),
        Choice(0.06, "columns/mostly-zeros columns/zero", designs.draw_sparse),
        Choice(0.03, "orthonormal", designs.draw_orthonormal),
        Choice(0.12, "columns/suppressor", designs.draw_many_suppressors),
    )
    has_suppressors = design is designs.draw_many_suppressors
    return replace(
        spec, design=design, target=targets.draw_suppressed if has_suppressors else spec.target
    )


def _draw_columns(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    """Change the means or units of all columns, and make some columns or rows degenerate."""
    seed = rng.integers(2**32)
    column_mean = _choose(suite, rng, 0.0, Choice(0.3, "uncentred", rng.uniform(0.2, 2)))
    max_scale = _choose(suite, rng, 1.0, Choice(0.3, "columns/mixed-units", rng.uniform(1.5, 8)))
    kind = _choose(
        suite,
        rng,
        "",
        Choice(0.1, "columns/zero", "zero"),
        Choice(0.06, "columns/constant", "constant"),
        Choice(0.07, "columns/duplicate", "duplicate"),
        Choice(0.04, "columns/proportional", "proportional"),
        Choice(0.03, "", "zero-rows"),
        Choice(0.03, "", "duplicate-rows"),
    )
    if not (column_mean or kind or max_scale > 1):
        return spec

    def draw_design(data_rng: Generator, n: int, d: int) -> Array:
        X, rng = spec.design(data_rng, n, d), np.random.default_rng(seed)  # alike in all tasks
        X = X + column_mean * X.std() * rng.standard_normal(d)
        X *= max_scale ** rng.uniform(-1, 1, d)
        axis_size = n if kind.endswith("rows") else d
        source, *changed = rng.permutation(axis_size)[: rng.integers(2, 3 + axis_size // 3)]
        match kind:
            case "zero" | "constant":
                X[:, changed] = 0.0 if kind == "zero" else rng.choice([1.0, 0.1, -3.0])
            case "duplicate" | "proportional":
                factors = [1.0, 1.0, -1.0] if kind == "duplicate" else [0.5, -1.25, 2.0]
                X[:, changed] = X[:, [source]] * rng.choice(factors, len(changed))
            case "zero-rows" | "duplicate-rows":
                X[changed] = X[source] * (kind == "duplicate-rows")
        return X

    return replace(spec, design=draw_design)


def _draw_target(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    density, noise = _draw_log_uniform(rng, 0.05, 1.5), _draw_log_uniform(rng, 0.01, 3)
    target: Callable[..., list[Array]] = _choose(
        suite,
        rng,
        spec.target,
        Choice(0.75, "", partial(targets.draw_random_support, density=density, noise=noise)),
        Choice(0.1, "ties/many", targets.draw_integers),
        Choice(0.05, "signs/all-positive", CATALOG["signs/all-positive"].target),
        Choice(0.05, "signs/all-negative", CATALOG["signs/all-negative"].target),
    )
    shift = _choose(
        suite,
        rng,
        0.0,
        Choice(0.25, "uncentred", rng.uniform(-2, 2)),
        Choice(0.1, "y-large-counts", rng.uniform(2, 8), Trait.COUNTS),
        Choice(0.1, "uncentred", rng.uniform(-30, 30), Trait.INTERCEPT | Trait.REAL_TARGETS),
    )
    target = spec.target if spec.target is targets.draw_suppressed else target
    return replace(spec, target=target, target_shift=shift)


def _draw_strength(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    """Draw lam, or the bound and its rows."""
    near_one = 1 - _draw_log_uniform(rng, 1e-3, 0.3)
    ratio = _choose(
        suite,
        rng,
        _draw_log_uniform(rng, 0.01, 0.8),
        Choice(0.1, "lam/just-below-max bound/barely-binding", near_one),
        Choice(0.02, "lam/at-max", 1.0),
        Choice(0.04, "lam/above-max bound/slack", rng.uniform(1, 3)),
        Choice(0.08, "lam/tiny bound/tight", _draw_log_uniform(rng, 1e-3, 0.01)),
    )
    names = ("on-the-data", "outside-the-data", "not-spanning", "repeated-rows", "box")
    rows = [Choice(0.1, f"bound/{name}", CATALOG[f"bound/{name}"].features) for name in names]
    features = _choose(suite, rng, None, *rows)
    return replace(spec, lam_ratio=ratio, bound_ratio=ratio, features=features)


def _draw_tasks(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    """Give the tasks different numbers of rows, or degenerate data."""
    fractions = rng.uniform(0.3, 1, 100)

    def truncate_tasks(problem: ProblemSpec) -> ProblemSpec:
        counts = 2 + np.resize(fractions, problem.T) * problem.n
        return problem.select_rows([slice(int(count)) for count in counts])

    names = ("tasks/column-zero-in-one", "tasks/one-with-zero-y")
    transform: Callable[..., ProblemSpec] | None = _choose(
        suite,
        rng,
        None,
        Choice(0.3, "tasks/ragged", truncate_tasks, Trait.TASKS | Trait.UNEQUAL_SIZES),
        *(Choice(0.06, name, CATALOG[name].transform, CATALOG[name].requires) for name in names),
    )
    return _add_transform(spec, transform) if transform and spec.T > 1 else spec


def _draw_options(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    options = [option for option in suite.case_options if rng.uniform() < OPTION_PROBABILITY]
    weight_scale = _draw_log_uniform(rng, 1e-4, 1e4)
    return replace(
        spec,
        options=tuple(option for option in options if not suite.is_excluded(f"{option}/tall")),
        group_correlation=_choose(
            suite, rng, 0.0, Choice(0.4, "groups/correlated", rng.uniform(-0.97, 0.97))
        ),
        sample_weight_scale=_choose(suite, rng, 1.0, Choice(0.3, "units/weights", weight_scale)),
        start_error=float(rng.choice([0.0, 0.1, 1.0, 3.0])),
    )


def _draw_layout(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    """Draw each field of the Layout from the named cases that change it."""
    layouts = {name: each.layout for name, each in (QUICK | suite.claimed_layouts).items()}
    layout = spec.layout
    for field, default in vars(Layout()).items():
        values = {name: vars(each)[field] for name, each in layouts.items()}
        values = {name: value for name, value in values.items() if value != default}
        choices = [Choice(0.4 / len(values), name, value) for name, value in values.items()]
        layout = replace(layout, **{field: _choose(suite, rng, default, *choices)})
    return replace(spec, layout=layout)


def _draw_units(spec: CaseSpec, suite: Suite, rng: Generator) -> CaseSpec:
    limit = MAX_UNIT_EXPONENTS[suite.level]
    limit = limit if spec.layout.dtype == "float64" else MAX_FLOAT32_EXPONENT
    x, y = (
        _choose(
            suite,
            rng,
            1.0,
            Choice(0.2, f"units/tiny-{name}", 10.0 ** -int(rng.integers(1, limit + 1))),
            Choice(0.2, f"units/huge-{name}", 10.0 ** int(rng.integers(1, limit + 1))),
        )
        for name in ("X", "y")
    )
    if not suite.is_scale_equivariant:  # Only equal factors leave the optimum unchanged.
        x = y = x if suite.loss is None else 1.0

    def rescale(problem: ProblemSpec) -> ProblemSpec:
        # A constant column has no scale, so most solvers give it 1. That is wrong only in extreme
        # units, a combination that is left to the thorough level.
        if suite.level == "quick" and any(not np.ptp(X, axis=0).all() for X in problem.X):
            limited_x = float(np.clip(x, 1 / MAX_CONSTANT_COLUMN_UNIT, MAX_CONSTANT_COLUMN_UNIT))
            return problem.rescale(limited_x, y if suite.is_scale_equivariant else limited_x)
        return problem.rescale(x, y)

    return _add_transform(spec, rescale)


STEPS = (
    _draw_shape,
    _draw_design,
    _draw_columns,
    _draw_target,
    _draw_strength,
    _draw_tasks,
    _draw_options,
    _draw_layout,
    _draw_units,
)


def draw_random_problem(suite: Suite, lineage: tuple[int, ...]) -> ProblemSpec:
    """Return the problem that the first two numbers draw, after a mutation for each further one."""
    seeds = np.random.default_rng([suite.seed, *lineage[:2]]).integers(2**32, size=len(STEPS) + 1)
    for length in range(3, len(lineage) + 1):
        rng = np.random.default_rng([suite.seed, *lineage[:length]])
        seeds[rng.integers(len(seeds), size=2)] = rng.integers(2**32, size=2)
        if rng.uniform() < 0.5:  # the seed of the data, which always changes the problem
            seeds[-1] = rng.integers(2**32)
    spec = CaseSpec(is_lam_ratio_exact=False)
    for draw_step, seed in zip(STEPS, seeds, strict=False):
        spec = draw_step(spec, suite, np.random.default_rng(seed))
    return suite.draw_problem(spec, str(seeds[-1]))
