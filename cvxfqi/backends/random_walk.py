"""The random walk of Bertsimas and Vempala, for bounded least squares in a few dimensions.

Keep a polytope that contains the optimum, and uniform samples from it. Cut through the
sample mean: along the oracle's row if the mean violates the bound, else along the gradient of the
loss. A cut through the centroid removes at least 1/e of the volume. Then sample again.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from cvxfqi.arrays import EPS, TINY, Array
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.certificate import Dual
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.problem.regression import Regression

MAX_FEATURES = 12  # cuts, steps and samples each grow with d
SAMPLES_PER_DIMENSION, STEPS_PER_DIMENSION, CUTS_PER_DIMENSION = 10, 4, 250
MAX_CUT_DISTANCE = 30  # a cut this many standard deviations from the samples is dropped
ACTIVE_TOLERANCE = 1e-7  # the walk resolves a point to about sqrt(eps)
RANK_TOLERANCE = 1e-12  # a smaller relative singular value is rounding error
MAX_CHORD_LENGTH = 1e6  # in standard deviations of the samples; keeps a degenerate chord finite


class RandomWalk(Backend):
    """Uses the feature set through its oracle only. It is slow, and meant for teaching."""

    name = "random_walk"
    allows_refinement = True
    penalties = (FunctionalBound,)

    def __init__(self, rng: int | np.random.Generator | None = 0) -> None:
        self.rng = rng

    def refusal(self, problem: Regression) -> str | None:
        if problem.shape[0] > MAX_FEATURES:
            return f"it is too slow for more than {MAX_FEATURES} features"
        return None

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        data, penalty = problem.loss, problem.get_single_term(FunctionalBound).penalty
        rng = np.random.default_rng(self.rng)
        walks = [
            _minimise_task(design.to_dense(), target, penalty, tol, rng)
            for design, target in zip(data.designs, data.targets, strict=True)
        ]
        latest = [next(walk, None) for walk in walks]
        if None in latest:
            yield Attempt(None, note="the walk found no point within the bound")
            return
        while True:
            points, thetas = zip(*latest, strict=True)
            yield Attempt(np.transpose(points), Dual(np.concatenate(thetas)))
            newer = [next(walk, None) for walk in walks]
            if not any(newer):
                return
            latest = [new or old for new, old in zip(newer, latest, strict=True)]


def _minimise_task(
    Z: Array, z: Array, penalty: FunctionalBound, tol: float, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Yield the best feasible point so far and a dual point, every few cuts."""
    features, bound = penalty.feature_set, penalty.bound
    origin, basis, offsets = _change_coordinates(Z, z, penalty)
    d = len(offsets)
    if d == 0 or bound == 0:
        w = origin - basis @ offsets
        yield w, z - Z @ w
        return
    # A slightly larger bound gives an interior to a feasible set that has none.
    relaxed_bound = bound * (1 + tol / 4)
    sampler = PolytopeSampler(-relaxed_bound - offsets, relaxed_bound - offsets, rng)
    design, target = Z @ basis, z - Z @ origin
    best, best_loss, cut_rows = None, np.inf, features.span.rows
    if not len(
        features.find_violated_rows(origin, relaxed_bound)
    ):  # exact where y = 0, which cuts only approach
        best, best_loss = origin, target @ target
    for cut in range(1, CUTS_PER_DIMENSION * d + 1):
        u = sampler.points.mean(axis=0)
        w = origin + basis @ u
        rows, values = features.find_extreme_rows(w)
        worst = np.abs(values).argmax()
        if abs(values[worst]) > relaxed_bound:
            normal = np.sign(values[worst]) * features.get_rows(rows[[worst]])[0][0] @ basis
            cut_rows = np.union1d(cut_rows, rows[worst])
        else:
            residual = design @ u - target
            normal = residual @ design
            # Near the optimum the loss is flat to rounding, and later points are the better ones.
            if residual @ residual <= best_loss * (1 + 8 * EPS):
                best, best_loss = w, residual @ residual
        was_cut = sampler.add_cut(normal, u)
        if best is not None and (not was_cut or cut % (4 * d) == 0):
            F, c = features.get_rows(cut_rows)
            active = F[np.abs(F @ best + c) >= bound * (1 - ACTIVE_TOLERANCE)]
            yield best, _compute_dual(design, z - Z @ best, active @ basis)
        if not was_cut:
            return


