"""Exact optima in rational arithmetic. This shares no code with the package.

A polyhedral problem minimises a quadratic plus sum_k weight_k |a_k . x|, subject to rows
lower <= a . x <= upper. Some minimiser is also the minimiser on the affine hull of its face, so
the optimum is the least objective over the stationary points of all faces.
"""

import itertools
import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat

SCALES = {"sum": (1, 0), "mean": (1, 1), "half_sum": (0.5, 0), "half_mean": (0.5, 1)}


def to_rational(value):
    return fmpq(*float(value).as_integer_ratio())


def to_fraction(value):
    return Fraction(int(value.p), int(value.q))


to_exact = np.vectorize(to_rational, otypes=[object])


@dataclass
class ExactLoss:
    """sum_i weights_i (y_i - A_i . x)^2. For several tasks, x is each task's (w, b) in turn."""

    A: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_tasks(cls, designs, targets, sample_weights, intercept, scale):
        factor, averaged = SCALES[scale]
        width = designs[0].shape[1] + 1
        blocks, weights = [], []
        for t, (X, given) in enumerate(zip(designs, sample_weights, strict=True)):
            block = np.zeros((len(X), width * len(designs)))
            block[:, t * width : (t + 1) * width] = np.c_[X, np.full(len(X), float(intercept))]
            blocks.append(block)
            exact = to_exact(np.ones(len(X)) if given is None else given)
            weights.append(exact * to_rational(factor) / (exact.sum() if averaged else 1))
        A, y = np.vstack(blocks), np.concatenate(targets)
        return cls(to_exact(A), to_exact(y), np.concatenate(weights))

    def evaluate(self, x):
        return (self.weights * (self.y - self.A @ x) ** 2).sum()

    def compute_floor(self, x):
        """The loss that one unit in the last place of each coefficient can cause, plus 1%."""
        sizes = np.abs(self.A) @ np.abs(x) / 2**52
        return (self.weights * sizes**2).sum() * fmpq(101, 100) + to_rational(1e-290)


@dataclass
class Polyhedral:
    """The loss, plus sum ridge_j x_j^2, `kinks` (weight, a) and `rows` (a, lower, upper)."""

    loss: ExactLoss
    ridge: np.ndarray
    kinks: list = field(default_factory=list)
    rows: list = field(default_factory=list)

    def evaluate(self, x):
        kinks = sum((weight * abs(a @ x) for weight, a in self.kinks), fmpq(0))
        return self.loss.evaluate(x) + (self.ridge * x * x).sum() + kinks

    def is_feasible(self, x):
        return all(
            (lower is None or a @ x >= lower) and (upper is None or a @ x <= upper)
            for a, lower, upper in self.rows
        )

    def find_optimum(self):
        """Return the exact optimum, or None if no point is feasible."""
        A, weights = self.loss.A, self.loss.weights
        hessian = 2 * ((A.T * weights) @ A + np.diag(self.ridge))
        linear = 2 * A.T @ (weights * self.loss.y)
        # A state adds a vector to the gradient, or holds a . x at a value.
        states = [[(w * a, None), (-w * a, None), (0, (a, 0))] for w, a in self.kinks if w != 0]
        states += [
            [(0, None), *((0, (a, side)) for side in {lower, upper} if side is not None)]
            for a, lower, upper in self.rows
        ]
        values = []
        for face in itertools.product(*states):
            held = [equality for _, equality in face if equality is not None]
            x = find_stationary_point(hessian, linear - sum(slope for slope, _ in face), held)
            if x is not None and self.is_feasible(x):
                values.append(self.evaluate(x))
        return min(values, default=None)


def find_stationary_point(hessian, linear, equalities):
    """Solve the KKT system by row reduction; None if it is inconsistent."""
    size, count = len(linear), len(equalities)
    rows = [[*hessian[j], *(a[j] for a, _ in equalities), linear[j]] for j in range(size)]
    rows += [[*a, *[0] * count, value] for a, value in equalities]
    reduced, rank = fmpq_mat(rows).rref()
    x = np.array([fmpq(0)] * (size + count), dtype=object)
    for row in reduced.tolist()[:rank]:
        pivot = next(j for j, entry in enumerate(row) if entry != 0)
        if pivot == size + count:
            return None
        x[pivot] = row[-1]
    return x[:size]


def compute_square_root(value):
    """Return sqrt(value) to 300 bits, rounded down; exact for the square of a rational."""
    p, q = int(value.p), int(value.q)
    return fmpq(math.isqrt(p * q << 600), q << 300)


def compute_group_norm(W):
    return sum((compute_square_root((row * row).sum()) for row in W), fmpq(0))


def compute_trace_norm(W):
    """For two columns, (s_1 + s_2)^2 = trace(W'W) + 2 sqrt(det(W'W))."""
    (a, b), (_, c) = W.T @ W
    return compute_square_root(a + c + 2 * compute_square_root(a * c - b * b))
