import numpy as np


def lasso_with_intercept(X, y, lam, intercept=True):
    X_mean, y_mean = X.mean(axis=0), y.mean()
    X = X - X_mean  # `X -= X_mean` wrote to the caller's array.
    y = y - y_mean
    L = 2 * np.linalg.norm(X, 2) ** 2
    w = z = np.zeros(X.shape[1])
    for k in range(1000):
        v = z - 2 * X.T @ (X @ z - y) / L
        previous, w = w, np.sign(v) * np.maximum(np.abs(v) - lam / L, 0)
        z = w + k / (k + 3) * (w - previous)
    return w, y_mean - X_mean @ w  # y_mean alone is the intercept for the centred X.


# ==== Grading ====
EXERCISE = "../exercises/ex11_find_the_bugs.py"
