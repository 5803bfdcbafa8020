"""2. Soft-thresholding.

The prox of a penalty g trades a low penalty against the distance from a point V:

    prox(V, step) = the W that minimises  step * g(W) + ||W - V||^2 / 2

For g(W) = the sum of |W_j|, this is a separate problem for each entry v of V:

    minimise  step * |w| + (w - v)^2 / 2

Where w is not 0 the derivative is step * sign(w) + w - v, and it must vanish. If no such w exists,
the minimum is at the kink, w = 0. Work out the three cases; the result is called soft-thresholding.

Task: return the prox. V is an array with any number of axes, and step > 0. Leave V unchanged, and
use NumPy alone.

    cvxfqi grade ex02_soft_threshold.py             grades your answer
    cvxfqi grade ex02_soft_threshold.py --hint 1    gives a hint; there are three
"""

import numpy as np


def soft_threshold(V, step):
    """Return a new array, shaped like V."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np

from cvxfqi.course import Exercise, Finding, is_prox


def check_other_shapes(soft_threshold, rng):
    """`is_prox` has confirmed it on matrices, so it is its own reference on other shapes."""
    for shape in [(1,), (6,), (2, 3, 4)]:
        V = 3 * rng.normal(size=shape)
        expected = np.reshape(soft_threshold(V.reshape(-1, 1).copy(), 0.5), shape)
        try:
            W = soft_threshold(argument := V.copy(), 0.5)
        except (IndexError, TypeError, ValueError) as error:
            error.args = (f"it works on matrices, but not on V of shape {shape}: {error}",)
            raise
        if np.shape(W) != shape or not (np.allclose(W, expected) and np.array_equal(argument, V)):
            return Finding(False, f"It works on matrices, but not on V of shape {shape}.")
    return Finding(True, "It takes vectors and arrays with three axes too.")


EXERCISE = Exercise(
    "soft_threshold",
    is_prox("lasso"),
    check_other_shapes,
    hints=[
        "Suppose that w > 0 and solve for w. For which v is that w really positive?",
        "Each entry moves towards 0 by `step`, from either side, and stops at 0.",
        "Shrink np.abs(V) with np.maximum, then put np.sign(V) back.",
    ],
)
