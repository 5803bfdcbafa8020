import cvxpy as cp
import numpy as np

import cvxfqi as fq


def solve_with_proof(X, y, lam, **options):
    a, b = np.linalg.norm(y), np.linalg.norm(X)
    w = cp.Variable(X.shape[1])
    objective = cp.sum_squares(y / a - (X / b) @ w) + lam / (a * b) * cp.norm1(w)
    problem = cp.Problem(cp.Minimize(objective))
    problem.solve(**options)
    bound = fq.certify_cvxpy(problem).lower_bound
    return a / b * w.value, a**2 * bound


# ==== Grading ====
EXERCISE = "../exercises/ex16_optimal_is_not_a_proof.py"
