import numpy as np

import cvxfqi as fq


def fqi_step(X, rewards, next_features, terminated, w, gamma, lam):
    best = (next_features @ w).max(axis=1)
    y = rewards + gamma * np.where(terminated, 0, best)
    return fq.solve(fq.lasso(X, y, lam)).coef


# ==== Grading ====
EXERCISE = "../exercises/ex13_fqi_step.py"
