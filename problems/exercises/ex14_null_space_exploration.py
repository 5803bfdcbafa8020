"""14. Explore in the null space.

An agent that always acts on its best fit never tries what the data says nothing about. Adding noise
to the fit makes it try. When transitions are deterministic the targets y are exact, so the noise
should keep every prediction that the data determines, and vary only the rest:

    theta = theta_hat + xi,      xi ~ N(0, sigma^2 (I - P))

theta_hat is the solution of X theta = y with the least norm, `np.linalg.pinv(X) @ y`. P is the
orthogonal projection on the span of the rows of X, `np.linalg.pinv(X) @ X`. So X xi = 0, and the
agent's values are exact on what it has seen and random elsewhere. Each independent row adds one
dimension to the span, at most d times in all. `fq.rl.null_space_lsvi` is built on this step.

If z ~ N(0, I), as `rng.standard_normal(d)` is, then M z ~ N(0, M M'). A projection M has M M' = M.

Task: return one draw of theta, with all its randomness from `rng`. X has shape (n, d). Its rows
may repeat, and may span everything. X theta = y always has a solution.

    cvxfqi grade ex14_null_space_exploration.py             grades your answer
    cvxfqi grade ex14_null_space_exploration.py --hint 1    gives a hint; there are three
"""

import numpy as np


def explore(X, y, sigma, rng):
    """Return theta, of shape (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np
import scipy.linalg

from cvxfqi.arrays import real_array
from cvxfqi.course import Exercise, Finding

DRAW_COUNT = 2000  # A correct answer then fails the moment tests less than once in 10^6.


def check_noise_distribution(explore, rng):
    for rank, d in [(1, 2), (2, 5), (3, 3)]:
        rows = rng.integers(-2, 3, (rank, d)) + 7.0 * np.eye(rank, d)
        X = rng.permutation(rows[[*range(rank), 0]], axis=1)
        y, sigma = X @ rng.integers(1, 4, d), rng.choice([0.2, 0.5, 2.0, 3.0])
        case = f"\n    X = {X.tolist()}, y = {y.tolist()}, sigma = {sigma}"
        draws = [explore(X.copy(), y.copy(), sigma, rng) for _ in range(DRAW_COUNT)]
        draws = np.array([real_array(theta, "theta") for theta in draws])
        if draws.shape != (DRAW_COUNT, d) or not np.isfinite(draws).all():
            return Finding(False, f"theta must be {d} finite numbers, not {draws[0]}.{case}")
        if np.ptp(draws @ X.T, axis=0).max() > 1e-5:
            return Finding(False, f"The noise is not in the null space: X theta varies.{case}")
        if np.abs(X @ draws[0] - y).max() > 1e-5:
            return Finding(False, f"X theta is {X @ draws[0]}, not y.{case}")
        seed = rng.integers(2**31)
        repeats = [
            explore(X.copy(), y.copy(), sigma, np.random.default_rng(seed)) for _ in range(2)
        ]
        if not np.allclose(*repeats):
            feedback = "Two generators with the same seed give different draws"
            return Finding(False, f"{feedback}. Draw from `rng`, not from np.random.{case}")
        if rank == d:
            continue
        null_coordinates = draws @ scipy.linalg.null_space(X) / sigma
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(null_coordinates.T)))
        if variances[0] < 0.65 or variances[-1] > 1.45:
            feedback = f"In the null space the variances are {variances.round(2)} times sigma^2"
            return Finding(False, f"{feedback}; each should be about 1.{case}")
        if np.abs(null_coordinates.mean(axis=0)).max() > 6.5 / np.sqrt(DRAW_COUNT):
            return Finding(False, f"The mean of theta is not the fit of least norm.{case}")
        kurtosis = (
            np.mean(null_coordinates**4, axis=0) / np.mean(null_coordinates**2, axis=0) ** 2
        )  # 3, if Gaussian
        if kurtosis.min() < 2.35 or kurtosis.max() > 4.5:
            return Finding(False, f"The noise has the right variance, but is not Gaussian.{case}")
    return Finding(True, "theta fits the data exactly, and has the right noise everywhere else.")


EXERCISE = Exercise(
    "explore",
    check_noise_distribution,
    hints=[
        "Draw z for all d directions, then remove the part that the data has seen.",
        "I - P is a projection, so (I - P) z has the covariance I - P.",
        "xi = sigma * (z - P @ z): sigma, not its square, scales a draw.",
    ],
)
