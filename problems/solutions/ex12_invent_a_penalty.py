import cvxpy as cp
import numpy as np

import cvxfqi as fq


def my_penalty():
    """A lasso in which a negative weight costs three times as much."""

    def asymmetric_l1(W):
        return cp.sum(cp.pos(W) + 3 * cp.neg(W))

    def prox(V, step):
        return V - np.clip(V, -3 * step, step)

    return fq.Penalty.from_cvxpy(asymmetric_l1, prox=prox)


# ==== Grading ====
EXERCISE = "../exercises/ex12_invent_a_penalty.py"
