"""The verifier's losses against their definitions in 400-bit ball arithmetic."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from flint import arb, ctx

import cvxfqi as fq
from cvxfqi.proof import losses
from cvxfqi.proof.rounding import Interval
from cvxfqi.proof.samples import Gradient, Samples
from tests.loss_problems import LOSSES, draw_data

DELTA, QUANTILE = 0.5, 0.3
TARGETS = {
    "logistic": [0.0, 1.0, 0.5, 0.1, 1e-17, 0.9],
    "poisson": [0.0, 1.0, 3.0, 1e-5, 12345678.0],
    "huber": [0.0],
    "quantile": [0.0],
}
each_loss = pytest.mark.parametrize("name", TARGETS)


@pytest.fixture(autouse=True)
def use_high_precision():
    with ctx.workprec(400):
        yield


@pytest.fixture(params=[-3, 0, 3])
def inject_function_errors(request, monkeypatch):
    """Give the verifier functions that are 3 more units in the last place off, of the 4 assumed."""

    def perturb(function):
        return lambda x: (exact := function(x)) + request.param * np.spacing(exact) * (exact != 0)

    functions = {name: perturb(getattr(np, name)) for name in ("exp", "expm1", "log", "log1p")}
    monkeypatch.setattr(losses, "np", SimpleNamespace(**vars(np) | functions))


def build_loss(name, y):
    return {
        "logistic": losses.LogisticLoss,
        "poisson": losses.PoissonLoss,
        "huber": lambda y: losses.HuberLoss(y, DELTA),
        "quantile": lambda y: losses.QuantileLoss(y, QUANTILE),
    }[name](np.array(y, float))


def compute_entropy_term(x):
    return x * x.log() if x > 0 else arb(0)


def compute_exact_loss(name, p, y):
    if name == "logistic":
        return p.exp().log1p() - y * p
    if name == "poisson":
        return p.exp() - y * p + compute_entropy_term(y) - y
    if name == "huber":
        return (y - p) ** 2 if abs(y - p) <= DELTA else DELTA * (2 * abs(y - p) - DELTA)
    return (arb(QUANTILE) - int(p > y)) * (y - p)


def compute_exact_minorant(name, u, p, y):
    """The value at p of the loss's tangent with slope -u; None if there is no such tangent."""
    mean = y - u
    if name == "logistic" and 0 <= mean <= 1:
        return -u * p - compute_entropy_term(mean) - compute_entropy_term(1 - mean)
    if name == "poisson" and mean >= 0:
        return -u * p - compute_entropy_term(mean) + compute_entropy_term(y) - u
    if name == "huber" and abs(u) <= 2 * DELTA:
        return u * (y - p) - u * u / 4
    if name == "quantile" and arb(QUANTILE) - 1 <= u <= QUANTILE:
        return u * (y - p)
    return None


def get_exact_offset(name, y):
    return arb(y).log() if name == "poisson" and y else arb(0)


def draw_residuals(rng, count):
    return rng.normal(size=count) * 10 ** rng.uniform(-9, 1.5, count)


def draw_slopes(rng, loss, count):
    """Slopes near 0, and near either limit on either side of it."""
    lower, upper = (float(np.ravel(limit)[0]) for limit in loss.slope_limits)
    anchors = rng.choice([0.0, max(lower, -50.0), upper], count)
    sizes = np.where(anchors, np.abs(anchors), 1.0) * 10 ** rng.uniform(-17, 0, count)
    return anchors + rng.normal(size=count) * sizes


def build_samples(weight):
    return Samples([np.ones((1, 1))], [1.1], [np.array([weight])], 1.0, False, False, True)


@each_loss
def test_terms_and_conjugates_are_enclosed(name, inject_function_errors):
    rng = np.random.default_rng(0)
    for y in TARGETS[name]:
        loss, offset = build_loss(name, [y] * 200), get_exact_offset(name, y)
        r, u = draw_residuals(rng, 200), draw_slopes(rng, loss, 200)
        for residual, value, error in zip(r, *loss.enclose_terms(r), strict=True):
            assert abs(compute_exact_loss(name, offset - residual, arb(y)) - value) <= error
        with np.errstate(all="ignore"):
            conjugates = loss.bound_conjugates(u)
        is_inside = (loss.slope_limits[0] < u) & (u < loss.slope_limits[1]) & ~np.isnan(conjugates)
        assert is_inside.sum() > 50
        for slope, bound in zip(u[is_inside], conjugates[is_inside], strict=True):
            assert -compute_exact_minorant(name, arb(slope), offset, arb(y)) <= bound


@each_loss
@np.errstate(all="ignore")
def test_value_and_minorant_hold_over_the_error_balls(name, inject_function_errors):
    rng, finite_count = np.random.default_rng(1), 0
    for y, _ in itertools.product(TARGETS[name], range(300 // len(TARGETS[name]))):
        loss, samples = build_loss(name, [y]), build_samples(10 ** rng.uniform(-3, 3))
        h, offset, scale = arb(samples.h[0]), arb(loss.offsets[0]), rng.choice([1.0, 0.7])
        radius, distance = rng.choice([0, 1e-13, 1e-3], (2, 1))
        residuals = Interval(draw_residuals(rng, 1), radius)
        gradient = Gradient(samples.h**2 * draw_slopes(rng, loss, 1), None, distance)
        value = loss.enclose_value(samples, residuals)
        enclosure = loss.enclose_value(samples, residuals)
        bound = loss.bound_minorant(samples, residuals, enclosure, gradient, np.array([scale]))[0]
        finite_count += np.isfinite(bound)
        for r_sign, u_sign in itertools.product((-1, 1), repeat=2):
            p = offset - residuals.center[0] + r_sign * radius[0] / h
            error = h * h * compute_exact_loss(name, p, arb(y)) - value.center[0]
            assert abs(error) <= value.radius[0]
            u = scale * (gradient.vector[0] / h / h + u_sign * distance[0] / h)
            minorant = compute_exact_minorant(name, u, p, arb(y))
            assert not bound > -np.inf or (minorant is not None and bound <= h * h * minorant)
    assert finite_count > 80


@each_loss
@pytest.mark.parametrize("free_count", [0, 2])
def test_no_corrupted_dual_point_gives_a_bound_above_a_feasible_value(name, free_count):
    (X,), (y,) = draw_data(name, [25], 4)
    weights = 1.0 * (np.arange(4) >= free_count)
    problem = fq.lasso(X, y, 1.5, intercept=True, weights=weights, loss=LOSSES[name])
    solution, rng = fq.solve(problem, tol=1e-10), np.random.default_rng(2)
    w = list(map(arb, solution.coef))
    exact = 1.5 * sum(map(abs, w[free_count:]))
    for row, target in zip(X, y, strict=True):
        prediction = sum(a * b for a, b in zip(w, row, strict=True)) + solution.intercept
        exact += compute_exact_loss(name, prediction, arb(target))
    assert abs(exact - solution.objective) <= solution.certificate.rounding
    theta = solution.dual.theta
    for size in (0, 1e-15, 1e-11, 1e-6, 1e-2, 1, 1e9):
        for corrupted in theta * (1 + size), theta + size, theta + size * rng.normal(size=25):
            certificate = fq.certify(problem, solution.coef + size, dual=fq.Dual(corrupted))
            assert certificate.proved and certificate.lower_bound <= exact
