"""3. The lam at which everything is 0.

For a large enough lam, w = 0 minimises

    F(w) = ||y - X w||^2 + lam * ||w||_1

A convex function is minimal at w exactly when 0 is one of its subgradients there. The loss has the
gradient 2 X'(X w - y), where X' is the transpose. The subgradients of ||w||_1 at w = 0 are all the
vectors s whose entries lie in [-1, 1]. So w = 0 is optimal exactly when some such s has

    (the gradient of the loss at 0) + lam * s = 0

Task: return the least lam for which this holds. Solvers start their search for a good lam there.

    cvxfqi grade ex03_lam_max.py             grades your answer
    cvxfqi grade ex03_lam_max.py --hint 1    gives a hint; there are three
"""

import numpy as np


def lam_max(X, y):
    """Return a number. X is (n, d) and y is (n,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np

import cvxfqi as fq
from cvxfqi.course import Exercise, agrees


def draw_arguments(rng, size):
    return rng.normal(size=(size + 1, size)).round(1), rng.normal(size=size + 1).round(1)


EXERCISE = Exercise(
    "lam_max",
    agrees(
        lambda X, y: fq.lasso(X, y, 1.0).lam_max(),
        draw_arguments,
        mistakes={
            "It misses negative entries, but s may be -1 too.": lambda X, y: np.max(2 * y @ X),
            "It omits the factor 2 of the gradient.": lambda X, y: fq.lasso(
                X, y / 2, 1.0
            ).lam_max(),
        },
    ),
    hints=[
        "Put w = 0 into the gradient, and solve the condition for s.",
        "Every entry of s = 2 X'y / lam must lie in [-1, 1].",
        "The entry of 2 X'y with the largest absolute value determines lam.",
    ],
)
