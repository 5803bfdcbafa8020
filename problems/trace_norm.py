"""Trace-norm regression: all tasks use the same few directions, so W has low rank.

    minimise  sum_t ||y_t - X_t w_t||^2 + lam * (sum of the singular values of W)

Run: python problems/trace_norm.py [PLOT.png]
"""

import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxfqi as fq

rng = np.random.default_rng(0)
T, n, d, lam = 10, 20, 15, 60.0
true_coef = rng.normal(size=(d, 2)) @ rng.normal(size=(2, T))
X = rng.normal(size=(T, n, d))
y = [X[t] @ true_coef[:, t] + 0.7 * rng.normal(size=n) for t in range(T)]

# In CVXPY.
W = cp.Variable((d, T))
loss = sum(cp.sum_squares(y[t] - X[t] @ W[:, t]) for t in range(T))
cp.Problem(cp.Minimize(loss + lam * cp.normNuc(W))).solve(cp.SCS)

# In cvxfqi, which can certify that answer and solve the same problem on every backend.
problem = fq.trace_norm(X, y, lam)
print(problem)
certificate = fq.certify(problem, W.value)
print(f"\nCVXPY: objective {certificate.objective:.10g}, gap {certificate.gap:.1e}\n")
print(fq.compare(problem))

_, axes = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
for ax, value in zip(axes, [lam, 0], strict=True):
    fq.plots.spectrum(fq.solve(problem.replace(lam=value)), ax)
    ax.set_title(f"{ax.get_title()} at lam = {value:g} (true rank: 2)")

# Save the plot to the file named on the command line, or else show it.
if len(sys.argv) > 1:
    plt.savefig(sys.argv[1])
else:
    plt.show()