def _compute_dual(design: Array, residual: Array, active: Array) -> Array:
    """The residual, less what a move along the active rows' face could still fit.

    The walk cannot resolve that part below sqrt(eps), and it would enter the gap unsquared.
    """
    face = design @ scipy.linalg.null_space(active, RANK_TOLERANCE)
    return residual - face @ np.linalg.lstsq(face, residual)[0]


def _change_coordinates(Z: Array, z: Array, penalty: FunctionalBound) -> tuple[Array, Array, Array]:
    """w = origin + basis u, where u + offsets are the values of d independent rows.

    So the feasible set lies in a cube. Directions that no row limits are fitted by least squares.
    """
    span = penalty.feature_set.span
    F, c = penalty.feature_set.get_rows(span.rows)
    origin, basis = np.zeros(F.shape[1]), np.zeros((F.shape[1], len(span.basic)))
    scaled = F[:, span.basic] / span.column_scales[span.basic]
    chosen = scipy.linalg.qr(scaled.T, mode="r", pivoting=True)[1][: len(span.basic)]
    basis[span.basic] = np.linalg.inv(scaled[chosen]) / span.column_scales[span.basic, None]
    if len(span.nonbasic):
        # Scaled by the terms' sizes, so that a column which cancels to rounding counts as zero.
        scales = np.linalg.norm(np.abs(Z) @ np.abs(span.null), axis=0)
        null = span.null / np.where(scales > 0, scales, 1)
        fit = null @ scipy.linalg.pinv(Z @ null, atol=RANK_TOLERANCE / 10)
        origin, basis = fit @ z, basis - fit @ Z @ basis
    return origin, basis, c[chosen]


class PolytopeSampler:
    """Nearly uniform samples from the polytope normals @ u <= limits, which starts as a box."""

    def __init__(self, lower: Array, upper: Array, rng: np.random.Generator) -> None:
        d = len(lower)
        self.normals, self.limits = np.vstack([np.eye(d), -np.eye(d)]), np.append(upper, -lower)
        self.points, self.rng = rng.uniform(lower, upper, (SAMPLES_PER_DIMENSION * (d + 2), d)), rng

    def add_cut(self, normal: Array, point: Array) -> bool:
        """Keep the half with normal . (u - point) < 0; False if rounding prevents that."""
        deviations = self.points - point
        survivors = self.points[deviations @ normal < 0]
        if len(survivors) in (0, len(self.points)):
            return False
        self.normals = np.vstack([self.normals, normal])
        self.limits = np.append(self.limits, normal @ point)
        near = self.limits - self.normals @ point <= MAX_CUT_DISTANCE * (
            deviations @ self.normals.T
        ).std(axis=0)
        near[: 2 * len(point)] = True  # the box keeps every chord finite
        self.normals, self.limits = self.normals[near], self.limits[near]
        self.points = np.resize(survivors, self.points.shape)
        self._run_hit_and_run(np.linalg.qr(deviations).R)
        return True

    def _run_hit_and_run(self, shape: Array) -> None:
        """Hit-and-run: each point jumps to a uniform position on a random chord through it.

        Directions have the samples' covariance, so a long thin polytope mixes like a round one.
        """
        count, d = self.points.shape
        slack = self.limits[:, None] - self.normals @ self.points.T
        for _ in range(STEPS_PER_DIMENSION * d):
            directions = self.rng.standard_normal((count, d)) @ shape
            rates = self.normals @ directions.T
            inverse_lengths = rates / np.maximum(slack, TINY**0.5)
            with np.errstate(divide="ignore"):
                ends = np.clip(
                    1 / np.array([inverse_lengths.min(axis=0), inverse_lengths.max(axis=0)]),
                    -MAX_CHORD_LENGTH,
                    MAX_CHORD_LENGTH,
                )
            lengths = ends[0] + (ends[1] - ends[0]) * self.rng.random(count)
            self.points += lengths[:, None] * directions
            slack -= lengths * rates
