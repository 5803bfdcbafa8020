"""The noise level of each layer."""

import math

import numpy as np

from cvxfqi.arrays import Array, validate_nonnegative_number
from cvxfqi.errors import InputError
from cvxfqi.rl.exploration.simulator import Simulator

# Rounding adds about 1e-14 of the noise to the span, so this keeps values accurate to 1e-6.
MAX_NOISE = 1e8


def published_schedule(dimension: int, horizon: int, episodes: int) -> tuple[Array, Array]:
    """The paper's noise levels sigma_h and radii W_h, for known rewards and d design points.

    sigma_h = sqrt(8 d H) W_h and W_{h-1} = W_h + sqrt(2d) L sigma_h + 1, from W = 1 at the last
    layer, with L = sqrt(2d log(6 d H^2 T^2)). Entries beyond the range of float64 are infinite.
    """
    sigma_per_radius = math.sqrt(8 * dimension * horizon)
    noise_norm_bound = 2 * dimension * math.sqrt(math.log(6 * dimension * horizon**2 * episodes**2))
    radii = [1.0]
    for _ in range(horizon - 1):
        radii.append(radii[-1] * (1 + noise_norm_bound * sigma_per_radius) + 1)
    return np.array([sigma_per_radius * radius for radius in radii[::-1]]), np.array(radii[::-1])


def compute_noise_levels(
    mdp: Simulator, episodes: int, noise: float | str | None
) -> tuple[Array, Array | None]:
    """(sigma_h, W_h) in units of the largest reward; W is None where it is to be measured."""
    radii = None
    if isinstance(noise, str):
        if noise != "published":
            raise InputError(f'noise must be a number or "published", not {noise!r}')
        sigmas, radii = published_schedule(mdp.dimension, mdp.horizon, episodes)
    else:
        sigma = mdp.horizon if noise is None else validate_nonnegative_number(noise, "noise")
        sigmas = np.full(mdp.horizon, float(sigma))
    if sigmas[0] > MAX_NOISE:
        raise InputError(
            f"noise={noise!r} reaches {sigmas[0]:.2g} at horizon {mdp.horizon}; above "
            f"{MAX_NOISE:g}, float64 cannot keep it out of the span. Leave noise at its default"
        )
    return sigmas, radii
