"""10. A bound on every prediction, by cutting planes.

In reinforcement learning, a fit must stay bounded on states that the data never visited:

    minimise ||y - X w||^2  subject to  -bound <= phi . w <= bound  for every phi in a set

The set may be too large to list. You get an oracle instead: `features(direction)` returns the phi
in the set, of shape (d,), with the largest phi . direction. Few of the constraints matter, and the
method of cutting planes finds those:

    1. Solve the problem with the phi collected so far; at first there are none.
    2. Find the phi with the largest |phi . w|. The set need not hold -phi along with phi, so this
       takes two calls of the oracle.
    3. If |phi . w| <= bound * (1 + 1e-6), return w. If not, collect phi and go back to 1.

Step 1 has fewer constraints than the whole problem, so its minimum is no higher. Once its answer
meets all the constraints, that answer is optimal.

Task: return that w. For step 1 use CVXPY with `solver=cp.CLARABEL`, as in exercise 1. Constraints
such as `phi @ w <= bound` go in a list, which is the second argument of `cp.Problem`.

    cvxfqi grade ex10_cutting_planes.py             grades your answer
    cvxfqi grade ex10_cutting_planes.py --hint 1    gives a hint; there are three
"""

import cvxpy as cp


def cutting_planes(X, y, features, bound):
    """Return w, of shape (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
from cvxfqi.course import Exercise, solves

EXERCISE = Exercise(
    "cutting_planes",
    solves(
        "bounded_least_squares",
        ["tall", "bound/slack", "bound/outside-the-data", "bound/not-spanning", "bound/box"],
        oracle=True,
        tol=1e-4,
    ),
    hints=[
        "The oracle takes numbers: pass it w.value, not the CVXPY variable.",
        "features(w) finds the largest prediction. Which direction finds the most negative one?",
        "Take the worse of features(w) and features(-w), and add both inequalities for it.",
    ],
)
