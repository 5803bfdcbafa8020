import cvxpy as cp


def lasso(X, y, lam):
    w = cp.Variable(X.shape[1])
    objective = cp.sum_squares(y - X @ w) + lam * cp.norm1(w)
    cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    return w.value


# ==== Grading ====
EXERCISE = "../exercises/ex01_lasso_in_cvxpy.py"
