"""Random targets. Each function maps (rng, designs) to one y for each task."""

import numpy as np
from numpy.random import Generator

from cvxfqi.arrays import Array
from cvxfqi.losses.base import Loss
from cvxfqi.losses.logistic import LogisticLoss, compute_sigmoid
from cvxfqi.losses.poisson import PoissonLoss
from cvxfqi.verify.cases.designs import draw_orthonormal

MAX_LOG_COUNT = 12.0  # of a Poisson target's mean
MIN_RESIDUAL_FRACTION = 1e-6  # Duplicate columns can explain all of a target.
OUTLIER_FRACTION, OUTLIER_SIZE = 0.1, 5.0


def draw_signal(rng: Generator, designs: list[Array]) -> list[Array]:
    """Noisy targets from a few features of both signs, including the first and the last."""
    d = designs[0].shape[1]
    active = np.linspace(0, d - 1, min(6, (2 * d + 2) // 3)).astype(int)
    shared_coef = rng.uniform(1, 2, len(active)) * (-1.0) ** np.arange(len(active))
    targets = []
    for X in designs:
        mean = X[:, active] @ (shared_coef + 0.5 * rng.standard_normal(len(active)))
        targets.append(mean + (0.2 * np.std(mean) + 0.01) * rng.standard_normal(len(mean)))
    return targets


def draw_shifted_signal(rng: Generator, designs: list[Array]) -> list[Array]:
    """`draw_signal` plus a constant for each task."""
    return [y + rng.uniform(1, 3) for y in draw_signal(rng, designs)]


def draw_dense_signal(rng: Generator, designs: list[Array]) -> list[Array]:
    """Every feature is active and tasks are independent: the optimum is dense and of full rank."""
    values = [-2, -1.5, -1, 1, 1.5, 2]
    return [X @ rng.choice(values, X.shape[1]) + rng.standard_normal(len(X)) for X in designs]


def draw_one_sign(rng: Generator, designs: list[Array], sign: int) -> list[Array]:
    """Noiseless targets from coefficients that all have this `sign`."""
    return [sign * X @ rng.uniform(1, 1.1, X.shape[1]) for X in designs]


def draw_denoised_column(rng: Generator, designs: list[Array]) -> list[Array]:
    """Uncorrelated with the suppressor, which screening rules discard but the optimum uses."""
    return [rng.uniform(1, 2) * X[:, :2] @ [1, -1 / 8][: X.shape[1]] for X in designs]


def draw_integers(rng: Generator, designs: list[Array]) -> list[Array]:
    """Return targets drawn from -2, -1, 1 and 2."""
    return [rng.choice([-2.0, -1.0, 1.0, 2.0], len(X)) for X in designs]


def draw_large_first_sample(rng: Generator, designs: list[Array]) -> list[Array]:
    """Return positive targets, the first about 20 times the others."""
    return [rng.uniform(1, 2, len(X)) * 3 * 0.05 ** (np.arange(len(X)) > 0) for X in designs]


def make_constant(rng: Generator, designs: list[Array]) -> list[Array]:
    """Return targets that all equal -2.5."""
    return [np.full(len(X), -2.5) for X in designs]


def make_first_unit_vector(rng: Generator, designs: list[Array]) -> list[Array]:
    """Return targets that are 1 for the first sample and 0 for the others."""
    return [1.0 * (np.arange(len(X)) == 0) for X in designs]


def make_zeros(rng: Generator, designs: list[Array]) -> list[Array]:
    """Return targets that are all 0."""
    return [np.zeros(len(X)) for X in designs]


def draw_tied_spectrum(rng: Generator, designs: list[Array]) -> list[Array]:
    """Targets whose least-squares W has singular values 3, 3, 1, 1, ..."""
    W = draw_orthonormal(rng, designs[0].shape[1], len(designs))
    return [X @ W[:, t] * (3 if t < 2 else 1) for t, X in enumerate(designs)]


def draw_random_support(
    rng: Generator, designs: list[Array], density: float, noise: float
) -> list[Array]:
    """Targets from about this fraction of the features, plus `noise` times the signal's size."""
    d = designs[0].shape[1]
    is_active: Array = np.less(rng.uniform(size=d), density)
    is_active[rng.integers(d)] = True
    signals = [X @ (is_active * rng.standard_normal(d)) for X in designs]
    return [y + noise * (_compute_rms(y) or 1.0) * rng.standard_normal(len(y)) for y in signals]


def draw_late_entries(rng: Generator, designs: list[Array]) -> list[Array]:
    """Targets for which suppressors become active just above lam = 0.1 lam_max.

    They do so at 1.012, 1.04 and 1.12 times that lam, so on nearly any grid one enters during the
    last step. The sequential strong rule has then discarded it. A pair's suppressor enters at 0.8
    times the lam at which its other column does.
    """
    pair_count = (designs[0].shape[1] - 1) // 2
    amplitudes = 0.1 / 0.8 * np.resize([1.012, 1.04, 1.12], pair_count)
    return [X[:, 0] + (X[:, 1:-1:2] - X[:, 2::2] / 8) @ amplitudes for X in designs]


def draw_suppressed(rng: Generator, designs: list[Array]) -> list[Array]:
    """Targets that are orthogonal to the odd columns, which the optimum uses nevertheless.

    The gradient of such a column changes faster than lam, which heuristic screening rules exclude.
    """
    targets = []
    for X in designs:
        y, suppressors = X[:, ::2].sum(axis=1), X[:, 1::2][:, : len(X) // 2]
        residual = y - suppressors @ np.linalg.lstsq(suppressors, y)[0]
        is_rounding_error = _compute_rms(residual) <= MIN_RESIDUAL_FRACTION * _compute_rms(y)
        targets.append(y if is_rounding_error else residual)
    return targets


def convert_targets(rng: Generator, y: Array, loss: Loss | None, shift: float) -> Array:
    """Return targets in the domain of `loss` that follow the signal `y` plus `shift` times its RMS.

    Labels have both classes and counts are not all 0, so that an intercept has an optimum.
    """
    size = _compute_rms(y) or 1.0
    predictions = y / size + shift
    if isinstance(loss, LogisticLoss):
        labels: Array = np.where(
            rng.uniform(size=len(y)) < compute_sigmoid(2 * predictions), 1.0, 0.0
        )
        labels[1:2] = 1 - labels[0]
        return labels
    if isinstance(loss, PoissonLoss):
        counts: Array = 1.0 * rng.poisson(np.exp(np.minimum(predictions, MAX_LOG_COUNT)))
        counts[0] = max(counts[0], 1)
        return counts
    if loss is not None and y.any():
        is_outlier = rng.uniform(size=len(y)) < OUTLIER_FRACTION
        y = y + is_outlier * OUTLIER_SIZE * size * rng.standard_normal(len(y))
    return y + shift * size


def _compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
