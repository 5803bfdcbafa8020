"""8. The prox of the group lasso.

With T tasks, the weights form a matrix W of shape (d, T): a row per feature, a column per task.
The group lasso makes the tasks choose the same features, by the penalty

    g(W) = the sum over rows j of ||W[j, :]||_2

Its prox, the W that minimises step * g(W) + ||W - V||^2 / 2, is a separate problem for each row v:

    minimise  step * ||w||_2 + ||w - v||^2 / 2

Of all w with a given length, the one that points along v is nearest to v. That leaves a problem in
the length alone, which is exercise 2 for a number that cannot be negative.

Task: return the prox. V has shape (d, T), some of its rows may be 0, and step > 0. V has any
scale, so add no fixed epsilon to a length. Leave V unchanged.

    cvxfqi grade ex08_group_prox.py             grades your answer
    cvxfqi grade ex08_group_prox.py --hint 1    gives a hint; there are three
"""

import numpy as np


def group_prox(V, step):
    """Return a new array of shape (d, T)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
from cvxfqi.course import Exercise, is_prox

EXERCISE = Exercise(
    "group_prox",
    is_prox("group_lasso"),
    hints=[
        "A row keeps its direction. Its length drops by `step`, and stops at 0.",
        "np.linalg.norm(V, axis=1, keepdims=True) gives the rows' lengths, in shape (d, 1).",
        "Multiply V by 1 - step / np.maximum(lengths, step), which never divides by 0.",
    ],
)
