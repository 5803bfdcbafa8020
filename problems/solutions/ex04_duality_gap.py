import numpy as np


def duality_gap(X, y, lam, w):
    r = y - X @ w
    theta = r * lam / max(lam, 2 * np.abs(X.T @ r).max())
    return r @ r + lam * np.abs(w).sum() - (2 * theta @ y - theta @ theta)


# ==== Grading ====
EXERCISE = "../exercises/ex04_duality_gap.py"
