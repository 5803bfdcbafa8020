import cvxpy as cp


def cutting_planes(X, y, features, bound):
    w, cuts = cp.Variable(X.shape[1]), []
    while True:
        cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w)), cuts).solve(solver=cp.CLARABEL)
        extremes = [features(w.value), features(-w.value)]
        phi = max(extremes, key=lambda row: abs(row @ w.value))
        if abs(phi @ w.value) <= bound * (1 + 1e-6):
            return w.value
        cuts += [phi @ w <= bound, phi @ w >= -bound]


# ==== Grading ====
EXERCISE = "../exercises/ex10_cutting_planes.py"
