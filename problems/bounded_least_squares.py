"""Least squares under the functional-norm bound: the fit stays small even far from the data.

    minimise  ||y - X w||^2   subject to  |phi . w| <= bound  for every row phi of F

Run: python problems/bounded_least_squares.py [PLOT.png]
"""

import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxfqi as fq

rng = np.random.default_rng(0)
n, d, bound = 25, 7, 1.0
states, all_states = rng.uniform(-0.6, 0.6, n), np.linspace(-1, 1, 201)
X, F = (np.polynomial.chebyshev.chebvander(points, d - 1) for points in (states, all_states))
y = 0.8 * np.sin(5 * states) + 0.15 * rng.normal(size=n)

# In CVXPY.
w = cp.Variable(d)
cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w)), [cp.norm_inf(F @ w) <= bound]).solve(cp.SCS)

# In cvxfqi, which can certify that answer and solve the same problem on every backend.
problem = fq.bounded_least_squares(X, y, F, bound)
print(problem)
certificate = fq.certify(problem, w.value)
print(f"\nCVXPY: objective {certificate.objective:.10g}, gap {certificate.gap:.1e}\n")
print(fq.compare(problem))

_, ax = plt.subplots(layout="constrained")
ax.axhspan(-bound, bound, color="0.92", label="allowed")
ax.plot(states, y, "k.", label="data")
ax.plot(all_states, F @ fq.solve(problem).coef, label="bounded")
ax.plot(all_states, F @ np.linalg.lstsq(X, y)[0], "--", label="least squares")
ax.set(xlabel="state", ylabel="phi . w", ylim=(-3, 3))
ax.legend()

# Save the plot to the file named on the command line, or else show it.
if len(sys.argv) > 1:
    plt.savefig(sys.argv[1])
else:
    plt.show()
