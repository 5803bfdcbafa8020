"""7. Coordinate descent.

Minimise

    F(w) = ||y - X w||^2 + lam * ||w||_1

over one entry w_j at a time, with the others fixed. Let x_j be column j of X, and let
r_j = y - X w + x_j w_j be the residual without feature j. Up to a constant, F is then

    ||x_j||^2 w_j^2 - 2 (x_j . r_j) w_j + lam |w_j|

Divide by 2 ||x_j||^2 and complete the square: this is the problem of exercise 2, in which
t |w| + (w - v)^2 / 2 is least at sign(v) * max(|v| - t, 0). A column of zeros gets w_j = 0.

Sweep over j = 0, ..., d - 1 repeatedly. Keep the residual y - X w up to date as each entry
changes, so that an update costs n operations, not n d.

Task: return a w whose F is within a relative 1e-6 of the minimum. The data have any scale, so
the rule for stopping must be relative too: stop when the gap of exercise 4 is at most 1e-7 * F(w),
or when no entry moved in a sweep by more than 1e-10 * max |w_j|. Stop after 5000 sweeps in any
case. Leave X and y unchanged.

    cvxfqi grade ex07_coordinate_descent.py             grades your answer
    cvxfqi grade ex07_coordinate_descent.py --hint 1    gives a hint; there are three
"""

import numpy as np


def coordinate_descent(X, y, lam):
    """Return w, of shape (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
from cvxfqi.course import Exercise, solves

EXERCISE = Exercise(
    "coordinate_descent",
    solves(
        "lasso", ["tall", "wide", "correlated", "columns/zero", "ties/*", "units/*", "lam/*-max"]
    ),
    hints=[
        "The columns do not have norm 1, so ||x_j||^2 appears in both v and t.",
        "v = (x_j . r_j) / ||x_j||^2 and t = lam / (2 ||x_j||^2).",
        "Start with r = y.copy(). For each j: r += x_j * w[j], set w[j], then r -= x_j * w[j].",
    ],
)
