"""Each function yields variants of a problem without one trait, or none if it lacks the trait."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.verify.cases.spec import (
    Family,
    ProblemSpec,
    compute_critical_strength,
    compute_magnitudes,
    compute_negative_gradient,
)

type Variants = Iterator[ProblemSpec]

# Some variants need dense matrices of at least d x d.
MAX_FEATURE_COUNT = 200
# A smaller fraction of the largest coefficient, or singular value, counts as 0.
SUPPORT_THRESHOLD = 1e-6
# Data whose root mean square is within this factor of 1 are in ordinary units.
ORDINARY_RMS_RANGE = 8
# The spread of singular values after `improve_conditioning`. A truncated iteration has an excess
# of a high power of it, but a wrong fixed point keeps about its square, and so still fails.
SINGULAR_VALUE_SPREAD = 0.03


def compute_rms(arrays: list[Array]) -> float:
    """Return the root mean square, rounded to a power of two so that dividing by it is exact."""
    rms = np.sqrt(np.mean([np.mean(array**2) for array in arrays]))
    return float(2.0 ** np.round(np.log2(rms))) if rms else 1.0


def count_support(family: Family, coef: Array) -> int:
    """Return the number of features that `coef` uses, or for the trace norm its rank."""
    magnitudes = compute_magnitudes(family, coef.reshape(len(coef), -1))
    return int(np.sum(magnitudes > SUPPORT_THRESHOLD * magnitudes[-1]))


def _draw_noise(like: Array, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(like.shape)


def _add_target_noise(spec: ProblemSpec, relative_scale: float) -> ProblemSpec:
    scale = relative_scale * compute_rms(spec.y)
    return replace(spec, y=[y + scale * _draw_noise(y, t) for t, y in enumerate(spec.y)])


def densify_design(spec: ProblemSpec) -> Variants:
    """Yield the problem with a dense X, if it is sparse."""
    if spec.sparse:
        yield replace(spec, sparse=False)


def remove_option(option: str, spec: ProblemSpec) -> Variants:
    """Yield the problem without `option`, if it has it. Weights of groups go with the groups."""
    if getattr(spec, option) is not None:
        changes: dict[str, Any] = {option: None} | ({"weights": None} if option == "groups" else {})
        yield replace(spec, **changes)


def remove_zero_columns(spec: ProblemSpec) -> Variants:
    """Drop, then randomise, the columns that are zero or, with an intercept, constant."""

    def find_zero_columns(X: Array) -> Array:
        return np.asarray((X[0] * spec.intercept == X).all(axis=0))

    is_zero = np.any([find_zero_columns(X) for X in spec.X], axis=0)
    if is_zero.any():
        if not is_zero.all():
            yield spec.select_columns(~is_zero)
        yield spec.map_X(lambda X: X + compute_rms(spec.X) * _draw_noise(X) * find_zero_columns(X))


def vary_constant_columns(spec: ProblemSpec) -> Variants:
    """Yield the problem with 0.1% noise on its nonzero constant columns, if it has any."""
    is_constant = np.any([(np.ptp(X, axis=0) == 0) & X.any(axis=0) for X in spec.X], axis=0)
    if is_constant.any() and spec.n > 1:
        yield spec.map_X(lambda X: X * (1 + 1e-3 * _draw_noise(X) * is_constant))


def remove_duplicate_columns(spec: ProblemSpec) -> Variants:
    """Keep the first of the columns that are equal up to a factor."""
    magnitudes = np.abs(np.vstack(spec.X))
    normalised = magnitudes / np.maximum(magnitudes.max(axis=0), 1e-300)
    _, first_indices = np.unique(normalised.round(9), axis=1, return_index=True)
    if len(first_indices) < spec.d:
        yield spec.select_columns(np.sort(first_indices))


def break_ties(spec: ProblemSpec) -> Variants:
    """Perturb y if two features, or singular values, have the same gradient magnitude at 0."""
    magnitudes = compute_magnitudes(spec.family, compute_negative_gradient(spec.problem))
    magnitudes = magnitudes[magnitudes > 1e-9 * magnitudes[-1]]
    if (np.diff(magnitudes) < 1e-12 * magnitudes[1:]).any():
        yield _add_target_noise(spec, 1e-3)


def raise_zero_weights(spec: ProblemSpec) -> Variants:
    """Yield the problem with slightly larger weights, if any weight is 0."""
    weights, sample_weight = spec.weights, spec.sample_weight
    if any(w is not None and not w.all() for w in [weights, *(sample_weight or [])]):
        yield replace(
            spec,
            weights=None if weights is None else weights + 0.01,
            sample_weight=sample_weight and [w + 0.01 for w in sample_weight],
        )


def rescale_targets(spec: ProblemSpec) -> Variants:
    """Scale y so that neither y nor the optimum is small, then to be 2^20 times larger."""
    x_rms, y_rms = compute_rms(spec.X), compute_rms(spec.y)
    for factor in (1.0, 2.0**20) if spec.problem.is_least_squares else ():
        factor *= max(x_rms, 1 / x_rms) / y_rms
        if not 1 / ORDINARY_RMS_RANGE <= factor <= ORDINARY_RMS_RANGE:
            yield spec.rescale(y=factor)


def normalise_design(spec: ProblemSpec) -> Variants:
    """Scale X, and for the squared loss y, to entries of order 1, if those of X are not."""
    if not 1 / ORDINARY_RMS_RANGE <= (x_rms := compute_rms(spec.X)) <= ORDINARY_RMS_RANGE:
        y_rms = compute_rms(spec.y) if spec.problem.is_least_squares else 1.0
        yield from (spec.rescale(rms / x_rms, 1 / y_rms) for rms in (1, 1 / 4))


def rescale_design(spec: ProblemSpec) -> Variants:
    """Scale X by fixed factors, which changes the effect of a constant step size."""
    return (spec.rescale(x=factor) for factor in (4, 16, 1 / 4))


def reduce_design_norm(spec: ProblemSpec) -> Variants:
    """Scale X down to spectral norms at which the usual fixed step sizes are stable."""
    largest = max(np.linalg.norm(X, 2) for X in spec.X)
    return (spec.rescale(x=norm / largest) for norm in (4.0, 0.5) if largest > 2 * norm)


def make_optimum_nonzero(spec: ProblemSpec) -> Variants:
    """Perturb y if a feature's gradient at 0 vanishes; else lower a lam of lam_max or more."""
    smallest = np.abs(compute_negative_gradient(spec.problem)).max(axis=1).min()
    if smallest <= 1e-12 * compute_rms(spec.X) * compute_rms(spec.y):
        yield _add_target_noise(spec, 1.0)
    elif spec.is_named_norm and spec.lam >= spec.problem.lam_max() * (1 - 1e-9):
        yield replace(spec, lam=spec.problem.lam_max() / 2)


