import numpy as np


def ista(X, y, lam, steps=3000):
    L = 2 * np.linalg.norm(X, 2) ** 2
    w = np.zeros(X.shape[1])
    for _ in range(steps):
        v = w - 2 * X.T @ (X @ w - y) / L
        w = np.sign(v) * np.maximum(np.abs(v) - lam / L, 0)
    return w


# ==== Grading ====
EXERCISE = "../exercises/ex05_ista.py"
