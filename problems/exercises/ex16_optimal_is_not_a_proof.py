"""16. Why CVXPY's `optimal` is not a proof.

The status `optimal` says that the solver met its own stopping rule. That rule includes absolute
tolerances, such as 1e-8, which mean nothing if the whole objective is smaller than they are. Try
this lasso, F(w) = ||y - X w||^2 + lam * ||w||_1, whose y is in small units:

    rng = np.random.default_rng(0)
    X, y, lam = rng.normal(size=(20, 5)), 1e-7 * rng.normal(size=20), 1e-6
    w = cp.Variable(5)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w) + lam * cp.norm1(w)))
    problem.solve(solver=cp.CLARABEL)
    print(problem.status, problem.value, fq.solve(fq.lasso(X, y, lam)).objective)

The status is `optimal`, yet the value is not the minimum F*. `problem.value` is F at the solver's
point, so it is an upper bound on F*. A proof needs a lower bound, which only a feasible dual point
gives. You built one in exercise 4, and `fq.certify_cvxpy(problem).lower_bound` finds one for a
CVXPY problem that you have solved.

A bound reveals a bad answer, and a change of units repairs it. Put y = a y1 and X = b X1, so that
y1 and X1 have norm 1. With w = (a / b) w1,

    F(w) = a^2 (||y1 - X1 w1||^2 + lam / (a b) * ||w1||_1)

Task: solve the lasso with `problem.solve(**options)`, and return w and a lower bound on F*, both
in the caller's units. X and y are not zero. With `solver="CLARABEL"`, F(w) must be within a
relative 1e-4 of your bound, whatever the units. The grader also passes options that make the solver
stop early, still with the status `optimal`. Then w may be poor, but your bound must remain true.

    cvxfqi grade ex16_optimal_is_not_a_proof.py             grades your answer
    cvxfqi grade ex16_optimal_is_not_a_proof.py --hint 1    gives a hint; there are three
"""

import cvxpy as cp
import numpy as np

import cvxfqi as fq


def solve_with_proof(X, y, lam, **options):
    """Return (w, lower_bound): an array of shape (d,) and a number."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np

import cvxfqi as fq
from cvxfqi.arrays import real_array
from cvxfqi.course import Exercise, Finding

ACCURATE = {"solver": "CLARABEL"}
INACCURATE = {"solver": "CLARABEL", "tol_gap_abs": 0.1, "tol_gap_rel": 0.1, "tol_feas": 0.1}
# The scale of X, the scale of y, and the solver's options.
CASES = [(1, 1, ACCURATE), *[(1, 1, INACCURATE)] * 3]
CASES += [(1, 1e-7, ACCURATE), (1e-7, 1, ACCURATE), (1e5, 1e-6, ACCURATE), (1e-4, 1e6, ACCURATE)]


def find_fault(objective, bound, optimum, options, has_unit_scale):
    """`optimum` is a proved solution, so F* lies between its lower bound and its objective."""
    is_accurate = options is ACCURATE
    if is_accurate and not objective <= optimum.objective * (1 + 1e-4):
        if has_unit_scale:
            return "w is not optimal. If you rescale, rescale lam too, and convert w back."
        return "w is not optimal in these units, whatever the status says. Rescale X, y and lam."
    if not bound <= optimum.objective * (1 + 1e-12):  # allows for rounding in the student's bound
        if not is_accurate or bound <= objective * (1 + 1e-4):
            return "The bound is above F*. The solver's value is no lower bound: use a dual point."
        return "The bound is above F*. Is it in the caller's units? F scales with a^2."
    if is_accurate and not objective - bound <= 1e-4 * objective:
        return "The bound is true, but too low. Is it in the caller's units? F scales with a^2."
    return None


def check_proof(solve_with_proof, rng):
    for x_scale, y_scale, options in CASES:
        X, y = x_scale * rng.normal(size=(20, 8)), y_scale * rng.normal(size=20)
        lam = rng.uniform(0.2, 0.5) * fq.lasso(X, y, 1.0).lam_max()
        problem = fq.lasso(X, y, lam)
        result = solve_with_proof(X.copy(), y.copy(), lam, **options)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            return Finding(False, "Return the pair (w, lower_bound). Is a `return` missing?")
        objective, bound = problem.objective(result[0]), real_array(result[1], "the bound").item()
        optimum = fq.solve(problem, "reference", tol=1e-10)
        if fault := find_fault(objective, bound, optimum, options, x_scale == y_scale):
            case = f"X of scale {x_scale:g}, y of scale {y_scale:g}, options {options}"
            values = f"F(w) = {objective:.12g}, your bound = {bound:.12g}"
            return Finding(
                False, f"{fault}\n    {case}\n    {values}, F* = {optimum.objective:.12g}"
            )
    return Finding(True, "Every bound is true, and proves the accurate answers in all units tried.")


EXERCISE = Exercise(
    "solve_with_proof",
    check_proof,
    hints=[
        "Take a = np.linalg.norm(y) and b = np.linalg.norm(X), and solve for w1 with lam / (a b).",
        "After solving, fq.certify_cvxpy(problem).lower_bound bounds the rescaled minimum.",
        "Return (a / b) * w1.value, and a^2 times the bound of the rescaled problem.",
    ],
)
