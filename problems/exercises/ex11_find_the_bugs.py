"""11. Find the bugs.

The solver below is meant to fit the lasso with an intercept b, which is not penalised:

    minimise over w and b   ||y - X w - b||^2 + lam * ||w||_1

For any w, the best b makes the mean of the residuals y - X w - b zero. Putting that b back in
leaves the plain lasso on centred data: X and y less their column means. The solver handles that
with FISTA (exercise 6). Like any solver, it must leave the caller's arrays as they were.

It has two bugs. Neither shows on data that is already centred, which is all that its author tried.

Task: grade the file as it is, read the diagnoses, and fix the solver. Each bug takes one line.

    cvxfqi grade ex11_find_the_bugs.py             grades your answer
    cvxfqi grade ex11_find_the_bugs.py --hint 1    gives a hint; there are three
"""

import numpy as np


def lasso_with_intercept(X, y, lam, intercept=True):
    """Return (w, b). `intercept` is always True."""
    X_mean, y_mean = X.mean(axis=0), y.mean()
    X -= X_mean
    y = y - y_mean
    L = 2 * np.linalg.norm(X, 2) ** 2
    w = z = np.zeros(X.shape[1])
    for k in range(1000):
        v = z - 2 * X.T @ (X @ z - y) / L
        previous, w = w, np.sign(v) * np.maximum(np.abs(v) - lam / L, 0)
        z = w + k / (k + 3) * (w - previous)
    return w, y_mean


# ==== Grading. Write your answer above this line. The hints are below it. ====
from cvxfqi.course import Exercise, solves

EXERCISE = Exercise(
    "lasso_with_intercept",
    solves("lasso", ["tall", "uncentred", "columns/zero", "lam/*-max"], intercept=True, tol=1e-4),
    hints=[
        "The loop is right. Look at what comes before it and after it.",
        "For arrays, `a -= b` and `a = a - b` differ in what the caller sees.",
        "The best b is the mean of y - X w, with X and y as they were before centring.",
    ],
)
