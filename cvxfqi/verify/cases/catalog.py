"""The built-in cases, as tables of CaseSpec."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import partial

import numpy as np
from numpy.random import Generator

from cvxfqi.arrays import Array
from cvxfqi.verify.cases import designs, targets
from cvxfqi.verify.cases.layouts import Layout
from cvxfqi.verify.cases.spec import ProblemSpec


class Trait(Flag):
    """What a suite must have for a case to apply."""

    NONE = 0
    LAM = auto()
    BOUND = auto()
    TASKS = auto()
    SEPARATE_DESIGNS = auto()
    UNEQUAL_SIZES = auto()
    NO_INTERCEPT = auto()
    INTERCEPT = auto()
    SQUARED_LOSS = auto()
    TARGET_UNITS = auto()  # y can be rescaled
    REAL_TARGETS = auto()  # y is neither labels nor counts
    COUNTS = auto()
    LABELS = auto()
    FREE_SHAPE = auto()
    TRACE_NORM = auto()


@dataclass(frozen=True)
class CaseSpec:
    """How to draw a case.

    `lam_ratio` is lam / lam_max, and `bound_ratio` is the bound over the least inactive bound.
    `features` maps (rng, X) to the rows of the bound. `transform` is applied to the drawn problem.
    `target_shift` is added to y, in units of its size. `options` are claims that the case uses,
    such as "weights", and the next three fields apply only with their option. `start_error` is the
    noise in `start`, relative to the coefficients. Unless `is_lam_ratio_exact`, the lam_max of a
    sum of penalties is estimated.
    """

    n: int = 40
    d: int = 8
    T: int = 3
    design: Callable[[Generator, int, int], Array] = designs.draw_gaussian
    target: Callable[[Generator, list[Array]], list[Array]] = targets.draw_signal
    lam_ratio: float = 0.1
    bound_ratio: float = 0.3
    features: Callable[[Generator, Array], Array] | None = None
    transform: Callable[[ProblemSpec], ProblemSpec] | None = None
    requires: Trait = Trait.NONE
    target_shift: float = 0.0
    layout: Layout = field(default_factory=Layout)
    options: tuple[str, ...] = ()
    group_correlation: float = 0.0
    sample_weight_scale: float = 1.0
    start_error: float = 1.0
    is_lam_ratio_exact: bool = True


def _create_rescaled_case(x: float, y: float) -> CaseSpec:
    requires = Trait.NONE if y == 1 else Trait.TARGET_UNITS
    return CaseSpec(transform=lambda spec: spec.rescale(x, y), requires=requires)


def _create_ragged_case(min_row_count: int) -> CaseSpec:
    """Return a case whose tasks have from `min_row_count` to n rows."""

    def truncate_tasks(spec: ProblemSpec) -> ProblemSpec:
        row_counts = np.linspace(min_row_count, spec.n, spec.T).astype(int)
        return spec.select_rows([slice(count) for count in np.roll(row_counts, 1)])

    requires = Trait.REAL_TARGETS if min_row_count == 1 else Trait.NONE
    return CaseSpec(transform=truncate_tasks, requires=requires | Trait.TASKS | Trait.UNEQUAL_SIZES)


def _zero_column_of_first_task(spec: ProblemSpec) -> ProblemSpec:
    return replace(spec, X=[spec.X[0] * (np.arange(spec.d) > 0), *spec.X[1:]])


def _add_mislabelled_outlier(spec: ProblemSpec) -> ProblemSpec:
    """Label by the sign of feature 0, except for one distant sample.

    The optimum misclassifies it by a margin of about 60, where a sigmoid rounds to 0 or 1.
    """
    X = [np.vstack([8 * np.eye(1, spec.d), design[1:]]) for design in spec.X]
    y = [np.append(0.0, design[1:, 0] > 0) for design in X]
    return replace(spec, X=X, y=y)


def _append_large_rows(rng: Generator, X: Array) -> Array:
    """Return X with six more rows, of ten times its scale."""
    return np.vstack([X, 10 * designs.draw_gaussian(rng, 6, X.shape[1])])


# Optima with many features, or of high rank, to detect a cap on either.
DENSE = [CaseSpec(4 * d, d, 2, target=targets.draw_dense_signal, lam_ratio=0.02) for d in (56, 60)]
HIGH_RANK = [
    CaseSpec(40, d, d - 1, target=targets.draw_dense_signal, lam_ratio=0.01) for d in (14, 15)
]

QUICK = {
    "tall": CaseSpec(),
    "wide": CaseSpec(15, 40, bound_ratio=0.15),
    "correlated": CaseSpec(design=designs.draw_correlated, lam_ratio=0.03),
    "ill-conditioned": CaseSpec(design=designs.draw_conditioned, lam_ratio=0.01),
    "orthonormal": CaseSpec(design=designs.draw_orthonormal, lam_ratio=0.3),
    "uncentred": CaseSpec(design=designs.draw_uncentred, target=targets.draw_shifted_signal),
    "one-feature": CaseSpec(6, 1, lam_ratio=0.5),
    "many-rows": CaseSpec(1031, 4, 2, features=lambda rng, X: X[np.argsort((X**2).sum(axis=1))]),
    "dense": DENSE[0],
    "signs/all-negative": CaseSpec(
        design=designs.draw_anticorrelated, target=partial(targets.draw_one_sign, sign=-1)
    ),
    "signs/all-positive": CaseSpec(
        design=designs.draw_anticorrelated, target=partial(targets.draw_one_sign, sign=1)
    ),
    "columns/suppressor": CaseSpec(
        design=designs.draw_suppressor, target=targets.draw_denoised_column, lam_ratio=0.7
    ),
    "columns/late-entry": CaseSpec(
        40, 7, design=designs.draw_suppressor_pairs, target=targets.draw_late_entries
    ),
    "columns/zero": CaseSpec(design=designs.draw_zero_column),
    "columns/constant": CaseSpec(
        design=designs.draw_constant_column, target=targets.draw_shifted_signal
    ),
    "columns/duplicate": CaseSpec(design=designs.draw_duplicates),
    "columns/proportional": CaseSpec(design=partial(designs.draw_duplicates, factors=(0.8, -1.25))),
    "columns/mixed-units": CaseSpec(design=designs.draw_mixed_units, lam_ratio=0.01),
    "ties/identity": CaseSpec(
        2,
        2,
        3,
        designs.make_identity,
        targets.make_constant,
        1e-3,
        requires=Trait.NO_INTERCEPT | Trait.REAL_TARGETS,
    ),
    "ties/one-hot": CaseSpec(
        12, 6, design=designs.make_one_hot, target=targets.draw_integers, lam_ratio=0.25
    ),
    "units/tiny-y": _create_rescaled_case(1, 1e-5),
    "units/huge-y": _create_rescaled_case(1, 1e5),
    "units/tiny-X": _create_rescaled_case(1e-3, 1),
    "units/huge-X": _create_rescaled_case(1e3, 1),
    "y-zero": CaseSpec(target=targets.make_zeros, requires=Trait.REAL_TARGETS),
    "y-orthogonal-to-X": CaseSpec(
        design=designs.draw_zero_first_row,
        target=targets.make_first_unit_vector,
        requires=Trait.SQUARED_LOSS,
    ),
    "y-large-counts": CaseSpec(
        design=designs.draw_constant_column, target_shift=7.0, requires=Trait.COUNTS
    ),
    "layout/fortran": CaseSpec(layout=Layout("F")),
    "layout/strided": CaseSpec(layout=Layout("strided")),
    "layout/reversed": CaseSpec(layout=Layout("reversed")),
    "sparse/int64-indices": CaseSpec(options=("sparse",), layout=Layout(index_dtype="int64")),
    "sparse/unsorted": CaseSpec(options=("sparse",), layout=Layout(entries="unsorted")),
    "sparse/duplicate-entries": CaseSpec(options=("sparse",), layout=Layout(entries="duplicate")),
    "sparse/explicit-zeros": CaseSpec(options=("sparse",), layout=Layout(entries="explicit-zeros")),
    "groups/correlated": CaseSpec(40, 12, options=("groups",), group_correlation=0.9),
    "lam/tiny": CaseSpec(lam_ratio=1e-4, requires=Trait.LAM),
    "lam/half-max": CaseSpec(lam_ratio=0.5, requires=Trait.LAM),
    "lam/just-below-max": CaseSpec(lam_ratio=0.95, requires=Trait.LAM),
    "lam/at-max": CaseSpec(lam_ratio=1.0, requires=Trait.LAM),
    "lam/above-max": CaseSpec(
        design=designs.draw_centred,
        target=targets.draw_shifted_signal,
        lam_ratio=2,
        requires=Trait.LAM,
    ),
    "tasks/one": CaseSpec(T=1, requires=Trait.TASKS),
    "tasks/as-many-as-features": CaseSpec(20, 4, 4, requires=Trait.TASKS),
    "tasks/more-than-features": CaseSpec(12, 3, 6, requires=Trait.TASKS),
    "tasks/high-rank": replace(HIGH_RANK[0], requires=Trait.TASKS),
    "tasks/few-rows": CaseSpec(
        6, 24, 4, target=targets.draw_dense_signal, requires=Trait.TASKS | Trait.LAM
    ),
    "tasks/ragged": _create_ragged_case(12),
    "tasks/column-zero-in-one": CaseSpec(
        transform=_zero_column_of_first_task, requires=Trait.TASKS | Trait.SEPARATE_DESIGNS
    ),
    "tasks/repeated-singular-values": CaseSpec(
        T=4,
        design=designs.draw_orthonormal,
        target=targets.draw_tied_spectrum,
        lam_ratio=0.5,
        requires=Trait.TASKS,
    ),
    "bound/slack": CaseSpec(bound_ratio=2.0, requires=Trait.BOUND),
    "bound/barely-binding": CaseSpec(bound_ratio=0.97, requires=Trait.BOUND),
    "bound/tight": CaseSpec(bound_ratio=0.01, requires=Trait.BOUND),
    "bound/on-the-data": CaseSpec(features=lambda rng, X: X, requires=Trait.BOUND),
    "bound/outside-the-data": CaseSpec(
        features=_append_large_rows, bound_ratio=0.6, requires=Trait.BOUND
    ),
    "bound/not-spanning": CaseSpec(features=lambda rng, X: X[:2], requires=Trait.BOUND),
    "bound/repeated-rows": CaseSpec(
        features=lambda rng, X: np.vstack([X[:9], X[:9], -X[:9], 0 * X[:1]]), requires=Trait.BOUND
    ),
    "bound/box": CaseSpec(features=lambda rng, X: np.eye(X.shape[1]), requires=Trait.BOUND),
    "fqi/radial-basis": CaseSpec(30, 46, design=designs.draw_radial_basis, bound_ratio=0.15),
    "fqi/indicators": CaseSpec(
        30, 12, design=designs.draw_indicators, target=targets.draw_shifted_signal
    ),
}

THOROUGH = {
    "larger": CaseSpec(
        200, 50, 5, design=partial(designs.draw_correlated, rho=0.5), lam_ratio=0.02
    ),
    "very-dense": CaseSpec(
        400, 130, 2, target=targets.draw_dense_signal, lam_ratio=0.02, requires=Trait.LAM
    ),
    "very-wide": CaseSpec(20, 300, lam_ratio=0.05, requires=Trait.LAM),
    "square": CaseSpec(12, 12, lam_ratio=0.02),
    "very-correlated": CaseSpec(design=partial(designs.draw_correlated, rho=0.98), lam_ratio=0.01),
    "very-ill-conditioned": CaseSpec(
        design=partial(designs.draw_conditioned, condition_number=1e4), lam_ratio=1e-3
    ),
    "one-row": CaseSpec(1, 4, lam_ratio=0.3, requires=Trait.LAM | Trait.NO_INTERCEPT),
    "X-zero": CaseSpec(design=lambda rng, n, d: np.zeros((n, d))),
    "columns/far-apart-units": CaseSpec(
        design=partial(designs.draw_mixed_units, max_scale=100), lam_ratio=1e-3
    ),
    "columns/mostly-zeros": CaseSpec(design=designs.draw_sparse),
    "ties/many": CaseSpec(
        40, 20, design=designs.make_one_hot, target=targets.draw_integers, lam_ratio=0.5
    ),
    "units/all-tiny": _create_rescaled_case(1e-7, 1e-7),
    "units/all-huge": _create_rescaled_case(1e7, 1e7),
    "units/extremely-tiny": _create_rescaled_case(1e-20, 1e-20),
    "units/extremely-huge": _create_rescaled_case(1e20, 1e20),
    "precision/large-means": CaseSpec(
        design=designs.draw_large_means,
        target=lambda rng, X: targets.draw_signal(rng, [each - each.mean(axis=0) for each in X]),
        requires=Trait.INTERCEPT | Trait.SQUARED_LOSS | Trait.LAM,
    ),
    "precision/large-y-mean": CaseSpec(
        target_shift=1e7, requires=Trait.INTERCEPT | Trait.SQUARED_LOSS | Trait.LAM
    ),
    "precision/large-margin": CaseSpec(
        1000, 2, lam_ratio=1e-3, transform=_add_mislabelled_outlier, requires=Trait.LABELS
    ),
    "precision/nearly-exact-fit": CaseSpec(
        design=designs.draw_conditioned,
        target=partial(targets.draw_random_support, density=1.0, noise=0.0),
        lam_ratio=1e-8,
        requires=Trait.SQUARED_LOSS | Trait.LAM,
    ),
    "lam/zero": CaseSpec(lam_ratio=0.0, requires=Trait.LAM | Trait.REAL_TARGETS),
    "lam/tiny-and-wide": CaseSpec(10, 20, lam_ratio=1e-3, requires=Trait.LAM),
    "tasks/many": CaseSpec(10, 6, 15, requires=Trait.TASKS),
    "tasks/one-with-one-row": _create_ragged_case(1),
    "tasks/one-with-zero-y": CaseSpec(
        transform=lambda spec: replace(spec, y=[0 * spec.y[0], *spec.y[1:]]),
        requires=Trait.TASKS | Trait.REAL_TARGETS,
    ),
    "bound/many-rows": CaseSpec(
        features=lambda rng, X: designs.draw_gaussian(rng, 2000, X.shape[1]), requires=Trait.BOUND
    ),
}

# Easy problems of unequal n, d and T, so that different faults give different answers.
PROBES = [
    CaseSpec(n, d, T, designs.draw_uncentred, targets.draw_shifted_signal, lam_ratio, bound_ratio)
    for n, d, T, lam_ratio, bound_ratio in [
        (37, 7, 3, 0.35, 0.5),
        (29, 6, 2, 0.1, 0.1),
        (71, 9, 5, 0.05, 0.6),
    ]
]
LOW_RANK = [
    CaseSpec(4, 12, lam_ratio=0.01, bound_ratio=0.15),
    CaseSpec(design=designs.draw_rank_three, lam_ratio=0.01),
]
