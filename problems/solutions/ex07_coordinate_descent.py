import numpy as np


def coordinate_descent(X, y, lam):
    w, r = np.zeros(X.shape[1]), y.copy()
    squares = (X**2).sum(axis=0)
    for _ in range(5000):
        previous = w.copy()
        for j in np.flatnonzero(squares):
            r += X[:, j] * w[j]
            v = X[:, j] @ r / squares[j]
            w[j] = np.sign(v) * max(abs(v) - lam / (2 * squares[j]), 0)
            r -= X[:, j] * w[j]
        if np.abs(w - previous).max() <= 1e-10 * np.abs(w).max():
            break
    return w


# ==== Grading ====
EXERCISE = "../exercises/ex07_coordinate_descent.py"
