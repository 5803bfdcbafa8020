import numpy as np


def explore(X, y, sigma, rng):
    inverse = np.linalg.pinv(X)
    z = rng.standard_normal(X.shape[1])
    return inverse @ y + sigma * (z - inverse @ (X @ z))


# ==== Grading ====
EXERCISE = "../exercises/ex14_null_space_exploration.py"
