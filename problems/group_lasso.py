"""The multi-task group lasso: all tasks use the same few features, the nonzero rows of W.

    minimise  sum_t ||y_t - X_t w_t||^2 + lam * sum_j ||W[j, :]||_2

Run: python problems/group_lasso.py [PLOT.png]
"""

import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxfqi as fq

rng = np.random.default_rng(0)
T, n, d, lam = 8, 15, 30, 30.0
true_coef = np.zeros((d, T))
true_coef[[3, 11, 17, 26]] = rng.normal(size=(4, T))
X = rng.normal(size=(T, n, d))
y = [X[t] @ true_coef[:, t] + 0.3 * rng.normal(size=n) for t in range(T)]

# In CVXPY.
W = cp.Variable((d, T))
loss = sum(cp.sum_squares(y[t] - X[t] @ W[:, t]) for t in range(T))
cp.Problem(cp.Minimize(loss + lam * cp.sum(cp.norm(W, 2, axis=1)))).solve(cp.SCS)

# In cvxfqi, which can certify that answer and solve the same problem on every backend.
problem = fq.group_lasso(X, y, lam)
print(problem)
certificate = fq.certify(problem, W.value)
print(f"\nCVXPY: objective {certificate.objective:.10g}, gap {certificate.gap:.1e}\n")
print(fq.compare(problem))

_, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
fq.plots.sparsity(fq.solve(problem), left).set_title("Group lasso (true rows: 3, 11, 17, 26)")
fq.plots.sparsity(fq.solve(fq.lasso(X, y, lam / T**0.5)), right).set_title("One lasso per task")

# Save the plot to the file named on the command line, or else show it.
if len(sys.argv) > 1:
    plt.savefig(sys.argv[1])
else:
    plt.show()
