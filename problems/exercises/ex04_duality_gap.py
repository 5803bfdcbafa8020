"""4. The duality gap.

How far is a point w from the minimum F* of

    F(w) = ||y - X w||^2 + lam * ||w||_1

when F* is not known? For any vectors r and theta, ||r||^2 >= 2 theta.r - ||theta||^2. Put
r = y - X w in that. If theta is feasible, which means that every entry of 2 X'theta lies in
[-lam, lam], the terms in w add up to 0 or more, and what is left bounds every F(w) from below:

    F* >= D(theta) = 2 theta.y - ||theta||^2

So the gap F(w) - D(theta) is never less than F(w) - F*. At the optimal w, the residual y - X w is
feasible and gives a gap of 0. At other points the residual is often too large to be feasible, but
s * (y - X w) is, for a small enough s between 0 and 1. Take the largest such s.

Task: return F(w) - D(theta) for theta = s * (y - X w), with that s. lam > 0.

    cvxfqi grade ex04_duality_gap.py             grades your answer
    cvxfqi grade ex04_duality_gap.py --hint 1    gives a hint; there are three
"""

import numpy as np


def duality_gap(X, y, lam, w):
    """Return a number. X is (n, d), y is (n,) and w is (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np

import cvxfqi as fq
from cvxfqi.arrays import real_array
from cvxfqi.course import Exercise, Finding


def generate_problems(rng):
    """Each with y and with -y, and at a lam on either side of lam_max."""
    for d in (1, 2, 3, 8, 20):
        X, y = rng.normal(size=(d + 1, d)).round(1), rng.normal(size=d + 1).round(1)
        X[0, 0], y[0] = 2.0, 2.0
        lam_max = fq.lasso(X, y, 1.0).lam_max()
        for ratio in (rng.uniform(0.1, 0.6), rng.uniform(1.5, 3)):
            lam = max(round(ratio * lam_max, 1), 0.1)
            optimum = fq.solve(fq.lasso(X, y, lam), "reference", tol=1e-10).coef
            yield from ((X, y, lam, optimum), (X, -y, lam, -optimum))


def check_duality_gap(duality_gap, rng):
    for X, y, lam, optimum in generate_problems(rng):
        F = fq.lasso(X, y, lam).objective
        for w in (
            np.zeros(len(optimum)),
            optimum,
            *rng.normal(size=(4, len(optimum))).round(1),
            2 * optimum,
        ):
            r = y - X @ w
            if not (X.T @ r).round(9).any():
                continue  # Few draws have such a point, and the grade must not depend on the seed.
            theta = r * min(1, lam / fq.lasso(X, r, lam).lam_max())
            expected, excess = F(w) - theta @ (2 * y - theta), max(F(w) - F(optimum), 0)
            gap = real_array(duality_gap(X.copy(), y.copy(), lam, w.copy()), "the gap").item()
            if abs(gap - expected) <= 1e-6 * F(w):
                continue
            if not np.isfinite(gap):
                feedback = "A gap must be finite. Do you divide by 0?"
            elif gap < excess - 1e-8 * F(w):
                feedback = "The gap is too small: theta is not feasible, or F or D lacks a term."
            elif gap > expected and np.abs(2 * X.T @ r).max() < 0.99 * lam:
                feedback = "The residual is feasible as it is, so s is 1. Is your s ever above 1?"
            elif excess <= 1e-9 * F(w):
                feedback = "This w is optimal, so the gap should be 0. Is theta scaled too far?"
            else:
                feedback = (
                    "That is not F(w) - D(theta) for the largest s in [0, 1] that is feasible."
                )
            if gap < expected or np.max(X.T @ r) < -np.min(X.T @ r):
                feedback += " Negative entries of 2 X'theta count too, and so does the 2."
            call = f"duality_gap(np.array({X.tolist()}), np.array({y.tolist()}), {lam}, "
            comparison = (
                f"is {gap:.6g}, not {round(expected, 9) + 0:.6g}. F(w) - F* is {excess:.6g}."
            )
            return Finding(
                False, f"{feedback}\n    {call}np.array({w.tolist()}))\n    {comparison}"
            )
    return Finding(True, "It is the stated gap at every point tried, and is 0 at optima.")


EXERCISE = Exercise(
    "duality_gap",
    check_duality_gap,
    hints=[
        "Compute r = y - X w, then the largest absolute entry m of 2 X'r.",
        "If m <= lam, theta = r is feasible. If not, which s brings m down to lam?",
        "Take theta = r * lam / max(lam, m), and return F(w) - D(theta).",
    ],
)
