"""1. State the lasso in CVXPY.

The lasso fits y, of shape (n,), by X w, with X of shape (n, d). It minimises

    F(w) = ||y - X w||^2 + lam * ||w||_1

where ||r||^2 is the sum of the squares of r and ||w||_1 the sum of the absolute values of w. The
second term pushes entries of w to 0. The loss has no 1/2 and no 1/n, here or later in the course.

In CVXPY you declare a variable, build an objective from it, and solve. This finds the point
nearest to (3, -1) that has no negative entry:

    v = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(v - [3, -1])), [v >= 0])
    problem.solve(solver=cp.CLARABEL)
    v.value

`X @ w` is the matrix product and `cp.norm1` is ||.||_1. The list of constraints is optional.

Task: return the w that minimises F. Its F must be within a relative 1e-4 of the minimum.

    cvxfqi grade ex01_lasso_in_cvxpy.py             grades your answer
    cvxfqi grade ex01_lasso_in_cvxpy.py --hint 1    gives a hint; there are three
"""

import cvxpy as cp


def lasso(X, y, lam):
    """Return w, of shape (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
from dataclasses import replace

import cvxfqi as fq
from cvxfqi.course import Exercise, Finding

CASES = ("tall", "wide", "correlated", "columns/zero")
ADVICE = (
    "Compare your problem with F. Its loss is a sum of squares, which cp.norm2 is not, with no 1/2 "
    "or 1/n. Its penalty is lam times the 1-norm. It has no constraint."
)


def check_lasso_formulation(lasso, rng):
    def select_cases(cases):
        return [case for case in cases if case.name in CASES or case.name.endswith("-max")]

    report = fq.check(lasso, "lasso", tol=1e-4, rng=rng, timeout=10, progress=select_cases)
    # The checker's remedies are for hand-written iterations. Here CVXPY does the iterating.
    if report.diagnoses and (first := report.diagnoses[0]).smallest.reason == "suboptimal":
        if first.kind == "lambda_scale":
            first = replace(first, message=f"{first.message.split('. ')[0]}. {ADVICE}")
        else:
            first = replace(first, kind="other_problem", message=ADVICE)
        report = replace(report, diagnoses=[first])
    return Finding(report.passed, str(report).partition(": ")[2])


EXERCISE = Exercise(
    "lasso",
    check_lasso_formulation,
    hints=[
        "The variable has one entry per column of X: cp.Variable(X.shape[1]).",
        "cp.norm2 is the square root of cp.sum_squares, so it states another problem.",
        "Minimise cp.sum_squares(y - X @ w) + lam * cp.norm1(w), and return w.value.",
    ],
)
