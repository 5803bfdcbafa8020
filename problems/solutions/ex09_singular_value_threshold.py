import numpy as np


def singular_value_threshold(V, step):
    U, s, R = np.linalg.svd(V, full_matrices=False)
    return U @ np.diag(np.maximum(s - step, 0)) @ R


# ==== Grading ====
EXERCISE = "../exercises/ex09_singular_value_threshold.py"
