import numpy as np


def lam_max(X, y):
    return 2 * np.abs(X.T @ y).max()


# ==== Grading ====
EXERCISE = "../exercises/ex03_lam_max.py"
