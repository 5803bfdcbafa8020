"""The lasso: few features explain y.

    minimise  ||y - X w||^2 + lam * sum_j |w_j|

Run: python problems/lasso.py [PLOT.png]
"""

import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxfqi as fq

rng = np.random.default_rng(0)
n, d, lam = 50, 100, 15.0
true_coef = np.zeros(d)
true_coef[[10, 30, 50, 70, 90]] = [2, -1.5, 1, -2, 1.5]
X = rng.normal(size=(n, d))
y = X @ true_coef + 0.3 * rng.normal(size=n)

# In CVXPY.
w = cp.Variable(d)
cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w) + lam * cp.norm1(w))).solve(cp.SCS)

# In cvxfqi, which can certify that answer and solve the same problem on every backend.
problem = fq.lasso(X, y, lam)
print(problem)
certificate = fq.certify(problem, w.value)
print(f"\nCVXPY: objective {certificate.objective:.10g}, gap {certificate.gap:.1e}\n")
print(fq.compare(problem))

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
left.stem(fq.solve(problem).coef, markerfmt=".", basefmt=" ", label="lasso")
left.plot(np.flatnonzero(true_coef), true_coef[true_coef != 0], "kx", label="truth")
left.set(xlabel="feature", ylabel="coefficient", title=f"lam = {lam:g}")
left.legend()
fq.plots.path(fq.path(problem), right)

# Save the plot to the file named on the command line, or else show it.
if len(sys.argv) > 1:
    plt.savefig(sys.argv[1])
else:
    plt.show()