def activate_bound(spec: ProblemSpec) -> Variants:
    """Lower an inactive bound until it is active."""
    if spec.is_bounded and 0 < (critical := compute_critical_strength(spec)) < spec.bound:
        yield replace(spec, bound=critical / 2, offset=None)


def raise_zero_lam(spec: ProblemSpec) -> Variants:
    """Yield the problem with a small positive lam, if lam is 0."""
    if spec.lam == 0:
        yield replace(spec, lam=1e-3 * compute_rms(spec.X) * compute_rms(spec.y))


def pad_tasks(spec: ProblemSpec) -> Variants:
    """Pad tasks of unequal size with rows of zeros."""
    sizes = [len(y) for y in spec.y]
    if min(sizes) < max(sizes):
        padded = spec.select_rows([np.arange(max(sizes)) % size for size in sizes])
        masks = [np.arange(max(sizes)) < size for size in sizes]
        X = [X * mask[:, None] for X, mask in zip(padded.X, masks, strict=True)]
        yield replace(padded, X=X, y=[y * mask for y, mask in zip(padded.y, masks, strict=True)])


def rotate_tasks(spec: ProblemSpec) -> Variants:
    """Yield each cyclic shift of the order of the tasks."""
    return (spec.select_tasks(np.roll(np.arange(spec.T), shift)) for shift in range(1, spec.T))


