"""5. ISTA: a gradient step, then the prox.

To minimise

    F(w) = ||y - X w||^2 + lam * ||w||_1

take a gradient step on the loss, then apply the prox of the penalty. Start at w = 0 and repeat

    w <- S(w - gradient(w) / L,  lam / L),      gradient(w) = 2 X'(X w - y)

S(v, t) = sign(v) * max(|v| - t, 0) is the soft-thresholding of exercise 2. L is the largest
eigenvalue of the loss's Hessian 2 X'X. `np.linalg.norm(X, 2)` is the largest singular value of X,
and its square is the largest eigenvalue of X'X. After k steps, with w* the optimum,

    F(w) - F(w*) <= L ||w*||^2 / (2 k)

Task: return w after exactly `steps` steps. The rate 1/k is graded, and so is the answer at the
default number of steps. The first steps must be those above, so another method does not pass, even
a faster one; an L up to twice as large does. A notebook shows your convergence plot with the
grade, and `cvxfqi grade --plots DIR` saves it.

    cvxfqi grade ex05_ista.py             grades your answer
    cvxfqi grade ex05_ista.py --hint 1    gives a hint; there are three
"""

import numpy as np


def ista(X, y, lam, steps=3000):
    """Return w, of shape (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np

import cvxfqi as fq
from cvxfqi.course import Exercise, Finding, converges, solves


def check_step_size(ista, rng):
    """The rate alone can miss a small step. With X = I, the stated step gives w = 1 at once."""
    ratio = np.max(ista(np.eye(8), np.full(8, 2.0), 2.0, 1))
    if not 0 < ratio < 0.495:
        return Finding(True, "Its step size is not too small.")
    return Finding(
        False,
        f"But the fault is the step size: for X = np.eye(8) it is {1 / ratio:.3g} times smaller "
        "than 1 / L. np.linalg.norm(X) without the 2 is the Frobenius norm, not the stated one.",
    )


def check_first_iterates(ista, rng):
    X = np.array([[2.0, 1.0], [1.0, 1.0]]) * rng.choice([1, 2, 3]) * rng.choice([-1, 1], 2)
    y, lam, S = np.array([1.0, -4.0]) * rng.integers(1, 4), 0.1, fq.L1Norm().prox
    actual = np.array([np.ravel(ista(X.copy(), y.copy(), lam, k)) for k in range(1, 9)])
    # The first step shows which L the answer chose.
    min_L = 2 * np.linalg.norm(X, 2) ** 2
    L = np.abs(S(2 * X.T @ y[:, None], lam)).max() / (np.abs(actual[0]).max() or np.inf)
    L = L if 0.99 * min_L <= L <= 2.01 * min_L else min_L
    w = np.zeros((2, 1))
    for k in range(1, 9):
        w = S(w - 2 * X.T @ (X @ w - y[:, None]) / L, lam / L)
        if not np.abs(actual[k - 1] - (expected := w[:, 0])).max() <= 1e-3 * np.abs(w).max():
            break
    else:
        return Finding(True, "Its first steps are those of ISTA.")
    call = f"ista(np.array({X.tolist()}), np.array({y.tolist()}), {lam}, steps={k})"
    feedback = "But its steps are not the stated ones. Take exactly `steps`, with no momentum."
    return Finding(False, f"{feedback}\n    {call}\n    is {actual[k - 1]}, not {expected}")


EXERCISE = Exercise(
    "ista",
    solves(
        "lasso",
        ["tall", "correlated", "orthonormal", "columns/zero", "units/*-X", "lam/*-max"],
        tol=1e-4,
    ),
    converges("1/k"),
    check_step_size,
    check_first_iterates,
    hints=[
        "Compute L once, before the loop. It has a factor of 2, as the gradient has.",
        "The threshold is scaled by the step size too: it is lam / L, not lam.",
        "Each step is v = w - 2 * X.T @ (X @ w - y) / L, then w = S(v, lam / L).",
    ],
)
