import numpy as np
from scipy import special


def logistic_duality_gap(X, y, lam, w):
    p = X @ w
    r = special.expit(p) - y
    s = lam / max(lam, np.abs(X.T @ r).max())
    q = y + s * r
    objective = np.sum(np.logaddexp(0, p) - y * p) + lam * np.abs(w).sum()
    return objective - np.sum(special.entr(q) + special.entr(1 - q))


# ==== Grading ====
EXERCISE = "../exercises/ex15_logistic_duality_gap.py"
