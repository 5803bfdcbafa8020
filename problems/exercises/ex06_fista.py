"""6. FISTA: the same step, with momentum.

ISTA (exercise 5) minimises

    F(w) = ||y - X w||^2 + lam * ||w||_1

at the rate 1/k. FISTA takes the same step from an extrapolated point z. Start with
w = z = 0 and t = 1, and repeat

    w_new = S(z - 2 X'(X z - y) / L,  lam / L)
    t_new = (1 + sqrt(1 + 4 t^2)) / 2
    z     = w_new + (t - 1) / t_new * (w_new - w)
    w, t  = w_new, t_new

As before, S(v, c) = sign(v) * max(|v| - c, 0) and L = 2 * np.linalg.norm(X, 2) ** 2. A step costs
no more than ISTA's, but after k steps, with w* the optimum,

    F(w) - F(w*) <= 2 L ||w*||^2 / (k + 1)^2

Task: return w, not z, after exactly `steps` steps. The rate 1/k^2 is graded, so ISTA does not pass,
and so is the answer at the default number of steps. The first steps must be those above, except
that L may be up to twice as large, and t_new may be t + 1/2, a common shorthand. Compare your
convergence plot with that of exercise 5.

    cvxfqi grade ex06_fista.py             grades your answer
    cvxfqi grade ex06_fista.py --hint 1    gives a hint; there are three
"""

import numpy as np


def fista(X, y, lam, steps=1000):
    """Return w, of shape (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np

import cvxfqi as fq
from cvxfqi.course import Exercise, Finding, converges, solves


def check_first_iterates(fista, rng):
    X = np.array([[2.0, 1.0], [1.0, 1.0]]) * rng.choice([1, 2, 3]) * rng.choice([-1, 1], 2)
    y, lam, S = np.array([1.0, -4.0]) * rng.integers(1, 4), 0.1, fq.L1Norm().prox
    actual = np.array([np.ravel(fista(X.copy(), y.copy(), lam, k)) for k in range(1, 9)])
    # The first step shows which L the answer chose.
    min_L = 2 * np.linalg.norm(X, 2) ** 2
    L = np.abs(S(2 * X.T @ y[:, None], lam)).max() / (np.abs(actual[0]).max() or np.inf)
    L = L if 0.99 * min_L <= L <= 2.01 * min_L else min_L

    def find_first_difference(next_t):
        w, z, t = np.zeros((2, 1)), np.zeros((2, 1)), 1.0
        for k in range(1, 9):
            previous, w = w, S(z - 2 * X.T @ (X @ z - y[:, None]) / L, lam / L)
            z, t = w + (t - 1) / next_t(t) * (w - previous), next_t(t)
            if not np.abs(actual[k - 1] - w[:, 0]).max() <= 1e-3 * np.abs(w).max():
                return k, w[:, 0]
        return None

    difference = find_first_difference(lambda t: (1 + np.sqrt(1 + 4 * t**2)) / 2)
    if not (difference and find_first_difference(lambda t: t + 0.5)):
        return Finding(True, "Its first steps are those of FISTA.")
    k, expected = difference
    call = f"fista(np.array({X.tolist()}), np.array({y.tolist()}), {lam}, steps={k})"
    feedback = (
        "But its steps are not the stated ones. Take exactly `steps`, each with the gradient at z "
        "and the momentum (t - 1) / t_new, and return w."
    )
    return Finding(False, f"{feedback}\n    {call}\n    is {actual[k - 1]}, not {expected}")


EXERCISE = Exercise(
    "fista",
    solves(
        "lasso",
        ["tall", "correlated", "orthonormal", "columns/zero", "units/*-X", "lam/*-max"],
        tol=1e-4,
    ),
    converges("1/k^2"),
    check_first_iterates,
    hints=[
        "Start from your ISTA. Both the step and its gradient are now taken at z.",
        "If w is overwritten before z is computed, w_new - w is 0 and you are back to ISTA.",
        "Keep the order of the four lines in the text, and return w, not z.",
    ],
)