def duplicate_single_task(spec: ProblemSpec) -> Variants:
    """Yield a multi-task problem of one task with that task twice."""
    if spec.T == 1 and spec.problem.tasks.layout != "single":
        yield spec.select_tasks([0, 0])


def reduce_task_count(spec: ProblemSpec) -> Variants:
    """Keep d - 1 tasks, if T >= d."""
    if spec.T >= spec.d > 1:
        yield spec.select_tasks(slice(spec.d - 1))


def add_second_feature(spec: ProblemSpec) -> Variants:
    """Yield a problem of one feature with a second, correlated one."""
    if spec.d == 1 and spec.groups is None:
        yield spec.select_columns([0, 0]).map_X(lambda X: X + compute_rms(spec.X) * _draw_noise(X))


def make_full_rank(spec: ProblemSpec) -> Variants:
    """Add 2 d rows, and noise, to a rank-deficient X."""
    if spec.d > MAX_FEATURE_COUNT:
        return
    if any(np.linalg.matrix_rank(X) < spec.d for X in spec.apply_loss_options().X):
        taller = spec.select_rows([np.arange(len(y) + 2 * spec.d) % len(y) for y in spec.y])
        yield taller.map_X(lambda X: X + compute_rms(spec.X) * _draw_noise(X))


def improve_conditioning(spec: ProblemSpec) -> Variants:
    """Make the columns nearly orthogonal, but not exactly: formulas that assume so still fail."""
    if spec.d > MAX_FEATURE_COUNT:
        return
    tall = next(make_full_rank(spec), spec)
    norm = max(float(np.linalg.norm(X, 2)) for X in tall.X) or 1.0
    Q = np.linalg.qr(_draw_noise(np.eye(spec.d)))[0]

    def flatten_spectrum(X: Array) -> Array:
        U, _, Vt = np.linalg.svd(X - X.mean(axis=0) * spec.intercept, full_matrices=False)
        return norm * U @ Vt @ (Q * np.linspace(1, 1 - SINGULAR_VALUE_SPREAD, spec.d)) @ Q.T

    conditioned = tall.map_X(flatten_spectrum).match_strength(spec)
    yield conditioned
    yield conditioned.rescale(x=1 / norm)


def flip_signs(spec: ProblemSpec) -> Variants:
    """Negate X, or those columns that give the gradient at 0 one sign, if that is equivalent."""
    penalty, W = spec.problem.penalty, _draw_noise(np.empty((spec.d, spec.T)))
    if spec.start is not None or (penalty.has_constraints and not spec.is_bounded):
        return
    signs = np.where(compute_negative_gradient(spec.problem)[:, 0] < 0, -1, 1)
    for factors in [-np.ones(spec.d), *([signs, -signs] if np.ptp(signs) else [])]:
        if np.isclose(penalty.value(W * factors[:, None]), penalty.value(W)):
            yield spec.scale_columns(factors)
    if spec.problem.is_least_squares and np.isclose(penalty.value(-W), penalty.value(W)):
        yield replace(spec.map_y(np.negative), offset=None if spec.offset is None else -spec.offset)


def orthogonalise_constraints(spec: ProblemSpec) -> Variants:
    """Replace `features` with an orthogonal matrix."""
    if spec.is_bounded and spec.offset is None and spec.d <= MAX_FEATURE_COUNT:
        Q = np.linalg.qr(_draw_noise(np.eye(spec.d)))[0]
        yield replace(spec, features=Q).match_strength(spec)
