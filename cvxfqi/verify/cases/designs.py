"""Random design matrices. Each function maps (rng, n, d) to an X with d columns."""

import numpy as np
from numpy.random import Generator

from cvxfqi.arrays import Array


def draw_gaussian(rng: Generator, n: int, d: int) -> Array:
    """Return independent standard normal entries."""
    return rng.standard_normal((n, d))


def draw_correlated(rng: Generator, n: int, d: int, rho: float = 0.8) -> Array:
    """Every pair of columns has correlation `rho`."""
    return np.sqrt(1 - rho) * draw_gaussian(rng, n, d) + np.sqrt(rho) * draw_gaussian(rng, n, 1)


def draw_conditioned(rng: Generator, n: int, d: int, condition_number: float = 100.0) -> Array:
    """Return a design with singular values from sqrt(n) down to sqrt(n) / condition_number."""
    U, _, Vt = np.linalg.svd(draw_gaussian(rng, n, d), full_matrices=False)
    return np.sqrt(n) * (U * np.geomspace(1, 1 / condition_number, len(Vt))) @ Vt


def draw_orthonormal(rng: Generator, n: int, d: int) -> Array:
    """Return a design whose singular values are all 1."""
    return draw_conditioned(rng, n, d, 1.0) / np.sqrt(n)


def draw_rank_three(rng: Generator, n: int, d: int) -> Array:
    """Return the product of Gaussian factors (n, 3) and (3, d)."""
    return draw_gaussian(rng, n, 3) @ draw_gaussian(rng, 3, d)


def draw_uncentred(rng: Generator, n: int, d: int) -> Array:
    """Well conditioned, but neither centred nor standardised."""
    shifted = draw_gaussian(rng, n, d) + rng.uniform(0.1, 0.6, d)
    return shifted * rng.permutation(np.linspace(0.6, 1.6, d))


def draw_centred(rng: Generator, n: int, d: int) -> Array:
    """Return a Gaussian design whose columns have mean 0."""
    X = draw_gaussian(rng, n, d)
    return X - X.mean(axis=0)


def draw_whitened(rng: Generator, n: int, d: int) -> Array:
    """Centred, uncorrelated columns of variance 1."""
    U, _, Vt = np.linalg.svd(draw_centred(rng, n, d), full_matrices=False)
    return np.sqrt(n) * U @ Vt


def draw_anticorrelated(rng: Generator, n: int, d: int) -> Array:
    """Negatively correlated columns, on which iterates can approach the optimum monotonically."""
    return draw_whitened(rng, n, d) @ (np.eye(d) - 0.6 / d)


def draw_suppressor(rng: Generator, n: int, d: int) -> Array:
    """Column 1 is 8 times the noise in column 0; see `targets.draw_denoised_column`."""
    X = draw_whitened(rng, n, d)
    X[:, :2] += X[:, 1:2].sum(axis=1, keepdims=True) * [1, 7][:d]
    return X


def draw_mixed_units(rng: Generator, n: int, d: int, max_scale: float = 5.0) -> Array:
    """Column scales range from 1 / `max_scale` to `max_scale`."""
    return draw_gaussian(rng, n, d) * np.geomspace(1 / max_scale, max_scale, d)


def draw_zero_column(rng: Generator, n: int, d: int) -> Array:
    """Gaussian, except that column 1 is zero."""
    return draw_gaussian(rng, n, d) * (np.arange(d) != 1)


def draw_constant_column(rng: Generator, n: int, d: int) -> Array:
    """Gaussian, except that column 1 is constant."""
    return np.where(np.arange(d) == 1, 3.0, draw_gaussian(rng, n, d))


def draw_duplicates(rng: Generator, n: int, d: int, factors: tuple[float, ...] = (1, -1)) -> Array:
    """The last two columns are the first column times `factors`."""
    X = draw_gaussian(rng, n, d)
    X[:, -2:] = X[:, :1] * factors[:d]
    return X


def make_identity(rng: Generator, n: int, d: int) -> Array:
    """Return the d x d identity matrix."""
    return np.eye(d)


def make_one_hot(rng: Generator, n: int, d: int) -> Array:
    """Return indicators that cycle through the d features."""
    return np.eye(d)[np.arange(n) % d]


def draw_indicators(rng: Generator, n: int, d: int) -> Array:
    """Indicators of sampled states: some states are frequent, and some never occur."""
    frequencies = np.geomspace(1, 0.02, d)
    return np.eye(d)[rng.choice(d, n, p=frequencies / frequencies.sum())]


def draw_radial_basis(rng: Generator, n: int, d: int) -> Array:
    """A constant, five radial basis functions of a scalar state, and noise columns."""
    basis = np.exp(-(((rng.uniform(size=(n, 1)) - np.linspace(0, 1, 5)) / 0.2) ** 2))
    return np.hstack([np.ones((n, 1)), basis, draw_gaussian(rng, n, d)])[:, :d]


def draw_sparse(rng: Generator, n: int, d: int) -> Array:
    """A dense array in which 70% of the entries are zero."""
    return draw_gaussian(rng, n, d) * (rng.uniform(size=(n, d)) < 0.3)


def draw_zero_first_row(rng: Generator, n: int, d: int) -> Array:
    """Return a Gaussian design whose first row is 0."""
    return draw_gaussian(rng, n, d) * (np.arange(n) > 0)[:, None]


def draw_autoregressive(rng: Generator, n: int, d: int, rho: float) -> Array:
    """Columns i and j have correlation rho^|i - j|."""
    X = draw_gaussian(rng, n, d)
    for j in range(1, d):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    return X


def draw_factor_model(rng: Generator, n: int, d: int, rank: int, noise: float) -> Array:
    """Return a design of this `rank`, plus Gaussian entries of size `noise`."""
    factors = draw_gaussian(rng, n, rank) @ draw_gaussian(rng, rank, d) / np.sqrt(rank)
    return factors + noise * draw_gaussian(rng, n, d)


def draw_integers(rng: Generator, n: int, d: int, low: int = -3, high: int = 3) -> Array:
    """Return whole numbers from `low` to `high`, which give exact ties and exact zeros."""
    return 1.0 * rng.integers(low, high + 1, (n, d))


def draw_large_means(rng: Generator, n: int, d: int) -> Array:
    """Gaussian, but column 0 has mean 1e8, as timestamps do: squaring before centring loses it."""
    return draw_gaussian(rng, n, d) + 1e8 * (np.arange(d) == 0)


def draw_many_suppressors(rng: Generator, n: int, d: int, scale: float = 4.0) -> Array:
    """Each odd column is about `scale` times the noise in the even ones; see `draw_suppressed`."""
    X = draw_gaussian(rng, n, d)
    mixing = draw_gaussian(rng, d // 2, (d + 1) // 2) / np.sqrt(max(1, d // 2))
    X[:, ::2] += X[:, 1::2] @ mixing
    X[:, 1::2] *= scale * rng.uniform(0.5, 2, d // 2)
    return X


def draw_suppressor_pairs(rng: Generator, n: int, d: int) -> Array:
    """After column 0, pairs like that of `draw_suppressor`; see `draw_late_entries`."""
    X = draw_whitened(rng, n, d)
    X[:, 1:-1:2] += X[:, 2::2]
    X[:, 2::2] *= 8
    return X
