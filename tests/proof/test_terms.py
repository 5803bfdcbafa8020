"""Each term of the verifier against its exact value, dual norm and conjugate."""

import itertools

import numpy as np
import pytest
from flint import fmpq

from cvxfqi.proof import constraints, norms
from cvxfqi.proof.rounding import Interval
from cvxfqi.proof.samples import Precision
from tests.proof.oracle import compute_square_root, compute_trace_norm, to_exact, to_rational
from tests.proof.test_enclosures import UNITS, assert_contains, compute_norm, draw

MAX_RELATIVE_RADIUS = 1e-13

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the verifier's callers do too


def make_point(W, precision=Precision.FLOAT):
    return norms.Coefficients(W, np.flatnonzero(W.any(axis=1)), precision)


def sum_exactly(values):
    return to_exact(np.ravel(values)).sum()


def list_corners(slope):
    for signs in itertools.product((1, -1), repeat=slope.center.size):
        signs = np.array(signs, dtype=object).reshape(slope.center.shape)
        yield to_exact(slope.center) + signs * to_exact(slope.radius)


def compute_spectral_norm(A):
    (a, b), (_, c) = A.T @ A
    return compute_square_root((a + c + compute_square_root((a - c) ** 2 + 4 * b * b)) / 2)


def soft_threshold(G, threshold):
    return np.maximum(np.abs(G) - threshold, fmpq(0))


def make_norm(name, rng):
    """Return the term, its exact value, and whether an exact G is a subgradient at 0."""
    weights, l1 = np.abs(draw(rng, 2, 1)), abs(rng.normal())
    w, a = to_exact(weights), to_rational(l1)
    both = np.arange(2), np.zeros(1, np.intp)
    return {
        "l1": (
            norms.L1Norm(weights),
            lambda W: np.abs(w * W).sum(),
            lambda G: (np.abs(G) <= w).all(),
        ),
        "row max": (
            norms.RowMaxNorm(weights),
            lambda W: np.abs(w * W).max(axis=1).sum(),
            lambda G: (np.abs(G / w).sum(axis=1) <= 1).all(),
        ),
        "rows": (
            norms.GroupNorm(l1),
            lambda W: a * sum(map(compute_norm, W)),
            lambda G: max(map(compute_norm, G)) <= a,
        ),
        "sparse group": (
            norms.GroupNorm(weights[:1], *both, l1),
            lambda W: w[0, 0] * compute_norm(W) + a * np.abs(W).sum(),
            lambda G: compute_norm(soft_threshold(G, a)) <= w[0, 0],
        ),
        "one latent group": (
            norms.OverlappingGroupNorm(weights[:1], *both, eta=weights[1]),
            lambda W: w[0, 0] * compute_norm(W),
            lambda G: compute_norm(G) <= w[0, 0],
        ),
        "trace": (
            norms.TraceNorm(weights),
            lambda W: compute_trace_norm(w * W),
            lambda G: compute_spectral_norm(G / w) <= 1,
        ),
    }[name]


@pytest.mark.parametrize(
    "name", ["l1", "row max", "rows", "sparse group", "one latent group", "trace"]
)
def test_norms(name, trial_count=120):
    rng = np.random.default_rng(0)
    for _ in range(trial_count):
        term, evaluate, is_subgradient = make_norm(name, rng)
        unit = rng.choice([*UNITS, 1e-320])
        W = draw(rng, 2, 2, unit=unit) * (rng.random((2, 2)) < 0.8)
        center = draw(rng, 2, 2, unit=max(unit, 1e-170)) * (rng.random((2, 2)) < 0.7)
        slope = Interval(center, np.abs(center) * rng.choice([0, 0, 0.3]))
        value = term.enclose_value(make_point(W))
        assert evaluate(to_exact(W)) <= sum_exactly(value.center) + sum_exactly(value.radius)
        assert np.sum(value.radius) <= MAX_RELATIVE_RADIUS * np.sum(value.center) + 1e-140
        limit, minorant = term.bound_minorant(slope, make_point(W))
        limit = to_exact(np.minimum(limit, 1 if name == "sparse group" else 1e200))
        for G in list_corners(slope) if slope.radius.any() else [to_exact(center)]:
            assert is_subgradient(G * limit)
            assert sum_exactly(minorant) <= (G * to_exact(W)).sum()


@pytest.mark.parametrize(
    "term_type", [norms.L1Norm, norms.GroupNorm, norms.TraceNorm, norms.RowMaxNorm]
)
def test_a_weight_of_zero_takes_no_slope_however_small(term_type):
    term, point = term_type(np.array([[1.0], [0.0]])), make_point(np.ones((2, 1)))
    for center, radius, is_taken in [(0, 0, True), (1e-320, 0, False), (0, 1e-320, False)]:
        slope = Interval(np.array([[0.5], [center]]), np.array([[0.0], [radius]]))
        assert (np.min(term.bound_minorant(slope, point).limit) >= 1) == is_taken


def test_overflow_in_the_trace_norm_gives_no_claim():
    term, huge = norms.TraceNorm(1.0), np.full((2, 2), 1e200)
    assert term.enclose_value(make_point(huge)).center == np.inf
    assert term.bound_minorant(Interval(huge, 0.0), make_point(huge)).limit == 0


