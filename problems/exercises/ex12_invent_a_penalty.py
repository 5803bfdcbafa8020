"""12. Invent a penalty.

A penalty is any convex function g of the weights W, which have shape (d, T). You define it by a
CVXPY expression, and make it fast by giving its prox in NumPy:

    prox(V, step) = the W that minimises  step * g(W) + ||W - V||^2 / 2

This is the ridge penalty, whose prox comes from setting the gradient 2 step W + W - V to 0:

    fq.Penalty.from_cvxpy(lambda W: cp.sum_squares(W), prox=lambda V, step: V / (1 + 2 * step))

Some ideas: penalise negative weights more than positive, with `cp.pos` and `cp.neg`;
penalise only where |w| exceeds 1; add a ridge term to the lasso. The expression must be one number,
so wrap entrywise terms in `cp.sum`. If g is a sum over entries, its prox is found one entry at a
time, as in exercise 2: on each smooth piece, set step * g'(w) + w - v to 0.

Task: return a penalty for W of any shape, with an expression and a prox that you wrote, not the
package's. It may not be a multiple of the ridge, lasso, group lasso or trace norm, even with a
constant added. `print(fq.check_penalty(my_penalty()))` tests the prox against the expression, and
`fq.solve(fq.Regression(X, y, my_penalty(), lam))` fits with it.

    cvxfqi grade ex12_invent_a_penalty.py             grades your answer
    cvxfqi grade ex12_invent_a_penalty.py --hint 1    gives a hint; there are three
"""

import cvxpy as cp
import numpy as np

import cvxfqi as fq


def my_penalty():
    """Return fq.Penalty.from_cvxpy(expression, prox=prox)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np

import cvxfqi as fq
from cvxfqi.course import Exercise, Finding


def check_custom_penalty(my_penalty, rng):
    penalty = my_penalty()
    if not isinstance(penalty, fq.Penalty) or penalty.prox is None:
        return Finding(False, "Return fq.Penalty.from_cvxpy(expression, prox=prox), with a prox.")
    for _, term in penalty.terms:
        prox = getattr(term, "pieces", {}).get("prox", term.prox)
        if str(getattr(prox, "__module__", "")).startswith("cvxfqi."):
            return Finding(False, "That prox comes with the package. Derive and write your own.")
    points = [size * rng.normal(size=(7, 3)) for size in np.geomspace(1e-3, 1e3, 13)]
    values = np.array([penalty.value(W) for W in points])
    for known in (fq.Ridge(), fq.L1Norm(), fq.GroupNorm(), fq.TraceNorm()):
        ratios = np.diff(values) / np.diff([known.value(W) for W in points])
        if np.allclose(ratios, ratios[0], rtol=1e-6, atol=0) and not penalty.has_constraints:
            return Finding(False, f"That is {ratios[0]:.3g} * {known.formula}. Invent another.")
    report = fq.check_penalty(penalty, rng=rng)
    if report.passed:
        return Finding(True, "The penalty is convex, and its prox agrees with it.")
    failure = report.failures[0]
    if "it raises" in failure.message and failure.piece == "prox":
        penalty.prox(failure.point, failure.step)  # Raises again, with the line number.
    advice = "The prox is that of step * g, so `step` scales every threshold."
    advice = advice if failure.step != 1 else "Work this input out by hand."
    return Finding(False, f"The {failure.piece} disagrees with g: {failure.message}. {advice}")


EXERCISE = Exercise(
    "my_penalty",
    check_custom_penalty,
    hints=[
        "Try g(W) = cp.sum(cp.pos(W) + 3 * cp.neg(W)), and solve for one entry.",
        "Treat w > 0 and w < 0 separately. Each has its own threshold, and both grow with `step`.",
        "For that g, entries of V between -3 * step and step go to 0. The others move towards it.",
    ],
)
