import numpy as np


def group_prox(V, step):
    lengths = np.linalg.norm(V, axis=1, keepdims=True)
    return V * (1 - step / np.maximum(lengths, step))


# ==== Grading ====
EXERCISE = "../exercises/ex08_group_prox.py"