def test_elastic_net():
    rng = np.random.default_rng(0)
    for _ in range(400):
        l1, l2 = np.abs(draw(rng, 2)) * [rng.integers(2), 1]
        unit = rng.choice(UNITS)
        W = draw(rng, 1, 1, unit=unit) * rng.integers(2)
        center = rng.choice([l1 * (1 + 1e-15), 0]) + draw(rng, 1, 1, unit=unit) * rng.choice(
            [1, 1e-15]
        )
        slope, term = (
            Interval(center, np.abs(center) * rng.choice([0, 1e-16, 0.3])),
            norms.ElasticNet(l1, l2),
        )
        a, b, w = to_rational(l1), to_rational(l2), to_exact(W)
        assert_contains(term.enclose_value(make_point(W)), (a * np.abs(w) + b * w * w)[0])
        minorant = sum_exactly(term.bound_minorant(slope, make_point(W)).value)
        for G in list_corners(slope):
            exact = (G * w - soft_threshold(G, a) ** 2 / (4 * b)).sum()
            assert minorant <= exact + abs(exact) / 2**53  # its last rounding is the caller's


def test_total_variation():
    rng = np.random.default_rng(0)
    for _ in range(200):
        weight, W, center = abs(rng.normal()), draw(rng, 3, 1), draw(rng, 3, 1)
        center[0] *= rng.choice([1, 1e-17])
        slope, term = (
            Interval(center, np.abs(center) * rng.choice([0, 0.3])),
            norms.TotalVariation(weight),
        )
        differences = np.diff(to_exact(W)[:, 0])
        assert_contains(
            term.enclose_value(make_point(W)), to_rational(weight) * np.abs(differences).sum()
        )
        limit, minorant = term.bound_minorant(slope, make_point(W))
        for G in list_corners(slope):
            mu = -np.cumsum(G[:-1, 0])
            assert np.abs(mu).max() * sum_exactly(limit) <= to_rational(weight)
            assert sum_exactly(minorant) <= mu @ differences


def test_box():
    rng = np.random.default_rng(0)
    for _ in range(200):
        unit = rng.choice(UNITS)
        (lower, upper), W = (
            np.sort(draw(rng, 2, 2, 1, unit=unit), axis=0),
            draw(rng, 2, 1, unit=unit),
        )
        center = draw(rng, 2, 1, unit=unit)
        slope, term = (
            Interval(center, np.abs(center) * rng.choice([0, 0.3, 3])),
            constraints.Box(lower, upper),
        )
        inside = to_exact(np.clip(W, lower, upper))
        assert np.abs(to_exact(W) / inside - 1).max() <= sum_exactly(
            term.bound_violation(make_point(W))
        )
        minorant = sum_exactly(term.bound_minorant(slope, make_point(W)).value)
        for G in list_corners(slope):
            assert minorant <= (G * (to_exact(W) - to_exact(np.where(G > 0, upper, lower)))).sum()


def test_a_slope_that_may_point_to_an_infinite_side_gives_no_bound():
    term, point = (
        constraints.Box(np.zeros((1, 1)), np.full((1, 1), np.inf)),
        make_point(np.zeros((1, 1))),
    )
    for center, radius, is_finite in [(-1, 1, True), (-1, 1.001, False), (np.nan, 0, False)]:
        value = term.bound_minorant(Interval(np.full((1, 1), center, float), radius), point).value
        assert np.isfinite(value).all() == is_finite


@pytest.mark.parametrize("precision", Precision)
def test_functional_bound(precision):
    rng = np.random.default_rng(0)
    for _ in range(200):
        unit = rng.choice(UNITS)
        F, w, mu = draw(rng, 2, 2, unit=unit), draw(rng, 2, unit=unit), draw(rng, 2, unit=unit)
        c = draw(rng, 2) * rng.choice([0, 1, 1e6]) * (unit == 1) - F @ w * rng.choice([0, 1 - 1e-9])
        values = to_exact(F) @ to_exact(w) + to_exact(c)
        bound = float(np.abs(values).max()) * rng.choice([1, 0.5]) if unit == 1 else 1.0
        term = constraints.FunctionalBound(F, c, bound, np.linalg.norm(F, axis=1).max() * 1.001)
        violation = sum_exactly(term.bound_violation(make_point(w[:, None], precision)))
        assert np.abs(values).max() / to_rational(bound) - 1 <= violation
        multipliers = constraints.RowMultipliers(np.arange(2), mu)
        assert_contains(
            term.enclose_slope([multipliers], precision), (to_exact(mu) @ to_exact(F))[:, None]
        )
        exact = to_exact(mu) @ values - to_rational(bound) * np.abs(to_exact(mu)).sum()
        assert to_rational(term.bound_value(multipliers, w, precision)) <= exact


def test_an_equality_holds_to_fourteen_digits_of_ordinary_coefficients():
    term = constraints.FunctionalBound(np.array([[1.0, -1.0]]), np.zeros(1), 0.0, 2.0, 1.0)

    def is_feasible(size, difference):
        return term.bound_violation(make_point(np.array([[size + difference], [size]]))) == 0

    assert is_feasible(1.0, 1e-14)
    assert not is_feasible(1.0, 1e-13)
    assert not is_feasible(1e10, 1e-5)
