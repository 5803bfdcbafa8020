"""9. Singular-value thresholding.

The trace norm of a matrix W, of shape (d, T), is the sum of its singular values. As a penalty it
lowers the rank, so that T tasks share a few combinations of features. Its prox is

    the W that minimises  step * (the sum of W's singular values) + ||W - V||^2 / 2

where ||.||^2 sums the squares of all entries. Write V = U diag(s) R, its singular value
decomposition: `U, s, R = np.linalg.svd(V, full_matrices=False)`. Neither term changes when W and
V are rotated together, and by von Neumann's trace inequality the best W has the same U and R as V.
With W = U diag(c) R, what is left is

    minimise  step * sum(c) + ||c - s||^2 / 2    over c >= 0

Task: return the prox. V may be tall, wide or 0, and step > 0. Leave V unchanged.

    cvxfqi grade ex09_singular_value_threshold.py             grades your answer
    cvxfqi grade ex09_singular_value_threshold.py --hint 1    gives a hint; there are three
"""

import numpy as np


def singular_value_threshold(V, step):
    """Return a new array of shape (d, T)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
from cvxfqi.course import Exercise, is_prox

EXERCISE = Exercise(
    "singular_value_threshold",
    is_prox("trace_norm"),
    hints=[
        "The problem in c is exercise 2 again.",
        "Dropping the small singular values is not enough: the others shrink too.",
        "c = np.maximum(s - step, 0). R is already transposed, so W = U @ np.diag(c) @ R.",
    ],
)
