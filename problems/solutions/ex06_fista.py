import numpy as np


def fista(X, y, lam, steps=1000):
    L = 2 * np.linalg.norm(X, 2) ** 2
    w = z = np.zeros(X.shape[1])
    t = 1.0
    for _ in range(steps):
        v = z - 2 * X.T @ (X @ z - y) / L
        w_new = np.sign(v) * np.maximum(np.abs(v) - lam / L, 0)
        t_new = (1 + np.sqrt(1 + 4 * t**2)) / 2
        z = w_new + (t - 1) / t_new * (w_new - w)
        w, t = w_new, t_new
    return w


# ==== Grading ====
EXERCISE = "../exercises/ex06_fista.py"
