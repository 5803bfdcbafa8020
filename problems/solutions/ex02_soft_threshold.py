import numpy as np


def soft_threshold(V, step):
    return np.sign(V) * np.maximum(np.abs(V) - step, 0)


# ==== Grading ====
EXERCISE = "../exercises/ex02_soft_threshold.py"
